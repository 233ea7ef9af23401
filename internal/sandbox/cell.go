package sandbox

import (
	"context"
	"encoding/json/jsontext"
	"time"
)

// Contexts is the port for the Python interpreters in which cells run. A context
// outlasts its interpreter: when that dies, the next cell gets a new one. An
// unknown id is [ErrNotFound], and an image without Python [ErrRejected].
//
// A cell itself is a [Command] with a [Cell], and so goes through [Commands].
type Contexts interface {
	// CreateContext starts an interpreter. A known id describes that context.
	CreateContext(ctx context.Context, handle Handle, spec CellContext) (ContextInfo, error)

	// Contexts lists them, oldest first.
	Contexts(ctx context.Context, handle Handle) ([]ContextInfo, error)

	// RestartContext kills the interpreter, with any cell that it is running. The next cell starts another.
	RestartContext(ctx context.Context, handle Handle, id string) error

	// DeleteContext also forgets the context.
	DeleteContext(ctx context.Context, handle Handle, id string) error
}

// DefaultContext is made at its first use.
const DefaultContext = "default"

// Caps on cells.
const (
	MaxContexts  = 16
	MaxCodeBytes = 4 << 20
	// InterruptPatience is how long an interrupted cell has to stop, before its interpreter is killed.
	InterruptPatience = 3 * time.Second
)

// CellContext describes a context.
type CellContext struct {
	ID string `json:"context_id"`
	// WorkingDirectory is as for a [Process].
	WorkingDirectory string `json:"working_directory"`
	// Proxied starts the interpreter with a proxy, which a cell needs to ask for the network.
	Proxied bool `json:"proxied,omitempty"`
}

// Validate refuses a context that no sandbox could make.
func (c CellContext) Validate() error {
	return firstError(validateID("context_id", c.ID), ValidateProcessDirectory(c.WorkingDirectory))
}

// ContextInfo describes a context that exists.
type ContextInfo struct {
	ID string `json:"context_id"`
	// WorkingDirectory is absolute, and is where each of its interpreters starts.
	WorkingDirectory string `json:"working_directory"`
	// ProcessID is empty while it has no interpreter.
	ProcessID string `json:"process_id"`
	// ExecutionCount counts the cells that this interpreter has run.
	ExecutionCount int64 `json:"execution_count"`
}

// Cell makes a [Command] run Python source in a context, in place of a program. The
// cells of one context take turns, apart from the sandbox's commands. Any kill but a
// limit of memory or processes is first an interrupt, which keeps the state.
//
// The command's Environment lasts for the cell. Its Network lasts until a cell of
// that context doesn't ask for it.
type Cell struct {
	ContextID string `json:"context_id"`
	Code      string `json:"code"`
	// Proxied is [CellContext.Proxied], for a [DefaultContext] that this cell makes.
	Proxied bool `json:"proxied,omitempty"`
}

// Validate refuses a cell that no context could run.
func (c Cell) Validate() error {
	if len(c.Code) > MaxCodeBytes {
		return ErrRejected.Errorf("the code is over %s; put data in the workspace as a file", Bytes(MaxCodeBytes))
	}
	return validateID("context_id", c.ContextID)
}

// CellOutcome is the part of a [Result] that only a cell has. The result's exit code
// is 0, or 1 for an exception, or that of an interpreter that has died.
type CellOutcome struct {
	ContextID string `json:"context_id"`
	// ExecutionCount numbers the cell within its interpreter, from 1. It is zero for one that never began.
	ExecutionCount int64 `json:"execution_count"`
	// Error is set unless the cell ran to its end.
	Error *CellError `json:"error,omitempty"`
	// Fresh says that the context's interpreter had died since its last cell, so that this one began with no state.
	Fresh bool `json:"fresh,omitempty"`
	// Lost says that the interpreter died in this cell, and its state with it.
	Lost bool `json:"lost,omitempty"`
}

// CellError is an exception or, where Glovebox stopped the cell, reads like one.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// Displayed is the stream of a cell's rich results. Each event's data is one whole [Display], in JSON.
const Displayed Stream = "display"

// Display is a value or a figure, in each form that it has. All of it is untrusted.
type Display struct {
	// Main marks the value of the cell's last expression.
	Main       bool           `json:"main"`
	Text       string         `json:"text,omitempty"`
	HTML       string         `json:"html,omitempty"`
	Markdown   string         `json:"markdown,omitempty"`
	LaTeX      string         `json:"latex,omitempty"`
	SVG        string         `json:"svg,omitempty"`
	JavaScript string         `json:"javascript,omitempty"`
	PNG        []byte         `json:"png,omitempty"`
	JPEG       []byte         `json:"jpeg,omitempty"`
	PDF        []byte         `json:"pdf,omitempty"`
	JSON       jsontext.Value `json:"json,omitzero"`
	Table      *Table         `json:"table,omitempty"`
}

// Table is the start of a data frame.
type Table struct {
	Columns []string `json:"columns"`
	// Index labels each row.
	Index []jsontext.Value `json:"index"`
	// Rows hold a JSON value for each column.
	Rows         [][]jsontext.Value `json:"rows"`
	TotalRows    int64              `json:"total_rows"`
	TotalColumns int64              `json:"total_columns"`
}
