//go:build linux

package gates

import (
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

// Gate 12 doesn't compile if the key function takes anything more.
var _ func(tenant, id string) (string, error) = artifact.Key

// TestArtifactKeyOpaque is gate 12: the key function takes exactly a tenant and an
// id, and nothing that a caller supplies reaches a path.
func TestArtifactKeyOpaque(t *testing.T) {
	t.Parallel()
	s3.Each(t, func(t *testing.T, place s3.Place) {
		const tenant = "Acme:eu@example.com"
		install, canary, scratch := product.Install(t), newCanary(), t.TempDir()
		image := "image: " + string(install.ImportImage(t)) + "\n"
		server := install.Serve(t, cluster.SmallSandboxes+image+"auth_mode: token\nartifacts: {"+place.Setting+"}\n")
		caller := server.NewKey(t, tenant, "--owner", canary)
		conversation := "/v1/conversations/" + canary
		caller.Shell(t, conversation, "printf content > "+canary).Has(t, "exit_code", "0")

		// The test's temporary directories, a store's among them, have one parent.
		namedAfterCanary := func() (paths []string) {
			for _, top := range []string{filepath.Dir(scratch), server.DataDir} {
				// Files come and go during the walk, which is no reason to stop it.
				_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
					if strings.Contains(path, canary) {
						paths = append(paths, path)
					}
					return nil
				})
			}
			return paths
		}
		planted := filepath.Join(scratch, canary+"-planted")
		must(t, os.WriteFile(planted, nil, 0o600))

		var want []string
		for i, name := range []string{
			canary, "../" + canary, "../../../" + canary, `..\..\` + canary, "%2e%2e%2f" + canary, "a/b/" + canary,
			filepath.Join(scratch, canary), canary + "?uploads", canary + "\r\nX-Injected: yes", "..",
		} {
			keyed := func(kind string) *product.Caller {
				return caller.With("Idempotency-Key", "../"+canary+kind+strings.Repeat("i", i))
			}
			query := url.Values{"filename": {name}, "origin": {"MODEL_OUTPUT"}, "run_id": {canary}, "media_type": {"text/" + canary}}
			for _, made := range []product.Document{
				keyed("upload").Expect(t, http.StatusCreated, "POST /v1/artifacts?"+query.Encode(), "content"),
				keyed("export").Expect(t, http.StatusCreated, "POST "+conversation+"/exports", map[string]string{"path": canary, "filename": name}),
			} {
				id := made.Get("artifact_id")
				want = append(want, tenant+"/"+id[len(id)-2:]+"/"+id)
				caller.Expect(t, http.StatusOK, "GET /v1/artifacts/"+id, nil).Has(t, "filename", name)
				if reply := caller.Do(t, "GET /v1/artifacts/"+id+"/content", nil); reply.Body != "content" || reply.Header.Get("X-Injected") != "" {
					t.Errorf("the artifact named %q came back as %+v", name, reply)
				}
			}
		}

		// An id in a request is looked up, and is never a way to a key.
		other := server.NewKey(t, "other")
		for _, id := range []string{filepath.Base(want[0]), "../" + want[0], "../../" + want[0]} {
			other.Expect(t, http.StatusNotFound, "GET /v1/artifacts/"+url.PathEscape(id)+"/content", nil)
			other.Expect(t, http.StatusNotFound, "DELETE /v1/artifacts/"+url.PathEscape(id), nil)
		}

		objects, unfinished := place.List(t)
		slices.Sort(objects)
		if slices.Sort(want); !slices.Equal(objects, want) || len(unfinished) > 0 || strings.Contains(strings.Join(want, ""), canary) {
			t.Errorf("the store holds %q and %q unfinished; want %q", objects, unfinished, want)
		}
		if found := namedAfterCanary(); !slices.Equal(found, []string{planted}) {
			t.Errorf("these paths hold a caller's text: %q; want only the one that was planted", found)
		}
	})
}
