package httpapi

import (
	"encoding/json"
	"net/http"
	"sync"
)

// The only paths that need no credential.
const (
	livePath  = "/health/live"
	readyPath = "/health/ready"
)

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
	a.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		text, err := document()
		if err != nil {
			callOf(r.Context()).fail(err)
			return
		}
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(text) // Only a client that has left fails to get it.
	})
}
