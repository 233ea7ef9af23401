package httpapi

import (
	"fmt"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
)

// addCatalogRoutes adds the routes of classes, policies and configurations.
func (a *api) addCatalogRoutes() {
	a.huma.OpenAPI().Components.Schemas.RegisterTypeAlias(reflect.TypeFor[catalog.Size](), reflect.TypeFor[sizeSchema]())
	addRevisionRoutes(a, "Class", "Classes", a.Catalog.Classes())
	addRevisionRoutes(a, "Policy", "Policies", a.Catalog.Policies())
	a.addConfigurationRoutes()
	handle(a, route{
		pattern: "POST /v1/apply", id: "apply", summary: "Store all the classes, policies and configurations of a YAML file, or none",
		scope: auth.CatalogWrite, maxBody: catalog.MaxFileBytes,
		document: func(operation *huma.Operation) {
			operation.RequestBody = &huma.RequestBody{
				Required: true, Content: binaryContent("application/yaml"),
				Description: fmt.Sprintf("Up to %d documents in any order, and %s. Each is a ClassSpec, a PolicySpec or a ConfigurationSpec, "+
					"with a kind of Class, Policy or Configuration. The Content-Type is ignored.", catalog.MaxDocuments, catalog.MaxFileBytes),
			}
		},
	}, a.apply)
}

// sizeSchema stands for [catalog.Size] in the OpenAPI document.
type sizeSchema struct{}

// Schema implements [huma.SchemaProvider].
func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeInteger, Format: "int64", Description: "A number of bytes."},
		{Type: huma.TypeString, Description: "A size, like 512MiB or 4GiB."},
	}}
}

type applyParameters struct {
	File   string `query:"file" default:"body" doc:"The name with which the message of a mistake begins, before its line."`
	DryRun bool   `query:"dry_run" doc:"Say what would happen, and store nothing."`
}

type applyResult struct {
	Items []catalog.Applied `json:"items" nullable:"false" doc:"One for each document, in the file's order."`
}

func (a *api) apply(c *call, p *applyParameters) (*reply[applyResult], error) {
	items, err := a.Catalog.Apply(c, c.caller, catalog.File{Name: p.File, Text: c.body}, p.DryRun)
	return replyWith(applyResult{items}, err)
}
