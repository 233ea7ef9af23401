// Package tools is what a model can do: six tools, and six more where the policy allows
// background processes, behind one pipeline that serves HTTP, MCP and the bridge. Start at [New].
//
// Each call is authorized, validated, held to its sandbox's policy, approved if
// that asks for a person, executed, cut to the inline limit, and recorded. A
// tool holds no credential, and no way to get one.
package tools

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Config is what the pipeline is made of.
type Config struct {
	Store     *store.Store
	Trail     *audit.Trail
	Catalog   *catalog.Catalog
	Sandboxes *sandboxes.Service
	Artifacts *artifacts.Service
	Approvals *approvals.Service
	Log       *slog.Logger
}

// Pipeline is safe for concurrent use. It keeps nothing that another replica needs.
type Pipeline struct{ config Config }

// New returns the pipeline.
func New(config Config) *Pipeline { return &Pipeline{config: config} }

// Request is all that the caller, and not its model, says about a call.
type Request struct {
	Caller    auth.Principal
	Operation *idempotency.Operation
	Address   sandboxes.Address
	// InlineBytes, if set, lowers the policy's inline limit.
	InlineBytes sandbox.Bytes
	// Bridge, if set, lets a command call tools.
	Bridge *Bridge
}

// call is a request on its way through the pipeline.
type call struct {
	Request
	*Pipeline
	// box is known from the policy step on. In a conversation that has no live
	// sandbox, it is only a snapshot.
	box sandboxes.Sandbox
	// scripted says that the arguments come from inside a sandbox.
	scripted bool
}

// An action is a tool's arguments, and what they do.
type action interface {
	// validate touches nothing.
	validate(c *call) error
	// execute returns a result within [call.inline].
	execute(ctx context.Context, c *call) (any, error)
}

// A governed action is one that a policy may refuse, or leave to a person.
type governed interface {
	permit(ctx context.Context, c *call) error
}

// Call takes a tool's call through the pipeline, and returns its result, for JSON.
// A call that waits for a person is a [*Pending].
func (p *Pipeline) Call(ctx context.Context, request Request, name string, arguments []byte) (any, error) {
	return (&call{Request: request, Pipeline: p}).run(ctx, name, arguments)
}

func (c *call) run(ctx context.Context, name string, arguments []byte) (any, error) {
	tool, err := Find(name)
	if err != nil {
		return nil, err
	}
	result, err := c.perform(ctx, tool, arguments)
	// A command leaves events of its own, and a call that was never admitted did nothing.
	if tool.Name != RunCommand && c.box.Snapshot.ConfigurationID != "" {
		if c.box.ID == "" {
			c.box, _ = c.config.Sandboxes.Locate(ctx, c.Caller, c.Address) // The call may have started one.
		}
		c.record(tool.Name, err, map[string]any{})
	}
	return result, err
}

func (c *call) perform(ctx context.Context, tool Tool, arguments []byte) (any, error) {
	if err := c.Caller.Require(tool.Scope); err != nil {
		return nil, err
	}
	action, err := tool.read(c, arguments)
	if err != nil {
		return nil, err
	}
	if err := c.admit(ctx, action); err != nil {
		return nil, err
	}
	return action.execute(ctx, c)
}

// admit takes an action through validation, policy and approval.
func (c *call) admit(ctx context.Context, action action) (err error) {
	if err := cmp.Or(action.validate(c), checkInlineBytes(c.InlineBytes)); err != nil {
		return err
	}
	if action, ok := action.(governed); ok {
		return action.permit(ctx, c)
	}
	// For the other tools, the policy has only caps, which the services apply.
	c.box, err = c.config.Sandboxes.Locate(ctx, c.Caller, c.Address)
	return err
}

func checkInlineBytes(limit sandbox.Bytes) error {
	if err := config.CheckInlineBytes("inline_bytes", min(limit, sandbox.MaxOutputBytes)); err != nil && limit != 0 {
		return fault.Invalid.Errorf("%v", err).With("field", "inline_bytes")
	}
	return nil
}

// inline returns the most of one text that the call's result may hold.
func (c *call) inline() int {
	limit := c.box.Snapshot.Policy.Output.InlineBytes
	return int(min(limit, cmp.Or(c.InlineBytes, limit)))
}

func (c *call) record(tool string, err error, details map[string]any) {
	if details["tool"], details["bridge"] = tool, c.scripted; err != nil {
		details["error"] = fault.Public(err).Code
	}
	c.config.Trail.Record(c.event("tool.called", details))
}

func (c *call) event(eventType string, details map[string]any) store.Event {
	if c.box.ID == "" {
		details["conversation_id"] = c.Address.ConversationID
	}
	event := c.Caller.Event(eventType, details)
	event.Owner, event.SandboxID = cmp.Or(c.box.Owner, event.Owner), c.box.ID
	return event
}

// invalid returns the refusal of an argument. Its message is the field's name, a space, and the rest.
func invalid(field, format string, args ...any) error {
	refusal := fault.Field(field, format, args...)
	refusal.Code = fault.ToolInvalid
	return refusal
}
