package client

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Sandbox is a way to address a sandbox: by its id, or by its conversation. It
// holds no state, and is safe for concurrent use.
type Sandbox struct {
	client        *Client
	path          []string
	conversation  bool
	configuration string
}

// Sandbox addresses the sandbox with an id. It makes no request.
func (c *Client) Sandbox(id string) *Sandbox {
	return &Sandbox{client: c, path: []string{"sandboxes", id}}
}

// Conversation addresses whichever sandbox a conversation has. The server starts
// one on first use, and another when that has ended; [Result.Reset] then says what
// was lost. The caller chooses the id: up to 128 letters, digits or ._:@-
func (c *Client) Conversation(id string) *Sandbox {
	return &Sandbox{client: c, path: []string{"conversations", id}, conversation: true}
}

// WithConfiguration returns the same conversation, for its sandbox to be made from
// a configuration. The server refuses this for a sandbox that is addressed by id.
func (s *Sandbox) WithConfiguration(id string) *Sandbox {
	configured := *s
	configured.configuration = id
	return &configured
}

func (s *Sandbox) request(method string, rest ...string) request {
	return newRequest(method, slices.Concat(s.path, rest)...)
}

// SandboxSpec asks for a sandbox. The zero value asks for the configuration "default".
type SandboxSpec struct {
	ConfigurationID string `json:"configuration_id,omitzero"`
	// Labels are for [Client.Sandboxes] to select by.
	Labels map[string]string `json:"labels,omitempty"`
	// ConversationID makes it that conversation's, or finds the one that it has.
	ConversationID string `json:"conversation_id,omitzero"`
	// RunID and LeaseEpoch, in place of a conversation, make it end with a [Lease].
	RunID      string `json:"run_id,omitzero"`
	LeaseEpoch int64  `json:"lease_epoch,omitzero"`
}

// SandboxInfo describes a sandbox.
type SandboxInfo struct {
	record `json:"-"`

	ID string `json:"id"`
	// State is starting, running or ended.
	State string `json:"state"`
	// EndReason is such as destroyed, idle, expired, lease_released or lost.
	EndReason       string            `json:"end_reason"`
	Owner           string            `json:"owner"`
	Labels          map[string]string `json:"labels"`
	ConfigurationID string            `json:"configuration_id"`
	ConversationID  string            `json:"conversation_id"`
	RunID           string            `json:"run_id"`
	LeaseEpoch      int64             `json:"lease_epoch"`
	// Persistent reports whether the workspace outlives the sandbox.
	Persistent bool `json:"persistent"`

	CreatedAt    time.Time     `json:"created_at"`
	LastActiveAt time.Time     `json:"last_active_at"`
	IdleTimeout  time.Duration `json:"idle_timeout"`
	ExpiresAt    time.Time     `json:"expires_at"`
	EndedAt      time.Time     `json:"ended_at,omitzero"`
}

// CreateSandbox starts a sandbox. Give its ID to [Client.Sandbox].
func (c *Client) CreateSandbox(ctx context.Context, spec SandboxSpec) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, c, newRequest(http.MethodPost, "sandboxes").withJSON(spec))
}

// Sandboxes lists the live sandboxes that have all of the labels, oldest first.
// Like every list, it fetches a page at a time, and ends after an error.
func (c *Client) Sandboxes(ctx context.Context, labels map[string]string) iter.Seq2[*SandboxInfo, error] {
	r := newRequest(http.MethodGet, "sandboxes")
	for name, value := range labels {
		if r = r.with("label", name+"="+value); strings.Contains(name, "=") {
			r.err = fmt.Errorf("the label's name %.80q has an equals sign; give the value by itself", name)
		}
	}
	return list[SandboxInfo](ctx, c, r)
}

// itself returns a request about the sandbox, and not its conversation.
func (s *Sandbox) itself(method string) request {
	if s.conversation {
		return s.request(method, "sandbox")
	}
	return s.request(method)
}

// Get describes the sandbox, also for a time after it has ended.
func (s *Sandbox) Get(ctx context.Context) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, s.itself(http.MethodGet))
}

// Destroy ends the sandbox, and deletes its workspace. Doing so twice is no error.
func (s *Sandbox) Destroy(ctx context.Context) error {
	r := s.itself(http.MethodDelete)
	r.once = s.conversation
	return s.client.perform(ctx, r)
}

// DeleteConversation destroys a conversation's sandbox, workspace and claimed
// artifacts, and forgets it.
func (c *Client) DeleteConversation(ctx context.Context, id string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "conversations", id).onlyOnce())
}
