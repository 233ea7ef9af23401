//go:build linux

package artifacts

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/artifact/artifacttest"
	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

// overOnePart is enough for an upload to S3 to have begun.
const overOnePart = 6 << 20

// shelf is a server, and the place where it keeps artifacts.
type shelf struct {
	*product.Server
	s3.Place
}

// TestMishaps runs its cases on one server for each store, and each leaves that empty.
func TestMishaps(t *testing.T) {
	t.Parallel()
	s3.Each(t, func(t *testing.T, place s3.Place) {
		// The quota fits what one case stores, so the next sees any charge that is left.
		settings := cluster.SmallSandboxes + "quota: {artifact_bytes_per_tenant: 28MiB}\nartifacts: {" + place.Setting + "}\n"
		s := shelf{product.Install(t).Serve(t, settings), place}
		t.Run("a caller hangs up", s.aCallerHangsUp)
		t.Run("the server is killed", s.theServerIsKilled)
		t.Run("the store is unreachable", s.theStoreIsUnreachable)
		t.Run("no charge is left", func(t *testing.T) {
			s.Expect(t, http.StatusCreated, "POST /v1/artifacts", bytes.NewReader(make([]byte, 28<<20)))
		})
	})
}

// beginUpload returns once the store has the beginning of an upload, whose end never comes.
func (s shelf) beginUpload(t *testing.T) (hangUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	rest, sender := io.Pipe()
	var sending sync.WaitGroup
	sending.Go(func() {
		if reply, _ := s.Try(ctx, "POST /v1/artifacts", io.MultiReader(bytes.NewReader(artifacttest.Content(overOnePart)), rest)); reply.Status == http.StatusCreated {
			t.Errorf("half of an upload was acknowledged: %s", reply.Body)
		}
	})
	hangUp = func() { cancel(); sender.CloseWithError(context.Canceled); sending.Wait() }
	t.Cleanup(hangUp)
	if !product.Eventually(func() bool { _, unfinished := s.List(t); return len(unfinished) == 1 }) {
		t.Fatal("the upload never reached the store")
	}
	return hangUp
}

// awaitOnly waits until the API and the store have these artifacts, and nothing else.
func (s shelf) awaitOnly(t *testing.T, ids ...string) {
	t.Helper()
	slices.Sort(ids)
	if listed := s.Expect(t, http.StatusOK, "GET /v1/artifacts", nil).Each("artifact_id"); !slices.Equal(listed, ids) {
		t.Fatalf("the API lists %q, want %q", listed, ids)
	}
	var objects, unfinished []string
	settled := func() bool {
		objects, unfinished = s.List(t)
		return len(objects) == len(ids) && len(unfinished) == 0 &&
			!slices.ContainsFunc(objects, func(key string) bool { return !slices.Contains(ids, path.Base(key)) })
	}
	// A killed server's hold on an artifact takes most of one wait to lapse.
	for range 2 {
		if product.Eventually(settled) {
			return
		}
	}
	t.Fatalf("the store holds %q and %q unfinished; want only %q", objects, unfinished, ids)
}

func (s shelf) wantBytes(t *testing.T, path string, want []byte) {
	t.Helper()
	if got := s.Expect(t, http.StatusOK, "GET "+path, nil); string(got) != string(want) {
		t.Errorf("%s has %d bytes, which are not the %d that were sent", path, len(got), len(want))
	}
}

func (s shelf) aCallerHangsUp(t *testing.T) {
	s.beginUpload(t)()
	s.awaitOnly(t)
}

func (s shelf) theServerIsKilled(t *testing.T) {
	box, large, small := s.Create(t, "{}"), artifacttest.Content(overOnePart), artifacttest.Content(100)
	s.Expect(t, http.StatusOK, "PUT "+box+"/files?path=large", bytes.NewReader(large))
	s.beginUpload(t)
	exported := s.Expect(t, http.StatusCreated, "POST "+box+"/exports", `{"path": "large"}`).Get("artifact_id")
	uploaded := s.Expect(t, http.StatusCreated, "POST /v1/artifacts", bytes.NewReader(small)).Get("artifact_id")
	s.Kill()
	if _, unfinished := s.List(t); len(unfinished) != 1 {
		t.Fatalf("the kill left %q unfinished; want one to sweep", unfinished)
	}

	s.Start(t)
	s.awaitOnly(t, exported, uploaded)
	for id, want := range map[string][]byte{exported: large, uploaded: small} {
		s.wantBytes(t, "/v1/artifacts/"+id+"/content", want)
		s.Expect(t, http.StatusNoContent, "DELETE /v1/artifacts/"+id, nil)
	}
	s.awaitOnly(t)
}
