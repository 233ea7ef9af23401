package approvals

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const requestedEvent = "approval.requested"

// message is a webhook's body. It leaves out the call's arguments: a model wrote
// them, they may hold a tenant's data, and a part of a command would mislead.
func message(record store.Approval) ([]byte, error) {
	orNull := func(id string) *string {
		if id == "" {
			return nil
		}
		return &id
	}
	return json.Marshal(map[string]any{
		"type": requestedEvent, "timestamp": record.CreatedAt, "text": chatLine(record),
		"data": map[string]any{
			"id": record.ID, "tenant": record.Tenant, "owner": record.Owner, "tool": record.Tool,
			"reasons": record.Reasons, "destinations": record.Destinations, "expires_at": record.ExpiresAt,
			"sandbox_id": orNull(record.SandboxID), "conversation_id": orNull(record.ConversationID), "run_id": orNull(record.RunID),
		},
	}, json.Deterministic(true))
}

// chatLine is what a chat's incoming webhook shows.
func chatLine(record store.Approval) string {
	const mostShown = 5
	var shown []string
	for i, destination := range record.Destinations {
		if i == mostShown {
			shown = append(shown, fmt.Sprintf("and %d more", len(record.Destinations)-i))
			break
		}
		shown = append(shown, inert(destination))
	}
	line := fmt.Sprintf("A call of %s by %s in %s waits for approval", inert(record.Tool), inert(record.Owner), inert(record.Tenant))
	if len(shown) > 0 {
		line += " to reach " + strings.Join(shown, ", ")
	}
	return line + ". See it with `glovebox approval get " + record.ID + "`."
}

var notInert = regexp.MustCompile(`[^A-Za-z0-9._:*()-]`)

// inert makes a name a span of code, with nothing in it that could end the span,
// mention anyone or make a link of its own choosing. Chats agree on no way to escape.
func inert(name string) string {
	return "`" + notInert.ReplaceAllString(strings.ReplaceAll(cmp.Or(name, "?"), "@", "(at)"), "?") + "`"
}
