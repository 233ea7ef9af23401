package tools

import (
	"context"
	"encoding/json/v2"
	"io"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// CellResult is the result of a cell, as its caller sees it. Its names never change.
type CellResult struct {
	CellID    string `json:"cell_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state" enum:"finished"`
	ContextID string `json:"context_id"`
	CellReport
	Results []sandbox.Display  `json:"results" nullable:"false" doc:"What it displayed, and the value of its last expression, in order."`
	Error   *sandbox.CellError `json:"error,omitempty" doc:"Present unless the cell ran to its end."`
}

// CellReport is what both a caller and a model are told of a cell.
type CellReport struct {
	ExecutionCount int64               `json:"execution_count" doc:"Its number within its interpreter, from 1. It is 0 for a cell that never began."`
	KilledBy       *sandbox.KillReason `json:"killed_by" doc:"Why Glovebox stopped it, if it did: as for a command."`
	TimeoutSeconds float64             `json:"timeout_seconds"`
	StateLost      bool                `json:"state_lost" doc:"The interpreter died in this cell, and its variables with it."`
	StateFresh     bool                `json:"state_fresh" doc:"The interpreter had died since the last cell, so this one began with no variables."`
	Streams
	DurationMS     int64                   `json:"duration_ms"`
	EgressRefusals []sandbox.EgressRefusal `json:"egress_refusals,omitempty"`
	Reset          string                  `json:"reset,omitempty" doc:"What has been lost since the last result: processes, or workspace."`
	Labelled
}

// StartCell starts a cell, for [Running.WaitForCell].
func (p *Pipeline) StartCell(ctx context.Context, request Request, cell sandboxes.Cell) (*Running, error) {
	if err := request.Caller.Require(auth.SandboxExecute); err != nil {
		return nil, err
	}
	if err := checkInlineBytes(request.InlineBytes); err != nil {
		return nil, err
	}
	return (&call{Request: request, Pipeline: p}).startCell(ctx, cell)
}

func (c *call) startCell(ctx context.Context, cell sandboxes.Cell) (*Running, error) {
	execution, err := c.config.Sandboxes.Cells(c.Caller, c.Address).Run(ctx, c.Operation, cell)
	if err != nil {
		return nil, err
	}
	c.box = execution.Sandbox
	return &Running{Execution: execution, call: c}, nil
}

// WaitForCell is [Running.Wait] for a cell. The sink may be nil.
func (r *Running) WaitForCell(ctx context.Context, sink sandbox.Sink) (CellResult, error) {
	result, err := r.Execution.Wait(sink)
	if err != nil {
		return CellResult{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), concludeTimeout)
	defer cancel()
	finished := CellResult{
		CellID: r.CommandID, SandboxID: r.Sandbox.ID, State: "finished",
		KilledBy: jsonform.NullIfEmpty(result.KilledBy), TimeoutSeconds: result.Timeout.Seconds(), Streams: r.streams(ctx, result.Result),
		DurationMS: result.Duration.Milliseconds(), EgressRefusals: result.EgressRefusals, Reset: result.Reset, Trust: artifact.Untrusted,
	}
	if cell := result.Cell; cell != nil {
		finished.ContextID, finished.Error = cell.ContextID, cell.Error
		finished.ExecutionCount, finished.StateLost, finished.StateFresh = cell.ExecutionCount, cell.Lost, cell.Fresh
	}
	for _, display := range result.Displays {
		finished.Results = append(finished.Results, embeddable(display))
	}
	return finished, nil
}

// DisplayOf returns the rich result in an event of [sandbox.Displayed], if that is well formed.
func DisplayOf(event sandbox.Event) (display sandbox.Display, ok bool) {
	if err := json.Unmarshal(event.Data, &display); err != nil {
		return display, false
	}
	return embeddable(display), true
}

// embeddable drops JSON that is nested so deeply that no reply could hold it.
func embeddable(display sandbox.Display) sandbox.Display {
	if display.JSON != nil || display.Table != nil {
		if jsonform.Write(io.Discard, CellResult{Results: []sandbox.Display{{JSON: display.JSON, Table: display.Table}}}) != nil {
			display.JSON, display.Table = nil, nil
		}
	}
	return display
}
