package client

import (
	"context"
	"net/http"
)

// ContextSpec asks for a context: a Python interpreter with a state of its own.
type ContextSpec struct {
	// ID is up to 128 letters, digits or ._:@- and defaults to a new one.
	ID string `json:"context_id,omitzero"`
	// Dir is where its interpreters start, relative to the workspace or absolute.
	Dir string `json:"working_directory,omitzero"`
}

// ContextInfo describes a context.
type ContextInfo struct {
	record `json:"-"`

	ID  string `json:"context_id"`
	Dir string `json:"working_directory"`
	// ProcessID is empty while it has no interpreter. The next cell starts one.
	ProcessID string `json:"process_id"`
	// ExecutionCount counts the cells that this interpreter has run.
	ExecutionCount int64 `json:"execution_count"`
}

// CreateContext starts an interpreter, or describes the context that has the id. Give its ID to a [Cell].
func (s *Sandbox) CreateContext(ctx context.Context, spec ContextSpec) (*ContextInfo, error) {
	return fetch[ContextInfo](ctx, s.client, s.request(http.MethodPost, "contexts").withJSON(struct {
		ContextSpec

		Configuration string `json:"configuration_id,omitzero"`
	}{spec, s.configuration}))
}

// Contexts lists them, oldest first. "default" is among them once a cell has used it.
func (s *Sandbox) Contexts(ctx context.Context) ([]ContextInfo, error) {
	return collect(list[ContextInfo](ctx, s.client, s.request(http.MethodGet, "contexts")))
}

// RestartContext kills a context's interpreter, with any cell that it is running. The next cell starts another.
func (s *Sandbox) RestartContext(ctx context.Context, id string) error {
	return s.client.perform(ctx, s.request(http.MethodPost, "contexts", id, "restart"))
}

// DeleteContext kills a context's interpreter, and forgets the context.
func (s *Sandbox) DeleteContext(ctx context.Context, id string) error {
	return s.client.perform(ctx, s.request(http.MethodDelete, "contexts", id).onlyOnce())
}
