package node

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Bounds on the commands of one sandbox.
const (
	maxWaitingCommands = 64
	maxCommands        = 1_000_000
)

// commandQueue holds a sandbox's commands and cells, and sees that each id runs at most
// once. Commands take turns, and so do the cells of each context.
type commandQueue struct {
	// ready holds a token whenever a command is waiting.
	ready     chan struct{}
	admission *admission
	results   *retention
	activity  *activity

	mu      sync.Mutex
	closed  error
	waiting []*execution
	// busy holds the contexts whose cells have a goroutine to run them.
	busy map[string]bool
	// known holds the commands that are waiting, running or still have a result.
	known map[string]*execution
	// spent holds every id ever accepted, hashed so that each costs little.
	spent map[[16]byte]struct{}
	// retained holds the claim of each finished command on the node's memory.
	retained map[string]*claim
}

func newCommandQueue(admission *admission, results *retention, activity *activity) *commandQueue {
	return &commandQueue{
		ready:     make(chan struct{}, 1),
		admission: admission,
		results:   results,
		activity:  activity,
		busy:      map[string]bool{},
		known:     map[string]*execution{},
		spent:     map[[16]byte]struct{}{},
		retained:  map[string]*claim{},
	}
}

func hashID(id string) [16]byte {
	sum := sha256.Sum256([]byte(id))
	return [16]byte(sum[:])
}

// terms are what a sandbox adds to a new command.
type terms struct {
	// release, if set, is called when it has finished.
	release func()
	// runCell is how to run a cell, when its turn comes.
	runCell func(*execution, sandbox.Command) (sandbox.Result, error)
}

// submit queues a command, unless its id is known or admit refuses it, and attaches to it.
func (q *commandQueue) submit(ctx context.Context, command sandbox.Command, admit func() (terms, error)) (sandbox.Attachment, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.acceptLocked(command, admit)
	if err != nil {
		return sandbox.Attachment{}, err
	}
	// Under the lock, so that a new command is never reported as finished.
	return e.attach(ctx), nil
}

func (q *commandQueue) acceptLocked(command sandbox.Command, admit func() (terms, error)) (*execution, error) {
	// The closure below must not hold the command, with its stdin.
	id := command.ID
	if q.closed != nil {
		return nil, q.closed
	}
	if e := q.known[id]; e != nil {
		if !slices.Equal(e.argv, command.Argv) || e.context != contextOf(command) {
			return nil, sandbox.ErrRejected.Errorf("the command id %s belongs to a different command; mint a new one", id)
		}
		return e, nil
	}
	if _, spent := q.spent[hashID(id)]; spent {
		return nil, sandbox.ErrRejected.Errorf("the command %s has run already, and its result is no longer kept", id)
	}
	if len(q.spent) >= maxCommands {
		return nil, sandbox.ErrRejected.Errorf("the sandbox has run %d commands, which is its limit; start a new one", maxCommands)
	}
	if len(q.waiting) >= maxWaitingCommands {
		return nil, sandbox.ErrUnavailable.Errorf("%d commands are waiting for this sandbox; try again when some have run", maxWaitingCommands)
	}
	releaseInput, err := q.admission.admitInput(len(command.Stdin) + len(cmp.Or(command.Cell, &sandbox.Cell{}).Code))
	if err != nil {
		return nil, err
	}
	done, err := q.activity.begin()
	if err != nil {
		releaseInput()
		return nil, err
	}
	added, err := admit()
	if err != nil {
		done()
		releaseInput()
		return nil, err
	}
	e := newExecution(command, func(size int64, err error) {
		if added.release != nil {
			added.release()
		}
		done()
		releaseInput()
		q.settle(id, size, err)
		q.results.trim()
	})
	e.calls.Room = q.admission.answerRoom
	q.known[id], q.spent[hashID(id)] = e, struct{}{}
	q.waiting = append(q.waiting, e)
	if e.runCell = added.runCell; e.context == "" {
		q.signal()
	} else if !q.busy[e.context] {
		q.busy[e.context] = true
		go q.runCells(e.context)
	}
	return e, nil
}

// runCells runs a context's cells until none is waiting.
func (q *commandQueue) runCells(contextID string) {
	for e := q.nextIn(contextID); e != nil; e = q.nextIn(contextID) {
		if command, ok := e.claim(); ok {
			e.finish(e.runCell(e, command))
		}
	}
}

// find returns the execution of a command. Where there is none, spent says
// whether that is because its result has been forgotten.
func (q *commandQueue) find(id string) (e *execution, spent bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed != nil {
		return nil, false, q.closed
	}
	if e := q.known[id]; e != nil {
		return e, false, nil
	}
	if _, spent := q.spent[hashID(id)]; spent {
		return nil, true, sandbox.ErrNotFound.Errorf("the command %s has run, and its result is no longer kept", id)
	}
	return nil, false, sandbox.ErrNotFound.Errorf("the sandbox has no command %.140q", id)
}

// ifKept acts on a command. It succeeds on one that ended so long ago that its
// result is no longer kept.
func (q *commandQueue) ifKept(id string, act func(*execution) error) error {
	e, spent, err := q.find(id)
	if spent {
		return nil
	} else if err != nil {
		return err
	}
	return act(e)
}

// cancel kills a command, unless it has ended.
func (q *commandQueue) cancel(id string) error {
	return q.ifKept(id, func(e *execution) error {
		e.cancel()
		return nil
	})
}

func (q *commandQueue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// next takes the oldest waiting command off the queue, or returns nil.
func (q *commandQueue) next() *execution { return q.nextIn("") }

// nextIn is next, for the cells of a context.
func (q *commandQueue) nextIn(contextID string) *execution {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.waiting, func(e *execution) bool { return e.context == contextID })
	if i < 0 {
		delete(q.busy, contextID)
		return nil
	}
	e := q.waiting[i]
	if q.waiting = slices.Delete(q.waiting, i, i+1); len(q.waiting) > 0 {
		q.signal()
	}
	return e
}

// settle frees the place of a finished command, which may never have had its
// turn, and keeps its result for as long as the node has room.
func (q *commandQueue) settle(id string, size int64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed != nil {
		return
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(e *execution) bool { return e == q.known[id] })
	// Only a command that never started fails like this, and it invites a retry.
	if errors.Is(err, sandbox.ErrUnavailable) {
		delete(q.known, id)
		delete(q.spent, hashID(id))
		return
	}
	q.retained[id] = q.results.keep(size, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.known, id)
		delete(q.retained, id)
	})
}

// close ends the waiting commands, and refuses all later ones.
func (q *commandQueue) close(ended *ending) {
	q.mu.Lock()
	q.closed = ended.gone
	waiting, retained := q.waiting, q.retained
	q.waiting, q.known, q.spent, q.retained = nil, nil, nil, nil
	q.mu.Unlock()
	for _, claim := range retained {
		q.results.drop(claim)
	}
	for _, e := range waiting {
		if _, ok := e.claim(); ok {
			e.finish(ended.outcome())
		}
	}
}
