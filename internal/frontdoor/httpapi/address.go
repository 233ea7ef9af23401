package httpapi

import (
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

// The two ways in which a path names a sandbox.
const (
	sandboxPath      = "/v1/sandboxes/{sandbox_id}"
	conversationPath = "/v1/conversations/{conversation_id}"
)

// bothWays turns a route such as "GET /files" into that of a sandbox, and that of a conversation.
func bothWays(r route) []route {
	method, rest, _ := strings.Cut(r.pattern, " ")
	bySandbox, byConversation := r, r
	bySandbox.pattern = method + " " + sandboxPath + rest
	byConversation.pattern, byConversation.id = method+" "+conversationPath+rest, r.id+"InConversation"
	return []route{bySandbox, byConversation}
}

// address returns the sandbox that the request's path names. It is read here, so
// that one handler and its parameters serve both ways.
func (c *call) address() sandboxes.Address {
	return sandboxes.Address{SandboxID: c.request.PathValue("sandbox_id"), ConversationID: c.request.PathValue("conversation_id")}
}

// addressParameters describes what [call.address] reads from a path.
func addressParameters(path string) []*huma.Param {
	text := &huma.Schema{Type: huma.TypeString}
	return slices.DeleteFunc([]*huma.Param{
		{Name: "sandbox_id", In: "path", Required: true, Schema: text},
		{Name: "conversation_id", In: "path", Required: true, Schema: text, Description: "Chosen by the caller: up to 128 letters, digits or ._:@-"},
	}, func(p *huma.Param) bool { return !strings.Contains(path, "{"+p.Name+"}") })
}

// addressWith is address, for a request that may begin a conversation's sandbox.
func (c *call) addressWith(configurationID string) (sandboxes.Address, error) {
	address := c.address()
	if address.ConfigurationID = configurationID; configurationID != "" && address.ConversationID == "" {
		return address, fault.Field("configuration_id", "is only for conversations: this sandbox has its own; leave it out")
	}
	return address, nil
}
