package httpapi

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type sandboxRequest struct {
	ConfigurationID string            `json:"configuration_id,omitempty" doc:"By default the conversation's, or else default."`
	Labels          map[string]string `json:"labels,omitempty" doc:"Up to 32, to list sandboxes by."`
	ConversationID  string            `json:"conversation_id,omitempty"`
	RunID           string            `json:"run_id,omitempty" doc:"A run whose lease the caller holds, at lease_epoch."`
	LeaseEpoch      int64             `json:"lease_epoch,omitempty"`
}

func (sandboxRequest) Advise(field string) string {
	if slices.Contains([]string{
		"class", "policy", "image", "mechanism", "runtime", "runtime_class", "limits", "cpu", "memory", "gpus", "node_pool",
		"workspace", "network", "egress", "idle_timeout", "maximum_lifetime", "resolved_configuration",
	}, field) {
		return "is not a caller's to choose; have an administrator put it in a configuration, and give that as configuration_id"
	}
	return ""
}

type sandboxRecord struct {
	ID             string            `json:"id"`
	State          store.State       `json:"state" doc:"starting, running or ended."`
	EndReason      *string           `json:"end_reason" doc:"destroyed, idle, expired, lease_released, lease_lapsed, fenced, lost, shutdown, escape_suspected or failed."`
	Owner          string            `json:"owner"`
	Labels         map[string]string `json:"labels"`
	ConversationID *string           `json:"conversation_id"`
	RunID          string            `json:"run_id"`
	LeaseEpoch     int64             `json:"lease_epoch"`
	Persistent     bool              `json:"persistent" doc:"Whether the workspace outlives this sandbox. That takes a conversation, and a class that says so."`

	CreatedAt    time.Time        `json:"created_at"`
	LastActiveAt time.Time        `json:"last_active_at" doc:"It may lag by a few seconds."`
	IdleTimeout  sandbox.Duration `json:"idle_timeout" doc:"Like expires_at, it follows edits of the configuration."`
	ExpiresAt    time.Time        `json:"expires_at"`
	EndedAt      *time.Time       `json:"ended_at"`

	ConfigurationID string           `json:"configuration_id"`
	Resolved        catalog.Resolved `json:"resolved_configuration"`
}

func presentSandbox(s sandboxes.Sandbox) sandboxRecord {
	return sandboxRecord{
		ID: s.ID, State: s.State, EndReason: jsonform.NullIfEmpty(s.EndReason), Owner: s.Owner, Labels: s.Labels,
		ConversationID: jsonform.NullIfEmpty(s.ConversationID), RunID: s.RunID, LeaseEpoch: s.LeaseEpoch, Persistent: s.VolumeID != "",
		CreatedAt: s.CreatedAt, LastActiveAt: s.ActiveAt, IdleTimeout: sandbox.Duration(s.IdleTimeout),
		ExpiresAt: s.ExpiresAt().Truncate(time.Microsecond), EndedAt: timeOrNull(s.EndedAt),
		ConfigurationID: s.ConfigurationID, Resolved: s.Snapshot,
	}
}

func timeOrNull(at time.Time) *time.Time {
	if at.IsZero() {
		return nil
	}
	return &at
}

func (a *api) addSandboxRoutes() {
	handleJSON(a, route{
		pattern: "POST /v1/sandboxes", id: "createSandbox", summary: "Start a sandbox", scope: auth.SandboxManage, status: http.StatusCreated,
		document: func(operation *huma.Operation) {
			operation.Responses["200"] = &huma.Response{Description: "The conversation has this sandbox already.", Content: a.jsonContent(sandboxRecord{})}
		},
	}, a.createSandbox)
	handle(a, route{pattern: "GET /v1/sandboxes", id: "listSandboxes", summary: "List the live sandboxes, oldest first", scope: auth.SandboxRead}, a.listSandboxes)

	for id, path := range map[string]string{"Sandbox": sandboxPath, "SandboxOfConversation": conversationPath + "/sandbox"} {
		handle(a, route{pattern: "GET " + path, id: "get" + id, summary: "Read a sandbox, which may have ended", scope: auth.SandboxRead},
			func(c *call, _ *nothing) (*reply[sandboxRecord], error) {
				found, err := a.Sandboxes.Get(c, c.caller, c.address())
				return replyWith(presentSandbox(found), err)
			})
		handle(a, route{pattern: "DELETE " + path, id: "delete" + id, summary: "Destroy a sandbox, and its workspace", scope: auth.SandboxManage},
			func(c *call, _ *nothing) (*nothing, error) { return nil, a.Sandboxes.Destroy(c, c.caller, c.address()) })
	}
	handle(a, route{pattern: "DELETE " + conversationPath, id: "deleteConversation", summary: "Destroy a conversation's sandbox, workspace and claimed artifacts, and forget it", scope: auth.SandboxManage},
		func(c *call, _ *nothing) (*nothing, error) {
			return nil, a.Sandboxes.DeleteConversation(c, c.caller, c.address().ConversationID)
		})
}

type createdSandbox struct {
	Status   int
	Location string `header:"Location"`
	Body     sandboxRecord
}

func (a *api) createSandbox(c *call, _ *nothing, body sandboxRequest) (*createdSandbox, error) {
	box, created, err := a.Sandboxes.Create(c, c.caller, c.operation, sandboxes.Request{
		ConfigurationID: body.ConfigurationID, Labels: body.Labels, ConversationID: body.ConversationID, RunID: body.RunID, LeaseEpoch: body.LeaseEpoch,
	})
	output := &createdSandbox{Status: http.StatusOK, Location: "/v1/sandboxes/" + box.ID, Body: presentSandbox(box)}
	if created {
		output.Status = http.StatusCreated
	}
	return output, err
}

type sandboxQuery struct {
	Paging
	Labels []string `query:"label,explode" doc:"NAME=VALUE. A sandbox must have every one that is given."`
}

func (a *api) listSandboxes(c *call, query *sandboxQuery) (*reply[list[sandboxRecord]], error) {
	labels := map[string]string{}
	for _, pair := range query.Labels {
		name, value, ok := strings.Cut(pair, "=")
		if _, repeated := labels[name]; !ok || repeated {
			return nil, fault.Field("label", "is %.140q; write label=NAME=VALUE, once for each name", pair)
		}
		labels[name] = value
	}
	return paginate(query.Paging,
		func(page store.Page) ([]sandboxes.Sandbox, error) { return a.Sandboxes.List(c, c.caller, labels, page) },
		func(s sandboxes.Sandbox) string { return s.ID }, presentSandbox)
}
