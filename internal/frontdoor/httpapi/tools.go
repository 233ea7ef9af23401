package httpapi

import (
	"maps"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxToolBody holds the longest text that a tool takes, however it is escaped.
const maxToolBody = 8 << 20

// toolParameters are the caller's own choices. The body is the model's alone.
type toolParameters struct {
	ConfigurationID string `query:"configuration_id" doc:"Only in a conversation: the configuration of its sandbox."`
	InlineBytes     int64  `query:"inline_bytes" minimum:"1024" doc:"It lowers how much of one text the result holds."`
	Bridge          bool   `query:"bridge" doc:"Lets a command call the other tools."`
}

type toolListParameters struct {
	ConfigurationID string `query:"configuration_id" maxLength:"128" doc:"The configuration to describe them for."`
}

type toolDescription struct {
	tools.Tool
	InputSchema  any `json:"input_schema" doc:"A JSON Schema, without references."`
	OutputSchema any `json:"output_schema"`
}

func (a *api) addToolRoutes() {
	schemas := map[reflect.Type]*huma.Schema{}
	for _, tool := range tools.All() {
		schemas[tool.Arguments], schemas[tool.Result] = a.standalone(a.schemaOf(tool.Arguments), true), a.standalone(a.schemaOf(tool.Result), false)
		a.addToolRoute(tool)
	}
	handle(a, route{pattern: "GET /v1/tools", id: "listTools", summary: "Describe the tools, for a model", scope: auth.CatalogRead},
		func(c *call, p *toolListParameters) (*reply[list[toolDescription]], error) {
			described, err := a.Tools.Describe(c, c.caller, p.ConfigurationID)
			var all list[toolDescription]
			for _, tool := range described {
				all.Items = append(all.Items, toolDescription{tool, schemas[tool.Arguments], schemas[tool.Result]})
			}
			return replyWith(all, err)
		})
}

// addToolRoute gives a tool routes of its own, so that the document has its scope and its schemas.
func (a *api) addToolRoute(tool tools.Tool) {
	words := []string{"call"}
	for word := range strings.FieldsFuncSeq(tool.Name, func(r rune) bool { return r == '.' || r == '_' }) {
		words = append(words, strings.ToUpper(word[:1]), word[1:])
	}
	for _, r := range bothWays(route{
		pattern: "POST /tools/" + tool.Name, id: strings.Join(words, ""), summary: "Tool: " + tool.Title, scope: tool.Scope, maxBody: maxToolBody,
		document: func(operation *huma.Operation) {
			operation.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{jsonType: {Schema: a.schemaOf(tool.Arguments)}}}
			operation.Responses["200"] = &huma.Response{Description: "The tool's result.", Content: map[string]*huma.MediaType{jsonType: {Schema: a.schemaOf(tool.Result)}}}
			if tool.Name == tools.RunCommand {
				a.documentPending(operation)
			}
		},
	}) {
		handle(a, r, func(c *call, p *toolParameters) (*huma.StreamResponse, error) {
			address, err := c.addressWith(p.ConfigurationID)
			if err != nil {
				return nil, err
			}
			request := c.toolRequest(address, p.InlineBytes)
			if p.Bridge {
				request.Bridge = &tools.Bridge{}
			}
			return streamed(c, func() error { return c.respondWith(a.Tools.Call(c, request, tool.Name, c.body)) })
		})
	}
}

// spellTool gives a request for a tool the name that its route has, and refuses a
// tool that there isn't in words that a model can use.
func spellTool(c *call) error {
	parts := strings.Split(c.request.URL.EscapedPath(), "/")
	if len(parts) != 6 || parts[4] != "tools" {
		return nil
	}
	tool, err := tools.Find(parts[5])
	if err == nil && tool.Name != parts[5] {
		c.request.URL, err = c.request.URL.Parse(tool.Name + "?" + c.request.URL.RawQuery)
	}
	return err
}

func (c *call) toolRequest(address sandboxes.Address, inlineBytes int64) tools.Request {
	return tools.Request{Caller: c.caller, Operation: c.operation, Address: address, InlineBytes: sandbox.Bytes(inlineBytes)}
}

func (a *api) documentPending(operation *huma.Operation) {
	operation.Responses["202"] = &huma.Response{Description: "The call waits for a person.", Content: a.jsonContent(tools.Pending{})}
}

// standalone returns a schema in the plain form that every model API takes: with
// no references or formats and, for input, no nulls. Output may gain fields.
func (a *api) standalone(schema *huma.Schema, input bool) *huma.Schema {
	if schema == nil {
		return nil
	}
	plain := *schema
	if schema.Ref != "" {
		plain = *a.huma.OpenAPI().Components.Schemas.SchemaFromRef(schema.Ref)
		plain.Description = schema.Description
	}
	plain.Format, plain.Items, plain.Properties = "", a.standalone(plain.Items, input), maps.Clone(plain.Properties)
	if plain.Nullable = plain.Nullable && !input && plain.Type != huma.TypeArray; !input {
		plain.AdditionalProperties = nil
	}
	// Some model APIs refuse an object without the keyword, which the library leaves out when it is empty.
	if input && plain.Type == huma.TypeObject && len(plain.Properties) == 0 {
		plain.Extensions = map[string]any{"properties": map[string]any{}}
	}
	for name, property := range plain.Properties {
		plain.Properties[name] = a.standalone(property, input)
	}
	return &plain
}
