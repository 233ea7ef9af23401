package nodewire

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// targeted is a request about one process or context, or about none yet.
type targeted[Arguments any] struct {
	Handle    sandbox.Handle `json:"handle"`
	ID        string         `json:"id,omitempty"`
	Arguments Arguments      `json:"arguments"`
}

// LaunchProcess implements [sandbox.Processes].
func (c *Client) LaunchProcess(ctx context.Context, handle sandbox.Handle, process sandbox.Process) (sandbox.ProcessInfo, error) {
	return call[sandbox.ProcessInfo](ctx, c, launchProcessCall, targeted[sandbox.Process]{Handle: handle, Arguments: process})
}

// Processes implements [sandbox.Processes].
func (c *Client) Processes(ctx context.Context, handle sandbox.Handle) ([]sandbox.ProcessInfo, error) {
	return call[[]sandbox.ProcessInfo](ctx, c, processesCall, handle)
}

// ReadProcess implements [sandbox.Processes].
func (c *Client) ReadProcess(ctx context.Context, handle sandbox.Handle, id string, read sandbox.ProcessRead) (sandbox.ProcessOutput, error) {
	return call[sandbox.ProcessOutput](ctx, c, readProcessCall, targeted[sandbox.ProcessRead]{handle, id, read})
}

// WriteProcess implements [sandbox.Processes].
func (c *Client) WriteProcess(ctx context.Context, handle sandbox.Handle, id string, input sandbox.ProcessInput) error {
	// Here too, so that oversized input gets its own message.
	if err := input.Validate(); err != nil {
		return err
	}
	return do(ctx, c, writeProcessCall, targeted[sandbox.ProcessInput]{handle, id, input})
}

// SignalProcess implements [sandbox.Processes].
func (c *Client) SignalProcess(ctx context.Context, handle sandbox.Handle, id string, signal sandbox.Signal) error {
	return do(ctx, c, signalProcessCall, targeted[sandbox.Signal]{handle, id, signal})
}

// ResizeProcess implements [sandbox.Processes].
func (c *Client) ResizeProcess(ctx context.Context, handle sandbox.Handle, id string, size sandbox.TerminalSize) error {
	return do(ctx, c, resizeProcessCall, targeted[sandbox.TerminalSize]{handle, id, size})
}

// CreateContext implements [sandbox.Contexts].
func (c *Client) CreateContext(ctx context.Context, handle sandbox.Handle, spec sandbox.CellContext) (sandbox.ContextInfo, error) {
	return call[sandbox.ContextInfo](ctx, c, createContextCall, targeted[sandbox.CellContext]{Handle: handle, Arguments: spec})
}

// Contexts implements [sandbox.Contexts].
func (c *Client) Contexts(ctx context.Context, handle sandbox.Handle) ([]sandbox.ContextInfo, error) {
	return call[[]sandbox.ContextInfo](ctx, c, contextsCall, handle)
}

// RestartContext implements [sandbox.Contexts].
func (c *Client) RestartContext(ctx context.Context, handle sandbox.Handle, id string) error {
	return do(ctx, c, restartContextCall, targeted[none]{Handle: handle, ID: id})
}

// DeleteContext implements [sandbox.Contexts].
func (c *Client) DeleteContext(ctx context.Context, handle sandbox.Handle, id string) error {
	return do(ctx, c, deleteContextCall, targeted[none]{Handle: handle, ID: id})
}

func (s *server) serveProcesses() {
	serveUnary(s, launchProcessCall, func(ctx context.Context, r targeted[sandbox.Process]) (sandbox.ProcessInfo, error) {
		return s.node.LaunchProcess(ctx, r.Handle, r.Arguments)
	})
	serveUnary(s, processesCall, s.node.Processes)
	serveUnary(s, readProcessCall, func(ctx context.Context, r targeted[sandbox.ProcessRead]) (sandbox.ProcessOutput, error) {
		return s.node.ReadProcess(ctx, r.Handle, r.ID, r.Arguments)
	})
	serveTargeted(s, writeProcessCall, s.node.WriteProcess)
	serveTargeted(s, signalProcessCall, s.node.SignalProcess)
	serveTargeted(s, resizeProcessCall, s.node.ResizeProcess)

	serveUnary(s, createContextCall, func(ctx context.Context, r targeted[sandbox.CellContext]) (sandbox.ContextInfo, error) {
		return s.node.CreateContext(ctx, r.Handle, r.Arguments)
	})
	serveUnary(s, contextsCall, s.node.Contexts)
	serveUnary(s, restartContextCall, func(ctx context.Context, r targeted[none]) (none, error) {
		return none{}, s.node.RestartContext(ctx, r.Handle, r.ID)
	})
	serveUnary(s, deleteContextCall, func(ctx context.Context, r targeted[none]) (none, error) {
		return none{}, s.node.DeleteContext(ctx, r.Handle, r.ID)
	})
}

func serveTargeted[Arguments any](s *server, procedure string, call func(context.Context, sandbox.Handle, string, Arguments) error) {
	serveUnary(s, procedure, func(ctx context.Context, r targeted[Arguments]) (none, error) {
		return none{}, call(ctx, r.Handle, r.ID, r.Arguments)
	})
}
