package kubernetes

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
)

func TestANewClaimWaitsUntilItsNamesakeIsGone(t *testing.T) {
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if asked = append(asked, r.Method); len(asked) <= 2 {
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"deletionTimestamp": "2030-01-02T03:04:05Z"}}`)
		} else if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	cluster, err := newAPI(&rest.Config{Host: server.URL}, "sandboxes")
	if err != nil {
		t.Fatal(err)
	}
	err = newMachine(&Driver{api: cluster}, driver.Order{VolumeID: "v"}, "").takeClaim(t.Context())
	server.Close()
	if err != nil || !slices.Equal(asked, []string{"GET", "GET", "GET", "POST"}) {
		t.Errorf("got %v, after %q", err, asked)
	}
}
