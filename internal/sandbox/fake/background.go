package fake

import (
	"cmp"
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A script can't stand in for a program that is talked to, so no sandbox here ever has a process or a context.
var (
	errNoBackground = sandbox.ErrRejected.Errorf("the mechanism %q runs nothing, and so has no processes, terminals or cells; use a real one", sandbox.Fake)
	errNoProcess    = sandbox.ErrNotFound.Errorf("the sandbox has no such process")
	errNoContext    = sandbox.ErrNotFound.Errorf("the sandbox has no such context")
)

// ifLive returns the answer, unless there is something wrong with the handle.
func (n *Node) ifLive(handle sandbox.Handle, answer error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, err := n.findLocked(handle)
	return cmp.Or(err, answer)
}

// LaunchProcess implements [sandbox.Processes], by refusing.
func (n *Node) LaunchProcess(_ context.Context, handle sandbox.Handle, _ sandbox.Process) (sandbox.ProcessInfo, error) {
	return sandbox.ProcessInfo{}, n.ifLive(handle, errNoBackground)
}

// Processes implements [sandbox.Processes].
func (n *Node) Processes(_ context.Context, handle sandbox.Handle) ([]sandbox.ProcessInfo, error) {
	return nil, n.ifLive(handle, nil)
}

// ReadProcess implements [sandbox.Processes].
func (n *Node) ReadProcess(_ context.Context, handle sandbox.Handle, _ string, _ sandbox.ProcessRead) (sandbox.ProcessOutput, error) {
	return sandbox.ProcessOutput{}, n.ifLive(handle, errNoProcess)
}

// WriteProcess implements [sandbox.Processes].
func (n *Node) WriteProcess(_ context.Context, handle sandbox.Handle, _ string, _ sandbox.ProcessInput) error {
	return n.ifLive(handle, errNoProcess)
}

// SignalProcess implements [sandbox.Processes].
func (n *Node) SignalProcess(_ context.Context, handle sandbox.Handle, _ string, _ sandbox.Signal) error {
	return n.ifLive(handle, errNoProcess)
}

// ResizeProcess implements [sandbox.Processes].
func (n *Node) ResizeProcess(_ context.Context, handle sandbox.Handle, _ string, _ sandbox.TerminalSize) error {
	return n.ifLive(handle, errNoProcess)
}

// CreateContext implements [sandbox.Contexts], by refusing.
func (n *Node) CreateContext(_ context.Context, handle sandbox.Handle, _ sandbox.CellContext) (sandbox.ContextInfo, error) {
	return sandbox.ContextInfo{}, n.ifLive(handle, errNoBackground)
}

// Contexts implements [sandbox.Contexts].
func (n *Node) Contexts(_ context.Context, handle sandbox.Handle) ([]sandbox.ContextInfo, error) {
	return nil, n.ifLive(handle, nil)
}

// RestartContext implements [sandbox.Contexts].
func (n *Node) RestartContext(_ context.Context, handle sandbox.Handle, _ string) error {
	return n.ifLive(handle, errNoContext)
}

// DeleteContext implements [sandbox.Contexts].
func (n *Node) DeleteContext(_ context.Context, handle sandbox.Handle, _ string) error {
	return n.ifLive(handle, errNoContext)
}
