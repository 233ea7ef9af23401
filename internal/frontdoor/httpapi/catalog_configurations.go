package httpapi

import (
	"net/http"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const configurationsPath = "/v1/configurations"

type configurationPath struct {
	ID string `path:"id"`
}

type configurationChange struct {
	ID      string `path:"id"`
	IfMatch string `header:"If-Match" maxLength:"4096" doc:"The ETag that the configuration must still have, or *. An update needs it."`
}

// etags also takes one without quotes, as the body shows it and a shell leaves it.
func (p configurationChange) etags() catalog.IfMatch {
	if p.IfMatch == "" {
		return nil
	}
	var etags catalog.IfMatch
	for etag := range strings.SplitSeq(p.IfMatch, ",") {
		etags = append(etags, strings.Trim(etag, "\" \t"))
	}
	return etags
}

type configurationReply struct {
	ETag string `header:"ETag"`
	Body catalog.Configuration
}

func replyWithConfiguration(configuration catalog.Configuration, err error) (*configurationReply, error) {
	return &configurationReply{ETag: `"` + configuration.ETag + `"`, Body: configuration}, err
}

func (a *api) addConfigurationRoutes() {
	const one = configurationsPath + "/{id}"

	handle(a, route{pattern: "GET " + configurationsPath, id: "listConfigurations", summary: "List the configurations", scope: auth.CatalogRead},
		func(c *call, p *Paging) (*reply[list[catalog.Configuration]], error) {
			return paginate(*p,
				func(page store.Page) ([]catalog.Configuration, error) {
					return a.Catalog.Configurations(c, c.caller, page)
				},
				func(configuration catalog.Configuration) string { return configuration.ID },
				func(configuration catalog.Configuration) catalog.Configuration { return configuration })
		})

	handleJSON(a, route{pattern: "POST " + configurationsPath, id: "createConfiguration", summary: "Create a configuration", scope: auth.CatalogWrite, status: http.StatusCreated},
		func(c *call, _ *nothing, spec catalog.ConfigurationSpec) (*configurationReply, error) {
			configuration, err := a.Catalog.CreateConfiguration(c, c.caller, c.operation.ID(), spec)
			if err == nil {
				c.writer.Header().Set("Location", configurationsPath+"/"+configuration.ID)
			}
			return replyWithConfiguration(configuration, err)
		})

	handle(a, route{pattern: "GET " + one, id: "getConfiguration", summary: "Read a configuration", scope: auth.CatalogRead},
		func(c *call, p *configurationPath) (*configurationReply, error) {
			return replyWithConfiguration(a.Catalog.Configuration(c, c.caller, p.ID))
		})

	handleJSON(a, route{pattern: "PUT " + one, id: "updateConfiguration", summary: "Replace a configuration, or shadow a built-in", scope: auth.CatalogWrite},
		func(c *call, p *configurationChange, spec catalog.ConfigurationSpec) (*configurationReply, error) {
			return replyWithConfiguration(a.Catalog.UpdateConfiguration(c, c.caller, p.ID, p.etags(), spec))
		})

	handle(a, route{pattern: "DELETE " + one, id: "deleteConfiguration", summary: "Delete a configuration", scope: auth.CatalogWrite},
		func(c *call, p *configurationChange) (*nothing, error) {
			return nil, a.Catalog.DeleteConfiguration(c, c.caller, p.ID, p.etags())
		})
}
