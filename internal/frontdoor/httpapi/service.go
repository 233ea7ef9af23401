package httpapi

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
)

// The only paths that need no credential.
const (
	livePath  = "/health/live"
	readyPath = "/health/ready"
)

const metricsPath = "/metrics"

type health struct {
	Status string `json:"status"`
}

// addServiceRoutes adds the routes that are about the service itself.
func (a *api) addServiceRoutes() {
	handle(a, route{pattern: "GET " + livePath, id: "checkLive", summary: "Check that the process answers"},
		func(*call, *nothing) (*reply[health], error) { return replyWith(health{"ok"}, nil) })
	handle(a, route{pattern: "GET " + readyPath, id: "checkReady", summary: "Check that this replica can serve"},
		func(c *call, _ *nothing) (*reply[health], error) { return replyWith(health{"ok"}, a.Ready(c)) })

	document := sync.OnceValues(func() ([]byte, error) {
		a.openResponses()
		return json.Marshal(a.huma.OpenAPI())
	})
	a.addDocument("/openapi.json", jsonType, func(*call) ([]byte, error) { return document() })
	a.addDocument(metricsPath, export.TextType, func(c *call) ([]byte, error) { return a.Metrics.Read(c, c.caller) })
}

// addDocument adds a route that has a format of its own, and so is not in the OpenAPI document.
func (a *api) addDocument(path, mediaType string, read func(*call) ([]byte, error)) {
	a.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		c := callOf(r.Context())
		text, err := read(c)
		if err != nil {
			c.fail(err)
			return
		}
		w.Header().Set("Content-Type", mediaType)
		_, _ = w.Write(text) // Only a client that has left fails to get it.
	})
}
