//go:build linux

package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

const filesystemCall = "POST /filesystem.Filesystem/"

// TestFilesOnReplicas has what the SDKs' subjects can't: several keys, and several replicas.
func TestFilesOnReplicas(t *testing.T) {
	c := cluster.Start(t, "", "")
	for _, replica := range c.Replicas {
		if outcome := product.Finish(t, replica.Command(t, "image", "import", "--name", "small", testimage.Tarball(t))); outcome.ExitCode != 0 {
			t.Fatalf("importing the image: %+v", outcome)
		}
	}
	c.Configure(t, "auth_mode: token\nimage: small\n")
	first, second := c.Replicas[0], c.Replicas[1]
	owner := first.NewKey(t, "acme", "--owner", "ann")

	t.Run("scopes", func(t *testing.T) {
		keys, scopes := map[string]string{}, []string{"sandbox.execute", "workspace.read", "workspace.write"}
		for _, lacking := range scopes {
			flags := []string{"--owner", "ann", "--scope", "sandbox.manage", "--scope", "sandbox.read"}
			for _, scope := range scopes {
				if scope != lacking {
					flags = append(flags, "--scope", scope)
				}
			}
			keys[lacking] = keyOf(first.NewKey(t, "acme", flags...))
		}
		text, _ := json.Marshal(keys)
		e2bsdk.Releases[*version].Run(t, e2bsdk.Target{URL: first.URL, APIKey: keyOf(owner), Env: []string{"KEYS_LACKING=" + string(text)}}, "testdata/filescopes.mjs")
	})

	start := func(t *testing.T) (path, token string, inSandbox *product.Caller) {
		created := owner.Expect(t, http.StatusCreated, "POST /v2/sandboxes", object{"templateID": "base", "timeout": 300})
		token = created.Get("envdAccessToken")
		return "/v1/sandboxes/" + created.Get("sandboxID"), token, first.With("X-Access-Token", token).With("Content-Type", "application/json")
	}
	box, token, inSandbox := start(t)
	_, _, inAnother := start(t)

	// These are the calls of the synchronous Python SDK.
	for _, dir := range []string{"/home/user/watched", "/tmp/watched"} {
		t.Run("polling "+dir, func(t *testing.T) {
			owner.Shell(t, box, "mkdir -p "+dir+"/sub")
			watcher := object{"watcherId": inSandbox.Expect(t, http.StatusOK, filesystemCall+"CreateWatcher", object{"path": dir, "recursive": true}).Get("watcherId")}
			poll := func(replica *product.Server, want string) {
				t.Helper()
				got := inSandbox.Via(replica).Expect(t, http.StatusOK, filesystemCall+"GetWatcherEvents", watcher)
				if strings.TrimSpace(string(got)) != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
			owner.Shell(t, box, "touch "+dir+"/sub/file")
			poll(second, `{"events":[{"name":"sub/file","type":"EVENT_TYPE_CREATE"}]}`)
			poll(first, `{}`)
			inSandbox.With("Content-Type", "application/octet-stream").Expect(t, http.StatusOK, "POST /files?path="+dir+"/sub/file", "text")
			poll(first, `{"events":[{"name":"sub/file","type":"EVENT_TYPE_WRITE"}]}`)
			if states := owner.Expect(t, http.StatusOK, "GET "+box+"/processes", nil).Each("state"); slices.Contains(states, "running") {
				t.Errorf("a polled watch holds a process: %q", states)
			}

			inAnother.Expect(t, http.StatusNotFound, filesystemCall+"GetWatcherEvents", watcher)
			inAnother.Expect(t, http.StatusNotFound, filesystemCall+"RemoveWatcher", watcher)
			inSandbox.Via(second).Expect(t, http.StatusOK, filesystemCall+"RemoveWatcher", watcher)
			inSandbox.Expect(t, http.StatusNotFound, filesystemCall+"GetWatcherEvents", watcher)
		})
	}

	t.Run("the limit on watchers", func(t *testing.T) {
		for range 16 {
			inAnother.Expect(t, http.StatusOK, filesystemCall+"CreateWatcher", object{"path": "."})
		}
		inAnother.Via(second).Expect(t, http.StatusTooManyRequests, filesystemCall+"CreateWatcher", object{"path": "."})
	})

	t.Run("a signed URL", func(t *testing.T) {
		owner.Shell(t, box, "printf text > signed")
		digest := sha256.Sum256([]byte("signed:read::" + token))
		query := url.Values{"path": {"signed"}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(digest[:])}}
		if got := second.Expect(t, http.StatusOK, "GET /files?"+query.Encode(), nil); got != "text" {
			t.Errorf("got %q", got)
		}
	})
}
