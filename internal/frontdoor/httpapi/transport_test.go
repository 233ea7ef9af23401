//go:build linux

package httpapi_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

type hungUp struct{ http.ResponseWriter }

func (hungUp) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestAClientThatLeavesIsNoFault(t *testing.T) {
	db := stores.SQLite(t)
	service, err := catalog.Open(t.Context(), db, config.Default(), catalogRig{})
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	api := httpapi.New(httpapi.Services{Authenticator: catalogRig{}, Store: db, Catalog: service, Log: telemetry.NewLogger(&log, telemetry.Settings{})})
	publish := func(w http.ResponseWriter) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/policies", strings.NewReader(`{"name": "a"}`))
		request.Header.Set("Idempotency-Key", "once")
		api.ServeHTTP(w, request)
	}
	publish(hungUp{httptest.NewRecorder()})
	repeat := httptest.NewRecorder()
	publish(repeat)
	if repeat.Code != http.StatusCreated || repeat.Header().Get("Idempotent-Replayed") != "true" {
		t.Errorf("the repeat got %d %v", repeat.Code, repeat.Header())
	}

	// A caller in this process leaves by its own deadline.
	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	api.ServeHTTP(hungUp{httptest.NewRecorder()}, httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/policies/a", nil))
	if log.Len() > 0 {
		t.Errorf("the log has %s", &log)
	}
}
