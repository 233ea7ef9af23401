package httpapi

import (
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

type revisionPath struct {
	Name string `path:"name" doc:"A name, or name@revision."`
}

type revisionFilter struct {
	Paging
	Name string `query:"name" maxLength:"128" doc:"List only the revisions of this name."`
}

type publishReply[R any] struct {
	Status   int
	Location string `header:"Location"`
	Body     R
}

// addRevisionRoutes adds those of classes, or of policies.
func addRevisionRoutes[S any, R interface{ Reference() string }](a *api, singular, plural string, revisions catalog.Revisions[S, R]) {
	noun, path := strings.ToLower(singular), "/v1/"+strings.ToLower(plural)

	handle(a, route{pattern: "GET " + path, id: "list" + plural, summary: "List every revision of every " + noun, scope: auth.CatalogRead},
		func(c *call, p *revisionFilter) (*reply[list[R]], error) {
			fetch := func(page store.Page) ([]R, error) { return revisions.List(c, c.caller, p.Name, page) }
			return paginate(p.Paging, fetch, R.Reference, func(revision R) R { return revision })
		})

	handleJSON(a, route{
		pattern: "POST " + path, id: "publish" + singular, summary: "Publish the next revision of a " + noun,
		scope: auth.CatalogWrite, status: http.StatusCreated,
		document: func(operation *huma.Operation) {
			unchanged := *operation.Responses["201"]
			unchanged.Description = "The latest revision, which is the same already."
			operation.Responses["200"] = &unchanged
		},
	}, func(c *call, _ *nothing, spec S) (*publishReply[R], error) {
		revision, outcome, err := revisions.Publish(c, c.caller, spec)
		status := http.StatusCreated
		if outcome == catalog.Unchanged {
			status = http.StatusOK
		}
		return &publishReply[R]{Status: status, Location: path + "/" + revision.Reference(), Body: revision}, err
	})

	handle(a, route{pattern: "GET " + path + "/{name}", id: "get" + singular, summary: "Read a revision of a " + noun + ", or its latest", scope: auth.CatalogRead},
		func(c *call, p *revisionPath) (*reply[R], error) {
			return replyWith(revisions.Get(c, c.caller, p.Name))
		})

	handle(a, route{pattern: "DELETE " + path + "/{name}", id: "delete" + singular, summary: "Delete a revision of a " + noun + ", or all of them", scope: auth.CatalogWrite},
		func(c *call, p *revisionPath) (*nothing, error) { return nil, revisions.Delete(c, c.caller, p.Name) })
}
