package node

import (
	"cmp"
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// LaunchProcess implements [sandbox.Processes].
func (n *Node) LaunchProcess(ctx context.Context, handle sandbox.Handle, spec sandbox.Process) (info sandbox.ProcessInfo, err error) {
	spec.Kind = cmp.Or(spec.Kind, sandbox.KindProgram)
	err = n.use(ctx, handle, func(s *instance) error {
		if err := cmp.Or(spec.Validate(), s.spec.CheckEgress(sandbox.Command{Network: spec.Network, Destinations: spec.Destinations})); err != nil {
			return err
		}
		p, err := s.startProcess(ctx, spec, nil)
		if err == nil {
			info = p.describe()
		}
		return err
	})
	return info, err
}

// Processes implements [sandbox.Processes].
func (n *Node) Processes(_ context.Context, handle sandbox.Handle) (list []sandbox.ProcessInfo, _ error) {
	s, err := n.findLive(handle)
	if err != nil {
		return nil, err
	}
	for _, p := range s.processes.list() {
		list = append(list, p.describe())
	}
	return list, nil
}

// ReadProcess implements [sandbox.Processes].
func (n *Node) ReadProcess(ctx context.Context, handle sandbox.Handle, id string, read sandbox.ProcessRead) (sandbox.ProcessOutput, error) {
	s, err := n.findLive(handle)
	if err := cmp.Or(err, read.Validate()); err != nil {
		return sandbox.ProcessOutput{}, err
	}
	p, err := s.processes.find(id)
	if err != nil {
		return sandbox.ProcessOutput{}, cmp.Or(s.gone(), err)
	}
	return p.read(ctx, read)
}

// WriteProcess implements [sandbox.Processes].
func (n *Node) WriteProcess(ctx context.Context, handle sandbox.Handle, id string, input sandbox.ProcessInput) error {
	return n.useProcess(ctx, handle, id, input.Validate(), func(p *process) error {
		if p.describe().Kind == sandbox.KindInterpreter {
			return sandbox.ErrConflict.Errorf("the process %s is an interpreter, and takes no input; run a cell", id)
		}
		release, err := n.admission.admitInput(len(input.Data))
		if err != nil {
			return err
		}
		defer release()
		return p.write(ctx, input)
	})
}

// SignalProcess implements [sandbox.Processes].
func (n *Node) SignalProcess(ctx context.Context, handle sandbox.Handle, id string, signal sandbox.Signal) error {
	return n.useProcess(ctx, handle, id, nil, func(p *process) error { return p.signal(ctx, signal) })
}

// ResizeProcess implements [sandbox.Processes].
func (n *Node) ResizeProcess(ctx context.Context, handle sandbox.Handle, id string, size sandbox.TerminalSize) error {
	return n.useProcess(ctx, handle, id, size.Validate(), func(p *process) error { return p.resize(ctx, size) })
}

// useProcess calls on a process that has started, unless the call's arguments are invalid.
func (n *Node) useProcess(ctx context.Context, handle sandbox.Handle, id string, invalid error, call func(*process) error) error {
	return n.use(ctx, handle, func(s *instance) error {
		p, err := s.processes.find(id)
		if err = cmp.Or(invalid, err); err == nil {
			err = p.awaitStart(ctx)
		}
		if err != nil {
			return err
		}
		return call(p)
	})
}
