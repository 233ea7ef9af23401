//go:build linux

package artifacts

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/artifact/artifacttest"
	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/relay"
)

func wantRetriable(t *testing.T, reply product.Reply) {
	t.Helper()
	reply.Body.Has(t, "error.code", "ServiceUnavailable")
	if reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") == "" {
		t.Errorf("got %d with %v; want 503 with Retry-After", reply.Status, reply.Header)
	}
	if message := reply.Body.Get("error.message"); strings.Contains(message, "127.0.0.1") || strings.Contains(message, "/") {
		t.Errorf("%q says where the store is", message)
	}
}

func (s shelf) theStoreIsUnreachable(t *testing.T) {
	box, content := s.Create(t, "{}"), artifacttest.Content(overOnePart)
	s.Expect(t, http.StatusOK, "PUT "+box+"/files?path=result", bytes.NewReader(content))
	earlier := s.Expect(t, http.StatusCreated, "POST /v1/artifacts", "earlier").Get("artifact_id")
	deleted := s.Expect(t, http.StatusCreated, "POST /v1/artifacts", "deleted").Get("artifact_id")
	export := func() product.Reply {
		return s.With("Idempotency-Key", "export").Do(t, "POST "+box+"/exports", `{"path": "result"}`)
	}

	s.Cut(t)
	wantRetriable(t, export())
	wantRetriable(t, s.Do(t, "POST /v1/artifacts", "lost"))
	wantRetriable(t, s.Do(t, "GET /v1/artifacts/"+earlier+"/content", nil))
	s.Expect(t, http.StatusNoContent, "DELETE /v1/artifacts/"+deleted, nil)
	s.wantBytes(t, box+"/files?path=result", content)
	s.Expect(t, http.StatusOK, "GET /health/ready", nil)

	s.Mend(t)
	retried := export().Body.Get("artifact_id")
	s.awaitOnly(t, earlier, retried)
	for id, want := range map[string][]byte{earlier: []byte("earlier"), retried: content} {
		s.wantBytes(t, "/v1/artifacts/"+id+"/content", want)
		s.Expect(t, http.StatusNoContent, "DELETE /v1/artifacts/"+id, nil)
	}
	s.awaitOnly(t)
}

func TestStartingWithATroubledStore(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	wantWarning := func(t *testing.T, server *product.Server, text string) {
		t.Helper()
		if !product.Eventually(func() bool { return strings.Contains(server.Log(), `level=WARN msg="`+text) }) {
			t.Errorf("there is no warning that %s", text)
		}
	}
	down := relay.Start(t, "")
	down.Cut()
	bucket := func(more string) string {
		return "artifacts:\n  s3:\n    endpoint: http://" + down.Address + "\n    bucket: b-1\n    access_key_id: env:ID\n" + more
	}

	t.Run("a bucket that is down stops nothing else", func(t *testing.T) {
		server := install.NewServer(t)
		server.Settings, server.Env = cluster.SmallSandboxes+bucket("    secret_access_key: env:SECRET\n"), []string{"ID=id", "SECRET=hunter2"}
		server.Start(t)
		wantWarning(t, server, "artifacts will fail until their bucket answers")
		server.Shell(t, server.Create(t, "{}"), "echo up").Has(t, "stdout", "up\n")
		wantRetriable(t, server.Do(t, "POST /v1/artifacts", "lost"))
		if strings.Contains(server.Log(), "hunter2") {
			t.Error("the secret is in the log")
		}
	})

	t.Run("a directory that replicas don't share is a warning", func(t *testing.T) {
		database, server := postgres.Start(t), install.NewReplica(t)
		server.Settings, server.Env = "database: {url: 'env:DATABASE_URL'}\n", []string{"DATABASE_URL=" + database.NewDatabase(t)}
		server.Start(t)
		wantWarning(t, server, "artifacts are kept in this replica's data directory")
	})

	t.Run("settings that can't work are refused", func(t *testing.T) {
		for settings, want := range map[string]string{
			bucket("    secret_access_key: hunter2\n"):                        ":6: artifacts.s3.secret_access_key: ",
			bucket("    secret_access_key: env:UNSET\n"):                      "the variable UNSET is unset",
			bucket("    secret_access_key: env:ID\n    ca_file: missing.pem"): ":7: can't read the certificate authority",
			"artifacts:\n  directory: " + install.WriteFile(t, "file", ""):    ":2: can't use artifacts.directory",
		} {
			server := install.NewServer(t)
			server.Settings, server.Env = settings, []string{"ID=id"}
			outcome := product.Finish(t, server.Command(t, "serve", "--listen", "127.0.0.1:0"))
			if outcome.ExitCode == 0 || !strings.Contains(outcome.Stderr, want) || strings.Contains(outcome.Stderr, "hunter2") {
				t.Errorf("with %q: %+v; want %q, and no secret", settings, outcome, want)
			}
		}
	})
}
