package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"strconv"
)

// Tool describes something that a model can call, in the terms that model APIs take.
type Tool struct {
	record `json:"-"`

	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description"`
	// Scope is what a credential needs to call it.
	Scope string `json:"scope"`
	// InputSchema and OutputSchema are JSON Schemas, without references.
	InputSchema  json.RawMessage `json:"input_schema"`
	OutputSchema json.RawMessage `json:"output_schema"`

	ReadOnly    bool `json:"read_only"`
	Idempotent  bool `json:"idempotent"`
	Destructive bool `json:"destructive"`
	// Parallel says that calls gain from being made at once.
	Parallel bool `json:"parallel"`
	// OpenWorld says that it may reach the network.
	OpenWorld bool `json:"open_world"`
	// Risk is low or high.
	Risk string `json:"risk"`
}

// Tools returns the tools, described for a configuration. Empty means "default".
func (c *Client) Tools(ctx context.Context, configurationID string) ([]Tool, error) {
	return collect(list[Tool](ctx, c, newRequest(http.MethodGet, "tools").with("configuration_id", configurationID)))
}

func collect[T any](items iter.Seq2[*T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, *item)
	}
	return all, nil
}

// ToolCall is a model's call, with its caller's own choices.
type ToolCall struct {
	Name string
	// Arguments is the model's JSON, unchecked: the server's refusal teaches it the right form.
	Arguments json.RawMessage

	// InlineBytes lowers how much of one text the result may hold. It is at least 1024.
	InlineBytes int64
	// Bridge lets a command call the other tools.
	Bridge bool
	// IdempotencyKey, if set, makes the call safe to repeat, and has it retried.
	// A command then runs on when the context ends.
	IdempotencyKey string
}

// CallTool calls a tool, and returns its result as JSON for the model. So is the
// message of an [Error] meant for the model. A call that waits for a person is an
// [ApprovalPendingError]. Ending ctx kills a command.
func (s *Sandbox) CallTool(ctx context.Context, call ToolCall) (json.RawMessage, error) {
	r := s.request(http.MethodPost, "tools", call.Name).with("configuration_id", s.configuration).withInlineBytes(call.InlineBytes)
	r.header.Set("Content-Type", "application/json")
	if r.body = call.Arguments; call.Bridge {
		r = r.with("bridge", "true")
	}
	if r.header.Set("Idempotency-Key", call.IdempotencyKey); call.IdempotencyKey == "" {
		// Only without a key does hanging up kill.
		r = r.withoutKey().onlyOnce()
	}
	result, err := fetch[struct {
		record `json:"-"`
		Trust  string `json:"trust"`
	}](ctx, s.client, r)
	if err != nil {
		return nil, err
	}
	return result.JSON(), nil
}

func (r request) withInlineBytes(count int64) request {
	if count == 0 {
		return r
	}
	return r.with("inline_bytes", strconv.FormatInt(count, 10))
}
