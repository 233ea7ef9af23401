//go:build linux

package e2b

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

var version = flag.String("sdk", e2bsdk.Reference, "the release of the SDKs")

func TestMain(m *testing.M) {
	// These tests wait for much of their time, so the number of cores is no guide.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type object = map[string]any

// No test sends anything to these destinations.
const settings = `auth_mode: token
image: base
limits: {memory_bytes: 1GiB, workspace_bytes: 256MiB}
capacity: {memory_overcommit: 64, disk_overcommit: 64, task_overcommit: 64}
egress: {mode: allowlist, destinations: [{host: a.example.test, ports: [443]}, {host: "*.b.example.test", ports: [80, 443]}]}
`

// serve starts a server with the image base, and the configurations of testdata/catalog.yaml in the tenant acme.
func serve(t *testing.T) *product.Server {
	t.Helper()
	install := product.Install(t)
	install.AddBase(t)
	server := install.Serve(t, settings)
	catalog, err := os.ReadFile("testdata/catalog.yaml")
	if err != nil {
		t.Fatal(err)
	}
	server.NewKey(t, "acme", "--scope", "admin").Expect(t, http.StatusOK, "POST /v1/apply", string(catalog))
	return server
}

// keyOf returns a caller's key, as every release of the SDKs takes it.
func keyOf(caller *product.Caller) string {
	return "e2b_" + strings.ReplaceAll(strings.TrimPrefix(caller.Header.Get("Authorization"), "Bearer gbx_"), "_", "")
}

func TestSDKs(t *testing.T) {
	if _, known := e2bsdk.Releases[*version]; !known {
		t.Fatalf("the rig has no release %q", *version)
	}
	server := serve(t)
	t.Run("access", func(t *testing.T) { testAccess(t, server) })
	t.Run("example", func(t *testing.T) { testExample(t, server) })
	files, _ := filepath.Glob("testdata/*.test.mjs")
	var mu sync.Mutex
	var ran int
	called := map[string]bool{}
	t.Run("subject", func(t *testing.T) {
		for _, file := range files {
			subject := strings.TrimSuffix(filepath.Base(file), ".test.mjs")
			t.Run(subject, func(t *testing.T) {
				release := e2bsdk.Releases[*version]
				if strings.HasPrefix(subject, "newest") {
					release = e2bsdk.Releases[e2bsdk.Newest]
				}
				// Each subject has an owner of its own, and so lists only its own sandboxes.
				target := e2bsdk.Target{URL: server.URL, APIKey: keyOf(server.NewKey(t, "acme", "--owner", subject))}
				t.Parallel()
				methods := release.Run(t, target, file)
				mu.Lock()
				defer mu.Unlock()
				ran++
				for _, method := range methods {
					called[method] = true
				}
			})
		}
	})
	// It takes every subject, and -run may have picked a few.
	if ran == len(files) && *version == e2bsdk.Reference {
		t.Run("table", func(t *testing.T) { testTable(t, called) })
	}
}
