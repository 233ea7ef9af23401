//go:build linux

package gates

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

// TestArtifactChecksum is gate 11: a file larger than the stream buffer comes back
// through the API with its SHA-256; an injected mismatch stores nothing.
func TestArtifactChecksum(t *testing.T) {
	t.Parallel()
	s3.Each(t, func(t *testing.T, place s3.Place) {
		install, canary := product.Install(t), newCanary()
		control := install.NewServer(t)
		var corrupting atomic.Bool
		node := behindCorruptingRelay(t, install.StartService(t, product.ServiceOptions{ControlURL: control.URL}), canary, &corrupting)
		control.Settings = cluster.SmallSandboxes + product.NodesYAML(node) + "artifacts: {" + place.Setting + "}\n"
		control.Start(t)
		box := control.Create(t, "{}")
		wantStored := func(want int) {
			t.Helper()
			objects, unfinished := place.List(t)
			if listed := control.Expect(t, http.StatusOK, "GET /v1/artifacts", nil).Each("artifact_id"); len(objects) != want || len(listed) != want || len(unfinished) > 0 {
				t.Fatalf("the store holds %q and %q unfinished, and the API lists %q; want %d artifacts", objects, unfinished, listed, want)
			}
		}

		// The second is over two of the largest buffer on the way, which is a part of an upload to S3.
		for stored, size := range []int{1000, 11 << 20} {
			script := fmt.Sprintf("{ printf %s; head -c %d /dev/urandom; } > file; sha256sum file", canary, size-len(canary))
			digest, _, _ := strings.Cut(control.Shell(t, box, script).Get("stdout"), " ")

			corrupting.Store(true)
			refusal := control.Do(t, "POST "+box+"/exports", `{"path": "file"}`)
			refusal.Body.Has(t, "error.code", "ArtifactIntegrityError")
			wantStored(stored)

			corrupting.Store(false)
			exported := control.Expect(t, http.StatusCreated, "POST "+box+"/exports", `{"path": "file"}`)
			exported.Has(t, "sha256", digest, "size_bytes", fmt.Sprint(size))
			wantStored(stored + 1)
			content := control.Do(t, "GET /v1/artifacts/"+exported.Get("artifact_id")+"/content", nil)
			if got := fmt.Sprintf("%x", sha256.Sum256([]byte(content.Body))); got != digest || content.Header.Get("ETag") != `"`+digest+`"` {
				t.Errorf("%d bytes came back with the digest %s and the ETag %s; the sandbox says %s", len(content.Body), got, content.Header.Get("ETag"), digest)
			}
		}
	})
}

// behindCorruptingRelay returns a node as it is reached through a relay, which
// while corrupting is set changes the case of a canary in each file that is read.
func behindCorruptingRelay(t *testing.T, node *product.Service, canary string, corrupting *atomic.Bool) *product.Service {
	target, err := url.Parse(node.Remote.URL)
	must(t, err)
	transport := &http.Transport{TLSClientConfig: node.Authority.Client(), ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	relay := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(response *http.Response) error {
			if !corrupting.Load() || !strings.HasSuffix(response.Request.URL.Path, "/Read") {
				return nil
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			response.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(canary), []byte("C"+canary[1:]), 1)))
			return err
		},
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	relay.TLS, relay.EnableHTTP2 = node.Authority.Issue(t).Server(t), true
	relay.StartTLS()
	t.Cleanup(relay.Close)
	relayed := &product.Service{Remote: node.Remote}
	relayed.Remote.URL = relay.URL
	return relayed
}
