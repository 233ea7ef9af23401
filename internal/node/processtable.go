package node

import (
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// processTable holds a sandbox's processes. It sees that each id starts at most
// once, and that none is alive together with an exclusive command.
type processTable struct {
	results *retention
	// running counts the processes that are not over.
	running sync.WaitGroup

	mu     sync.Mutex
	closed error
	// all is in the order of admission, and ended in the order of ending.
	all   []*process
	ended []endedProcess
	alive int
	spent map[[16]byte]struct{}
	// exclusive counts such commands, while they wait or run.
	exclusive int
	// ran says that a process has been alive since the last call of settle.
	ran bool
}

type endedProcess struct {
	*process
	claim *claim
}

func newProcessTable(results *retention) *processTable {
	return &processTable{results: results, spent: map[[16]byte]struct{}{}}
}

// admit returns the process with an id. If that is new, the caller must run it, and then call retire.
func (t *processTable) admit(spec sandbox.Process) (_ *process, isNew bool, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed != nil {
		return nil, false, t.closed
	}
	if p := t.findLocked(spec.ID); p != nil {
		if !slices.Equal(p.describe().Argv, spec.Argv) {
			return nil, false, sandbox.ErrRejected.Errorf("the process id %s belongs to a different process; mint a new one", spec.ID)
		}
		return p, false, nil
	}
	if _, spent := t.spent[hashID(spec.ID)]; spent {
		return nil, false, sandbox.ErrRejected.Errorf("the process %s has run already, and is no longer remembered", spec.ID)
	}
	if err := t.checkRoomLocked(); err != nil {
		return nil, false, err
	}
	p := newProcess(spec)
	t.all, t.alive, t.spent[hashID(spec.ID)] = append(t.all, p), t.alive+1, struct{}{}
	t.ran = true
	t.running.Add(1)
	return p, true, nil
}

func (t *processTable) checkRoom() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkRoomLocked()
}

func (t *processTable) checkRoomLocked() error {
	switch {
	case t.exclusive > 0:
		return sandbox.ErrConflict.Errorf("a command with an approval or the bridge is under way, and must run alone; try again when it has ended")
	case t.alive >= sandbox.MaxLiveProcesses:
		return sandbox.ErrConflict.Errorf("the sandbox has %d live processes, which is its limit; kill one first", sandbox.MaxLiveProcesses)
	case len(t.spent) >= maxCommands:
		return sandbox.ErrRejected.Errorf("the sandbox has run %d processes, which is its limit; start a new one", maxCommands)
	}
	return nil
}

// retire frees the place of a process of which nothing runs. One that never started leaves no trace.
func (t *processTable) retire(p *process, started bool) {
	t.mu.Lock()
	t.alive--
	p.retired = true
	var oldest *claim
	if started {
		t.ended = append(t.ended, endedProcess{p, t.results.keep(p.size(), func() { t.forget(p) })})
		if len(t.ended) > sandbox.MaxEndedProcesses {
			// A burst of file calls must not push out the results of a caller's own processes.
			// The latest are spared, as their ends may be unread.
			others := t.ended[:len(t.ended)-sandbox.MaxLiveProcesses]
			i := slices.IndexFunc(others, func(e endedProcess) bool { return e.describe().Kind == sandbox.KindFileTool })
			i = max(i, 0)
			oldest = t.ended[i].claim
			t.ended = slices.Delete(t.ended, i, i+1)
		}
	} else {
		delete(t.spent, hashID(p.id))
	}
	t.mu.Unlock()
	if !started {
		t.forget(p)
	} else if oldest != nil {
		t.results.drop(oldest)
	}
	t.results.trim()
}

func (t *processTable) forget(p *process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = slices.DeleteFunc(t.all, func(other *process) bool { return other == p })
	t.ended = slices.DeleteFunc(t.ended, func(other endedProcess) bool { return other.process == p })
}

// settle begins the time that stirred asks about.
func (t *processTable) settle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ran = t.alive > 0
}

// stirred reports whether a process may have changed files since the last call of settle.
func (t *processTable) stirred() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ran
}

// exclude keeps every process out until release is called, if there is none now.
func (t *processTable) exclude() (release func(), _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.all {
		if !p.retired {
			return nil, sandbox.ErrNotAlone(p.id)
		}
	}
	t.exclusive++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.exclusive--
	}, nil
}

func (t *processTable) findLocked(id string) *process {
	if i := slices.IndexFunc(t.all, func(p *process) bool { return p.id == id }); i >= 0 {
		return t.all[i]
	}
	return nil
}

func (t *processTable) find(id string) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.findLocked(id); p != nil {
		return p, nil
	}
	if _, spent := t.spent[hashID(id)]; spent {
		return nil, sandbox.ErrNotFound.Errorf("the process %s has ended, and is no longer remembered", id)
	}
	return nil, sandbox.ErrNotFound.Errorf("the sandbox has no process %.140q", id)
}

func (t *processTable) list() []*process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.all)
}

// close refuses new processes, and waits for the rest, which the sandbox's end has killed.
func (t *processTable) close(ended *ending) {
	t.mu.Lock()
	t.closed = ended.gone
	t.mu.Unlock()
	t.running.Wait()
	t.mu.Lock()
	kept := slices.Clone(t.ended)
	t.mu.Unlock()
	for _, p := range kept {
		t.results.drop(p.claim)
	}
}
