package e2bsdk

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestTheSDKsReachOnlyTheirServer(t *testing.T) {
	listen := func(requests *atomic.Int64) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.WriteHeader(http.StatusNoContent)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	for _, version := range []string{Reference, Newest} {
		var own, other atomic.Int64
		target := Target{URL: listen(&own), APIKey: "e2b_00", Env: []string{"OTHER=" + listen(&other)}}
		file := filepath.Join(t.TempDir(), "probe.mjs")
		if err := os.WriteFile(file, []byte(`
			import { test } from "node:test";
			import { Sandbox } from "@e2b/code-interpreter";
			test("own", () => Sandbox.kill("a"));
			test("other", () => Sandbox.kill("a", { apiUrl: process.env.OTHER }));
			test("other, by fetch", () => fetch(process.env.OTHER));`), 0o644); err != nil {
			t.Fatal(err)
		}
		records, output, _ := Releases[version].run(t, target, file)
		var passed, dialed, called []string
		for _, r := range records {
			if called = append(called, r.Called...); r.Dialed != "" {
				dialed = append(dialed, r.Dialed)
			} else if r.Test != "" && r.Failure == "" {
				passed = append(passed, r.Test)
			}
		}
		if own.Load() != 1 || other.Load() != 0 || !slices.Equal(passed, []string{"own"}) || len(dialed) < 2 || !strings.HasSuffix(target.Env[0], dialed[0]) {
			t.Errorf("%s: the servers got %d and %d requests; %q passed, and %q were refused\n%s", version, own.Load(), other.Load(), passed, dialed, output)
		}
		methods := Releases[version].Methods(t)
		if !slices.Contains(called, "Sandbox.kill") || slices.Contains(called, "Sandbox.create") || !slices.Contains(methods, "Sandbox.runCode") || slices.Contains(methods, "Sandbox.fileUrl") {
			t.Errorf("%s: of the methods %q, these were called: %q", version, methods, called)
		}
	}
}
