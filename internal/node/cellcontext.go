package node

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/node/interpreter"
	"github.com/glovebox-sh/glovebox/internal/node/interpreter/python"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// cellContext is a name for one interpreter after another.
type cellContext struct {
	spec sandbox.CellContext
	// changing holds a token while the interpreter is being replaced.
	changing chan struct{}
	deleted  bool
	current  atomic.Pointer[liveInterpreter]
	// stateLost is set when one has died with state, until a cell has said so.
	stateLost atomic.Bool
}

func (c *cellContext) describe() sandbox.ContextInfo {
	info := sandbox.ContextInfo{ID: c.spec.ID, WorkingDirectory: absolute(c.spec.WorkingDirectory)}
	if in := c.current.Load(); in != nil && !in.isOver() {
		info.ProcessID, info.ExecutionCount = in.id, in.cells.Load()
	}
	return info
}

func (c *cellContext) hasInterpreter() bool {
	in := c.current.Load()
	return in != nil && !in.isOver()
}

// reset condemns the interpreter, if there is one. Its caller knows of that loss, and so no cell reports it.
func (c *cellContext) reset(deleted bool) *liveInterpreter {
	c.changing <- struct{}{}
	defer func() { <-c.changing }()
	c.deleted = c.deleted || deleted
	c.stateLost.Store(false)
	in := c.current.Swap(nil)
	if in != nil {
		in.kill(sandbox.KilledCancelled)
	}
	return in
}

// pythonNames are tried in turn, on the image's PATH.
var pythonNames = []string{"python3", "python"}

// interpreterOf returns the context's interpreter, which it starts if there is none alive.
func (s *instance) interpreterOf(c *cellContext) (*liveInterpreter, error) {
	c.changing <- struct{}{}
	defer func() { <-c.changing }()
	if c.deleted {
		return nil, sandbox.ErrNotFound.Errorf("the context %s has been deleted", c.spec.ID)
	}
	if old := c.current.Load(); old != nil && !old.isOver() && old.killReason() == "" {
		return old, nil
	} else if c.current.Store(nil); old != nil && old.cells.Load() > 0 {
		c.stateLost.Store(true)
	}
	for _, name := range pythonNames {
		in := &liveInterpreter{}
		spec := sandbox.Process{
			ID: "interpreter-" + strings.ToLower(rand.Text()), Kind: sandbox.KindInterpreter, Tag: c.spec.ID,
			Argv: python.Argv(name), WorkingDirectory: c.spec.WorkingDirectory, Stdin: true,
		}
		// Not under a caller's context: nobody else would know to stop it.
		p, err := s.startProcess(context.Background(), spec, func(p *process, g *boot, job *guestlink.Job) func(sandbox.Stream, []byte) {
			in.process, job.Background.Channel = p, in.hear
			if in.proxied = c.spec.Proxied && s.spec.HasEgress() && !g.NoLoopback(); in.proxied {
				job.Proxy = in.connect
			}
			return in.route
		})
		if err != nil {
			return nil, err
		}
		if end := p.describe().End; p.controls != nil {
			c.current.Store(in)
			// If this fails the interpreter has died, which its first cell finds out.
			_, _ = p.controls.Write(s.life, sandbox.ProcessInput{Data: python.Bootstrap()})
			return in, nil
		} else if end.ExitCode == nil || *end.ExitCode != exitNotFound {
			return nil, s.whyNoInterpreter(p)
		}
	}
	return nil, sandbox.ErrRejected.Errorf("the image has neither python3 nor python on its PATH, which cells need; use one that has, such as base")
}

const exitNotFound = 127

func (s *instance) whyNoInterpreter(p *process) error {
	if err := s.gone(); err != nil {
		return err
	}
	if reason := p.describe().End.KilledBy; reason != "" {
		return sandbox.ErrConflict.Errorf("the interpreter was killed as it started (%s); kill some of the sandbox's processes first", reason)
	}
	var said []byte
	for _, chunk := range p.output.Read(0, 300).Chunks {
		said = append(said, chunk.Data...)
	}
	return sandbox.ErrRejected.Errorf("the interpreter could not start: %q", strings.TrimSpace(string(said)))
}

// liveInterpreter is a process that runs cells.
type liveInterpreter struct {
	*process
	proxied  bool
	messages interpreter.Decoder
	cells    atomic.Int64
	// cell is nil between cells.
	cell atomic.Pointer[runningCell]

	networkMu sync.Mutex
	// network is the latest cell's, or nil. Calling revoke ends every connection so far.
	network *grant
	granted context.Context
	revoke  context.CancelFunc
}

// route gives output to the running cell. What comes between cells is the process's.
func (in *liveInterpreter) route(stream sandbox.Stream, data []byte) {
	if cell := in.cell.Load(); cell == nil || !cell.print(stream, data) {
		in.record(stream, data)
	}
}

func (in *liveInterpreter) hear(data []byte) {
	cell := in.cell.Load()
	in.messages.Feed(data, cell.messageLimit(), func(message interpreter.Message) {
		if cell != nil {
			cell.hear(message)
		}
	})
}

// keepInterrupting goes on until ctx ends, as Python loses an interrupt that comes during a finalizer.
func (in *liveInterpreter) keepInterrupting(ctx context.Context) {
	for in.signal(ctx, sandbox.SignalInterrupt) == nil {
		select {
		case <-time.After(sandbox.InterruptPatience * 2 / 5):
		case <-ctx.Done():
			return
		}
	}
}

// setNetwork takes nil for a cell without the network.
func (in *liveInterpreter) setNetwork(network *grant) {
	in.networkMu.Lock()
	defer in.networkMu.Unlock()
	if network == nil && in.network != nil {
		in.revoke()
	} else if network != nil && in.network == nil {
		in.granted, in.revoke = context.WithCancel(context.Background())
	}
	in.network = network
}

func (in *liveInterpreter) connect(ctx context.Context, conn io.ReadWriteCloser) {
	in.networkMu.Lock()
	network, granted := in.network, in.granted
	in.networkMu.Unlock()
	if network == nil {
		conn.Close()
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(granted, cancel)()
	network.serve(ctx, conn)
}
