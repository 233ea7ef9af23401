package kubernetes

import (
	"context"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

func TestAStalledAPIServerDoesNotHoldAnExec(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stalled := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer stalled.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: stalled.Certificate().Raw})
	cluster, err := newAPI(&rest.Config{Host: stalled.URL, CAData: authority}, "sandboxes")
	if err != nil {
		t.Fatal(err)
	}
	if err := cluster.exec(ctx, "pod", []string{"true"}, remotecommand.StreamOptions{Stdout: io.Discard}); err == nil || ctx.Err() == nil {
		t.Errorf("got %v, and the server was asked: %t", err, ctx.Err() != nil)
	}
}
