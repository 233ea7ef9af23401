package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// Cell is Python source, for an interpreter that keeps its state from one cell to the next.
type Cell struct {
	Code string
	// ContextID names the interpreter. The default is "default", which is made at its first use.
	ContextID string
	// Env lasts for this cell.
	Env map[string]string
	// Timeout can only lower the class's limit. Then the cell is interrupted, which keeps the state.
	Timeout time.Duration
	// Network asks for the destinations that the policy allows without an approval.
	Network bool

	// These are as in a [Command].
	InlineBytes    int64
	IdempotencyKey string
	Stdout, Stderr io.Writer
	Started        func(cellID string)
}

// CellResult is how a cell ended.
type CellResult struct {
	record `json:"-"`

	CellID    string `json:"cell_id"`
	SandboxID string `json:"sandbox_id"`
	ContextID string `json:"context_id"`
	// ExecutionCount numbers the cell within its interpreter, from 1.
	ExecutionCount int64 `json:"execution_count"`
	// Results holds what it displayed, and the value of its last expression, in order.
	Results []Display `json:"results"`
	// Error is nil if the cell ran to its end.
	Error *CellError `json:"error,omitzero"`
	// StateLost says that the interpreter died in this cell, and StateFresh that it
	// had died since the last, so that this one began with no variables.
	StateLost  bool `json:"state_lost"`
	StateFresh bool `json:"state_fresh"`

	// These are as in a [Result].
	KilledBy        string          `json:"killed_by"`
	Duration        time.Duration   `json:"-"`
	Stdout          string          `json:"stdout"`
	Stderr          string          `json:"stderr"`
	StdoutTruncated bool            `json:"stdout_truncated"`
	StderrTruncated bool            `json:"stderr_truncated"`
	StdoutArtifact  *ArtifactRef    `json:"stdout_artifact,omitzero"`
	StderrArtifact  *ArtifactRef    `json:"stderr_artifact,omitzero"`
	EgressRefusals  []EgressRefusal `json:"egress_refusals,omitzero"`
	Reset           string          `json:"reset,omitzero"`
}

// Text returns the value of the cell's last expression as Python prints it, or nothing.
func (r *CellResult) Text() string {
	for _, display := range r.Results {
		if display.Main {
			return display.Text
		}
	}
	return ""
}

func (r *CellResult) read(text []byte) error {
	var wire struct {
		CellResult

		DurationMS   int64  `json:"duration_ms"`
		StdoutBase64 []byte `json:"stdout_base64"`
		StderrBase64 []byte `json:"stderr_base64"`
	}
	err := unmarshal(text, &wire)
	*r = wire.CellResult
	r.Duration = time.Duration(wire.DurationMS) * time.Millisecond
	r.Stdout, r.Stderr = exact(r.Stdout, wire.StdoutBase64), exact(r.Stderr, wire.StderrBase64)
	return err
}

// CellError is an exception or, where Glovebox stopped the cell, reads like one.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

func (e *CellError) Error() string { return e.Name + ": " + e.Value }

// Display is a value or a figure, in each form that it has. The sandbox chose all
// of it, so never put HTML, SVG or JavaScript in a page that you trust.
type Display struct {
	// Main marks the value of the cell's last expression.
	Main       bool            `json:"main"`
	Text       string          `json:"text,omitzero"`
	HTML       string          `json:"html,omitzero"`
	Markdown   string          `json:"markdown,omitzero"`
	LaTeX      string          `json:"latex,omitzero"`
	SVG        string          `json:"svg,omitzero"`
	JavaScript string          `json:"javascript,omitzero"`
	PNG        []byte          `json:"png,omitzero"`
	JPEG       []byte          `json:"jpeg,omitzero"`
	PDF        []byte          `json:"pdf,omitzero"`
	JSON       json.RawMessage `json:"json,omitzero"`
	Table      *Table          `json:"table,omitzero"`
}

// Table is the start of a data frame. Its values are JSON, so that large integers stay exact.
type Table struct {
	Columns []string `json:"columns"`
	// Index labels each row.
	Index        []json.RawMessage   `json:"index"`
	Rows         [][]json.RawMessage `json:"rows"`
	TotalRows    int64               `json:"total_rows"`
	TotalColumns int64               `json:"total_columns"`
}

// RunCell is [Sandbox.Run] for a cell. The policy must allow background processes,
// as the configuration "interactive" does. A cell that raises an exception is not an
// error: see [CellResult.Error]. Ending ctx interrupts it, and keeps the state.
func (s *Sandbox) RunCell(ctx context.Context, cell Cell) (*CellResult, error) {
	start := s.request(http.MethodPost, "cells").withJSON(struct {
		Code          string            `json:"code"`
		ContextID     string            `json:"context_id,omitzero"`
		Env           map[string]string `json:"env,omitempty"`
		Timeout       int64             `json:"timeout_seconds,omitzero"`
		Network       bool              `json:"network,omitzero"`
		InlineBytes   int64             `json:"inline_bytes,omitzero"`
		Configuration string            `json:"configuration_id,omitzero"`
	}{cell.Code, cell.ContextID, cell.Env, wholeSeconds(cell.Timeout), cell.Network, cell.InlineBytes, s.configuration})
	return cells.run(ctx, s, start, Command{
		InlineBytes: cell.InlineBytes, IdempotencyKey: cell.IdempotencyKey, Stdout: cell.Stdout, Stderr: cell.Stderr, Started: cell.Started,
	})
}

// AttachCell is [Sandbox.Attach] for a cell.
func (s *Sandbox) AttachCell(ctx context.Context, cellID string, stdout, stderr io.Writer) (*CellResult, error) {
	return cells.attach(ctx, s, cellID, stdout, stderr)
}

// CellResult is [Sandbox.Result] for a cell.
func (s *Sandbox) CellResult(ctx context.Context, cellID string) (*CellResult, error) {
	return cells.result(ctx, s, cellID)
}

// CancelCell interrupts a cell unless it has ended, and returns its result.
func (s *Sandbox) CancelCell(ctx context.Context, cellID string) (*CellResult, error) {
	return cells.cancel(ctx, s, cellID)
}
