package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/node/ring"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// process is one background process, from its admission until it is forgotten.
type process struct {
	killSwitch
	id     string
	output *ring.Ring
	// started is closed once controls is set, or the process is over.
	started  chan struct{}
	controls *guestlink.Controls
	// over is closed when nothing that it started runs, and err is set.
	over chan struct{}
	// err says why it never started, or what became of its sandbox.
	err error
	// retired is under the table's lock.
	retired bool

	mu   sync.Mutex
	info sandbox.ProcessInfo
	// changed is closed, and replaced, at each piece of output and at the end.
	changed chan struct{}
}

func newProcess(spec sandbox.Process) *process {
	p := &process{
		killSwitch: newKillSwitch(), id: spec.ID, output: ring.New(sandbox.ProcessOutputBytes),
		started: make(chan struct{}), over: make(chan struct{}), changed: make(chan struct{}),
		info: sandbox.ProcessInfo{
			ID: spec.ID, Kind: spec.Kind, Argv: spec.Argv, WorkingDirectory: absolute(spec.WorkingDirectory), Environment: spec.Environment,
			Tag: spec.Tag, Terminal: spec.Terminal, Network: spec.Network, StartedAt: time.Now().UTC(),
		},
	}
	if spec.Awaited {
		p.output.Await(sandbox.ReaderPatience)
	}
	return p
}

func (p *process) describe() sandbox.ProcessInfo {
	info, _ := p.state()
	return info
}

func (p *process) state() (sandbox.ProcessInfo, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	info := p.info
	info.OutputBytes = p.output.End()
	return info, p.changed
}

// update changes the description, which replaces what it points to rather than write there.
func (p *process) update(change func(*sandbox.ProcessInfo)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.info)
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *process) record(stream sandbox.Stream, data []byte) {
	p.output.Append(stream, data, p.killed)
	p.update(func(*sandbox.ProcessInfo) {})
}

func (p *process) begin(pid int, controls *guestlink.Controls) {
	p.update(func(info *sandbox.ProcessInfo) { info.PID = pid })
	p.controls = controls
	close(p.started)
}

// end records the end of the program, unless it has one, and returns it if it is new.
func (p *process) end(outcome guestlink.Outcome, lingering bool) (end *sandbox.ProcessEnd) {
	p.update(func(info *sandbox.ProcessInfo) {
		if info.Lingering = lingering; info.End != nil {
			return
		}
		end = &sandbox.ProcessEnd{KilledBy: outcome.KilledBy, At: time.Now().UTC(), OutputBytes: p.output.End()}
		if outcome.KilledBy == "" {
			end.ExitCode = &outcome.ExitCode
		}
		info.End, info.Environment = end, nil
	})
	return end
}

func (p *process) finish() {
	close(p.over)
	if p.controls == nil {
		close(p.started)
	}
	p.update(func(*sandbox.ProcessInfo) {})
}

func (p *process) isOver() bool { return closed(p.over) }

// failure returns the error that stands in place of an end.
func (p *process) failure() error {
	if p.isOver() {
		return p.err
	}
	return nil
}

func (p *process) awaitStart(ctx context.Context) error {
	select {
	case <-p.started:
		return p.failure()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stop kills all that the process has started, and waits for that.
func (p *process) stop(ctx context.Context, reason sandbox.KillReason) error {
	p.kill(reason)
	select {
	case <-p.over:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// size estimates the memory that keeping it takes.
func (p *process) size() int64 {
	size := executionOverheadBytes + sandbox.MaxPathBytes + p.output.Cost()
	for _, argument := range p.describe().Argv {
		size += int64(len(argument))
	}
	return size
}

func (p *process) read(ctx context.Context, read sandbox.ProcessRead) (sandbox.ProcessOutput, error) {
	if end := p.output.End(); read.Offset > end {
		return sandbox.ProcessOutput{}, sandbox.ErrRejected.Errorf("the offset is %d, and the process has written only %d bytes; give one that a read returned", read.Offset, end)
	}
	if read.Reader != "" {
		p.output.Hold(read.Reader, read.Offset, read.Wait+sandbox.ReaderPatience)
		defer func() {
			if read.Leave || ctx.Err() != nil {
				p.output.Hold(read.Reader, 0, 0)
			} else {
				p.output.Hold(read.Reader, read.Offset, sandbox.ReaderPatience)
			}
		}()
	}
	patience := time.NewTimer(read.Wait)
	defer patience.Stop()
	for waiting := read.Wait > 0; ; {
		info, changed := p.state()
		if err := p.failure(); err != nil {
			return sandbox.ProcessOutput{}, err
		}
		if !waiting || info.End != nil || info.OutputBytes > read.Offset && !read.UntilEnd {
			// No further than the description goes, so that the two agree.
			output := p.output.Read(read.Offset, min(read.MaxBytes, info.OutputBytes-read.Offset))
			output.Info, output.Info.OutputBytes = info, max(info.OutputBytes, output.Next)
			return output, nil
		}
		select {
		case <-changed:
		case <-patience.C:
			waiting = false
		case <-ctx.Done():
			return sandbox.ProcessOutput{}, ctx.Err()
		}
	}
}

func (p *process) write(ctx context.Context, input sandbox.ProcessInput) error {
	info := p.describe()
	switch {
	case info.End != nil && len(input.Data) == 0:
		return nil
	case info.End != nil:
		return sandbox.ErrConflict.Errorf("the process %s has ended, and takes no input", p.id)
	case info.Terminal != nil && input.Close:
		return sandbox.ErrConflict.Errorf("a terminal's input can't be closed; send it Ctrl-D, the byte 4")
	}
	switch taken, err := p.controls.Write(ctx, input); {
	case errors.Is(err, guestlink.ErrNoInput):
		return sandbox.ErrConflict.Errorf("the stdin of the process %s is closed; only one that is started with stdin takes input, until that is closed", p.id)
	case errors.Is(err, guestlink.ErrStalled):
		return sandbox.ErrConflict.Errorf("the process %s took %d of the %d bytes, and then read nothing for %s; send the rest when it reads again",
			p.id, taken, len(input.Data), sandbox.InputPatience)
	default:
		return err
	}
}

func (p *process) signal(ctx context.Context, signal sandbox.Signal) error {
	number, err := signal.Number()
	switch {
	case err != nil || p.isOver():
		return err
	case signal == sandbox.SignalKill:
		return p.stop(ctx, sandbox.KilledCancelled)
	}
	return unlessStalled(p.controls.Signal(ctx, number))
}

func (p *process) resize(ctx context.Context, size sandbox.TerminalSize) error {
	switch info := p.describe(); {
	case info.Terminal == nil:
		return sandbox.ErrConflict.Errorf("the process %s has no terminal; start it with one", p.id)
	case info.End != nil:
		return nil
	}
	p.update(func(info *sandbox.ProcessInfo) { info.Terminal = &size })
	return unlessStalled(p.controls.Resize(ctx, size))
}

func unlessStalled(err error) error {
	if errors.Is(err, guestlink.ErrStalled) {
		return sandbox.ErrUnavailable.Errorf("the sandbox has not answered for %s; try again, or kill the process", sandbox.InputPatience)
	}
	return err
}
