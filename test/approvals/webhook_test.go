//go:build linux

package approvals

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/glovebox-sh/glovebox/test/rig/certs"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

const (
	signingKey      = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	webhookSettings = `
egress: {mode: allowlist, destinations: ["api.example.test:80"], denied_addresses: [203.0.113.21]}
network: {access: approval}
approvals:
  webhooks:
    - {url: "https://hooks.example.test/hidden-path", secret: "env:KEY", tenants: [local]}
    - {url: "https://private.example.test/hidden-path", secret: "env:KEY", tenants: ["*"]}
    - {url: "https://denied.example.test/hidden-path", secret: "env:KEY", tenants: ["*"]}
`
)

type delivery struct {
	path   string
	header http.Header
	body   []byte
}

// receive serves hooks.example.test, which fails until it is told to work.
func receive(t *testing.T, network *sealed.Network, authority *certs.Authority) (<-chan delivery, *atomic.Bool) {
	deliveries, works := make(chan delivery, 100), &atomic.Bool{}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !works.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body) // A part would fail its signature.
		deliveries <- delivery{r.URL.Path, r.Header, body}
	})}
	pair := authority.Issue(t, func(c *x509.Certificate) { c.DNSNames = []string{"hooks.example.test"} })
	listener := tls.NewListener(network.Listen(t, "203.0.113.20:443"), pair.Server(t))
	go func() { _ = server.Serve(listener) }() // It ends when the test closes it.
	t.Cleanup(func() { server.Close() })
	network.DNS.Set(t, "hooks.example.test", "203.0.113.20")
	return deliveries, works
}

// awaitEvents waits until the events of a type have each of the details, given as JSON text.
func awaitEvents(t *testing.T, c *product.Caller, eventType string, details ...string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		trail := c.Expect(t, http.StatusOK, "GET /v1/events?type="+eventType, nil)
		if !slices.ContainsFunc(details, func(text string) bool { return !strings.Contains(string(trail), text) }) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("want %q in %s", details, trail)
		}
	}
}

func TestWebhooksAndExpiry(t *testing.T) {
	t.Parallel()
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		authority := certs.NewAuthority(t, t.TempDir())
		deliveries, works := receive(t, network, authority)
		private, denied := network.Decoy(t, "10.0.0.5:443"), network.Decoy(t, "203.0.113.21:443")
		network.DNS.Set(t, "private.example.test", "10.0.0.5")
		network.DNS.Set(t, "denied.example.test", "203.0.113.21")
		server := product.Install(t).NewServer(t)
		server.Settings, server.Env = webhookSettings, []string{"KEY=" + signingKey, "SSL_CERT_FILE=" + authority.File}
		server.Start(t)

		const run = "POST /v1/conversations/chat/commands"
		call := object{"shell": "echo '<!channel> written-by-a-model'", "network": true}
		pending := server.Expect(t, http.StatusAccepted, run, call)
		pending.Has(t, "destinations", `["api.example.test:80"]`)
		id := pending.Get("approval_id")
		awaitEvents(t, server.Caller, "approval.webhook",
			`"host":"hooks.example.test","outcome":"failed","reason":"bad_status","status":503,"will_retry":true`,
			`"host":"private.example.test","outcome":"refused","reason":"private_address"`,
			`"host":"denied.example.test","outcome":"refused","reason":"denied_address"`)
		if log := server.Log(); !strings.Contains(log, "a webhook was not delivered") || strings.Contains(log, "hidden-path") {
			t.Errorf("the log is %s", log)
		}

		// The retry is the next server's.
		server.Settings += "  expiry: 1s\n"
		server.Start(t)
		works.Store(true)
		awaitEvents(t, server.Caller, "approval.webhook", `"host":"hooks.example.test","outcome":"delivered"`)
		got := <-deliveries
		verifier, err := standardwebhooks.NewWebhook(signingKey)
		if err == nil {
			err = verifier.Verify(got.body, got.header)
		}
		if err != nil || got.path != "/hidden-path" || strings.Contains(string(got.body), "written-by-a-model") {
			t.Errorf("%v: %s %s", err, got.path, got.body)
		}
		product.Document(got.body).Has(t, "type", "approval.requested", "data.id", id, "data.conversation_id", "chat", "text",
			"A call of `sandbox.run_command` by `default` in `local` waits for approval to reach `api.example.test:80`. See it with `glovebox approval get "+id+"`.")
		if private.Connections(t) != 0 || denied.Connections(t) != 0 {
			t.Error("a webhook reached an address that is denied")
		}

		call = visit("api")
		id = server.Expect(t, http.StatusAccepted, run, call).Get("approval_id")
		server.Expect(t, http.StatusOK, "GET /v1/approvals/"+id+"?wait_seconds=60", nil).Has(t, "state", "expired")
		refuse(t, server.Caller, http.StatusConflict, "ApprovalInvalid", "is expired", run, with(call, "approval_id", id))
		awaitEvents(t, server.Caller, "approval.expired", id)
	})
}
