// Package httpapi is the front door under /v1. It turns HTTP into calls on
// control's services, and holds no rule of its own. Start at [New].
package httpapi

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/leases"
	"github.com/glovebox-sh/glovebox/internal/control/library"
	"github.com/glovebox-sh/glovebox/internal/control/metrics"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
)

// Services is control, as this front door uses it.
type Services struct {
	Authenticator auth.Authenticator
	Sandboxes     *sandboxes.Service
	Leases        *leases.Service
	Artifacts     *artifacts.Service
	Approvals     *approvals.Service
	Tools         *tools.Pipeline
	Keys          *auth.Keys
	Images        *library.Library
	Catalog       *catalog.Catalog
	Metrics       *metrics.Service
	// Registry, which may be nil, takes the metrics of requests.
	Registry prometheus.Registerer
	// Store holds the operations of requests with an Idempotency-Key.
	Store *store.Store
	// Ready says why this replica should get no requests, if it shouldn't.
	Ready func(context.Context) error
	Log   *slog.Logger
}

// What a tenant may have under way on one replica.
const (
	requestsPerTenant  = 10_000
	bodyBytesPerTenant = 256 << 20
)

type api struct {
	Services
	mux  *http.ServeMux
	huma huma.API

	requests, bodies *budget.Budget
	metrics          requestMetrics
}

// New returns the handler of every route. It keeps only the pointers in services.
func New(services Services) http.Handler {
	useOurErrors()
	a := &api{
		Services: services, mux: http.NewServeMux(), metrics: newRequestMetrics(services.Registry),
		requests: budget.New(requestsPerTenant), bodies: budget.New(bodyBytesPerTenant),
	}
	a.huma = humago.New(a.mux, huma.Config{
		OpenAPI:                      newDocument(),
		Formats:                      map[string]huma.Format{jsonType: {Marshal: writeReply}},
		DefaultFormat:                jsonType,
		RejectUnknownQueryParameters: true,
	})
	a.addServiceRoutes()
	a.addSandboxRoutes()
	a.addUsageRoutes()
	a.addCommandRoutes()
	a.addProcessRoutes()
	a.addCellRoutes()
	a.addContextRoutes()
	a.addToolRoutes()
	a.addFileRoutes()
	a.addArtifactRoutes()
	a.addApprovalRoutes()
	a.addAuditRoutes()
	a.addLeaseRoutes()
	a.addCatalogRoutes()
	a.addKeyRoutes()
	a.addImageRoutes()
	return a
}
