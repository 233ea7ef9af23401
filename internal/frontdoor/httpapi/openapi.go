package httpapi

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/egress"
)

const (
	bearerScheme = "bearer"
	jsonType     = "application/json"
)

func newDocument() *huma.OpenAPI {
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "Glovebox", Version: "1",
			Description: "Sandboxes for untrusted code. A client must tolerate fields, states, events and error codes that it doesn't know.",
		},
		Components: &huma.Components{
			Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
			SecuritySchemes: map[string]*huma.SecurityScheme{
				bearerScheme: {Type: "http", Scheme: "bearer", Description: "An API key, or a token of the OIDC issuer. Each operation names its scope."},
			},
		},
	}
}

// schemaName leaves the name Policy to the catalog's.
func schemaName(t reflect.Type, hint string) string {
	if t == reflect.TypeFor[egress.Policy]() {
		return "EgressPolicy"
	}
	return huma.DefaultSchemaNamer(t, hint)
}

// describe completes the entry of a route that has been registered.
func (a *api) describe(r route, method, path string) {
	item := a.huma.OpenAPI().Paths[path]
	operation := map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPost: item.Post, http.MethodPut: item.Put, http.MethodDelete: item.Delete,
	}[method]
	subject, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, "/v1"), "/"), "/")
	operation.Tags = []string{subject}
	if r.scope != "" {
		operation.Security = []map[string][]string{{bearerScheme: {string(r.scope)}}}
	}
	operation.Parameters = append(addressParameters(path), operation.Parameters...)
	if method == http.MethodPost {
		operation.Parameters = append(operation.Parameters, &huma.Param{
			Name: idempotencyHeader, In: "header", Schema: &huma.Schema{Type: huma.TypeString, MaxLength: new(255)},
			Description: "Repeats of the request under this key, within 24 hours, take effect once.",
		})
	}
	operation.Responses["default"] = &huma.Response{Description: "An error.", Content: a.jsonContent(errorReply{})}
	if r.document != nil {
		r.document(operation)
	}
}

func (a *api) schemaOf(body reflect.Type) *huma.Schema {
	return a.huma.OpenAPI().Components.Schemas.Schema(body, true, "")
}

func (a *api) jsonContent(example any) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: a.schemaOf(reflect.TypeOf(example))}}
}

// answers documents the 200 of a handler that writes its own response.
func answers(description string, content map[string]*huma.MediaType) func(*huma.Operation) {
	return func(operation *huma.Operation) {
		operation.Responses["200"] = &huma.Response{Description: description, Content: content}
	}
}

func eventsContent() *huma.MediaType {
	return &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString}}
}

// binaryContent describes a body that is bytes, of a media type.
func binaryContent(mediaType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

// openResponses lets every object that is only ever sent gain fields, so that a
// client that validates against this document survives an upgrade.
func (a *api) openResponses() {
	registry := a.huma.OpenAPI().Components.Schemas
	closed := map[*huma.Schema]bool{}
	var visit func(*huma.Schema)
	visit = func(schema *huma.Schema) {
		if schema != nil && schema.Ref != "" {
			schema = registry.SchemaFromRef(schema.Ref)
		}
		if schema == nil || closed[schema] {
			return
		}
		closed[schema] = true
		visit(schema.Items)
		for _, property := range schema.Properties {
			visit(property)
		}
	}
	for _, item := range a.huma.OpenAPI().Paths {
		for _, operation := range []*huma.Operation{item.Post, item.Put} {
			if operation != nil && operation.RequestBody != nil && operation.RequestBody.Content[jsonType] != nil {
				visit(operation.RequestBody.Content[jsonType].Schema)
			}
		}
	}
	for _, schema := range registry.Map() {
		if !closed[schema] {
			schema.AdditionalProperties = nil
		}
	}
}
