package httpapi

import (
	"cmp"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

type auditEvent struct {
	ID        string         `json:"id" doc:"Give it as after, to get only what has come since."`
	At        time.Time      `json:"at"`
	Type      string         `json:"type"`
	SandboxID *string        `json:"sandbox_id"`
	Owner     string         `json:"owner"`
	Actor     *string        `json:"actor" doc:"Who was authenticated. Null for what Glovebox did by itself."`
	Details   map[string]any `json:"details"`
}

type auditQuery struct {
	Paging
	Type  string `query:"type" maxLength:"64" doc:"Only events of this type, such as egress."`
	Order string `query:"order" enum:"oldest,newest" default:"oldest"`
	After string `query:"after" maxLength:"64" doc:"The id of an event, past which to begin."`
}

func (a *api) addAuditRoutes() {
	for _, r := range bothWays(route{pattern: "GET /events", id: "listSandboxEvents", summary: "Read a sandbox's audit trail", scope: auth.SandboxRead}) {
		handle(a, r, a.listEvents)
	}
	handle(a, route{pattern: "GET /v1/events", id: "listEvents", summary: "Read the owner's audit trail or, with the scope admin, the tenant's", scope: auth.SandboxRead}, a.listEvents)
}

func (a *api) listEvents(c *call, query *auditQuery) (*reply[list[auditEvent]], error) {
	if err := fault.CheckText("type", query.Type, len(query.Type)); err != nil {
		return nil, err
	}
	id := func(event store.Event) string { return strconv.FormatInt(event.ID, 10) }
	return paginate(query.Paging, func(page store.Page) ([]store.Event, error) {
		after, err := strconv.ParseUint(cmp.Or(page.After, query.After, "0"), 10, 63)
		if err != nil && page.After != "" {
			return nil, errBadCursor()
		} else if err != nil {
			return nil, fault.Field("after", "is %q; give the id of an event", query.After)
		}
		return a.Sandboxes.Events(c, c.caller, c.address(), sandboxes.EventQuery{Type: query.Type, After: int64(after), NewestFirst: query.Order == "newest", Limit: page.Limit})
	}, id, func(event store.Event) auditEvent {
		return auditEvent{
			ID: id(event), At: event.At, Type: event.Type, SandboxID: jsonform.NullIfEmpty(event.SandboxID),
			Owner: event.Owner, Actor: jsonform.NullIfEmpty(event.Actor), Details: event.Details,
		}
	})
}
