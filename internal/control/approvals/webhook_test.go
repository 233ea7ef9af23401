//go:build linux

package approvals

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

func newWebhooks(t *testing.T, options egress.Options, entries ...config.Webhook) ([]*Webhook, error) {
	variables := map[string]string{"KEY": "whsec_" + strings.Repeat("k", 32), "SHORT": "whsec_aGlkZGVu", "WORDS": "hidden words that are not in base64 at all", "URL": "https://hooks.example.com/hidden"}
	settings := config.Default()
	settings.Approvals.Webhooks = entries
	return NewWebhooks(t.Context(), settings, secret.NewResolver(func(name string) (string, bool) { return variables[name], true }), options)
}

// receiver starts a server on loopback, and returns a function that gives a replica its webhook.
func receiver(t *testing.T, path string, handler http.HandlerFunc) func(tenant string) *Webhook {
	authority, server := certs.NewAuthority(t, t.TempDir()), httptest.NewUnstartedServer(handler)
	server.TLS = authority.Issue(t, func(c *x509.Certificate) { c.DNSNames = []string{"hooks.example.com"} }).Server(t)
	server.StartTLS()
	t.Cleanup(server.Close)
	return func(tenant string) *Webhook {
		webhooks, err := newWebhooks(t, egress.Options{
			TLS: authority.Client(), Log: slog.New(slog.DiscardHandler),
			Lookup: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("203.0.113.10")}, nil
			},
			Dial: func(context.Context, string, string) (net.Conn, error) {
				return net.Dial("tcp", server.Listener.Addr().String())
			},
		}, config.Webhook{URL: "https://hooks.example.com" + path, Secret: "env:KEY", Tenants: []string{tenant}})
		succeed(t, err)
		return webhooks[0]
	}
}

// flush sends what is due, and waits for the outcomes.
func (r replica) flush() {
	succeed(r.t, r.Tend(r.t.Context()))
	r.senders.Wait()
}

// skipAhead makes every notice due now, and returns how long each had to wait.
func (r replica) skipAhead() (waits []time.Duration) {
	notices, err := r.db.DueNotices(r.t.Context(), time.Now().Add(24*time.Hour), 100)
	succeed(r.t, err)
	for _, notice := range notices {
		waits = append(waits, time.Until(notice.DueAt))
		_, err := r.db.MoveNotice(r.t.Context(), notice, notice.Attempts, store.Now())
		succeed(r.t, err)
	}
	return waits
}

func outcome(e store.Event) string {
	return fmt.Sprint(e.Details["attempt"], " ", e.Details["outcome"], " ", e.Details["status"], " ", e.Details["will_retry"])
}

func testOneSender(t *testing.T, r replica) {
	var calls atomic.Int64
	count := func(http.ResponseWriter, *http.Request) { calls.Add(1) }
	ours, theirs := receiver(t, "/ours", count), receiver(t, "/theirs", count)
	r, other := newReplica(t, r.db, time.Hour, ours("acme"), theirs("rival")), newReplica(t, r.db, time.Hour, ours("*"))
	for i := range 5 {
		r.ask(fmt.Sprint(i))
	}
	r.approved("no longer news")
	// Both have read the same notices before either claims one.
	due, err := r.db.DueNotices(t.Context(), store.Now(), 100)
	succeed(t, err)
	equal(t, len(due), 5)
	for _, notice := range due {
		r.start(r.config.Webhooks[0], notice)
		other.start(other.config.Webhooks[0], notice)
	}
	r.senders.Wait()
	other.senders.Wait()
	equal(t, calls.Load(), 5)
	equal(t, r.trail("approval.webhook", outcome), slices.Repeat([]string{"1 delivered 200 false"}, 5))
	equal(t, r.skipAhead(), nil)
}

func testRetries(t *testing.T, r replica) {
	ids := make(chan string, 100)
	r = newReplica(t, r.db, time.Hour, receiver(t, "/", func(w http.ResponseWriter, request *http.Request) {
		ids <- request.Header.Get("Webhook-Id")
		http.Redirect(w, request, "/elsewhere", http.StatusTemporaryRedirect)
	})("acme"))
	r.ask("a")
	var want []string
	var lastWait time.Duration
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		r.flush()
		want = append(want, fmt.Sprint(attempt, " failed 307 ", attempt < maxAttempts))
		if waits := r.skipAhead(); attempt == maxAttempts {
			equal(t, waits, nil)
		} else if lastWait = waits[0]; attempt > 2 && lastWait < 10*time.Second {
			t.Errorf("after attempt %d the pause is %s", attempt, lastWait)
		}
	}
	equal(t, lastWait.Round(time.Minute), 68*time.Minute)
	equal(t, r.trail("approval.webhook", outcome), want)
	equal(t, len(ids), maxAttempts)
	for first := <-ids; len(ids) > 0; {
		equal(t, <-ids, first)
	}
}

// hang returns a handler that tells of each request, and never answers it.
func hang(began chan<- struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		began <- struct{}{}
		<-request.Context().Done()
	}
}

func testSlowWebhook(t *testing.T, r replica) {
	const count = 3 * sendersPerWebhook
	began := make(chan struct{}, count)
	r = newReplica(t, r.db, time.Hour, receiver(t, "/slow", hang(began))("acme"), receiver(t, "/quick", func(http.ResponseWriter, *http.Request) {})("acme"))
	for i := range count {
		r.ask(fmt.Sprint(i))
	}
	for len(r.trail("approval.webhook", outcome)) < count || len(began) < sendersPerWebhook {
		succeed(t, r.Tend(t.Context()))
		time.Sleep(10 * time.Millisecond)
	}
	equal(t, r.trail("approval.webhook", outcome), slices.Repeat([]string{"1 delivered 200 false"}, count))
	equal(t, len(began), sendersPerWebhook)
}

func testCrashedSender(t *testing.T, r replica) {
	began := make(chan struct{}, 1)
	dying := newReplica(t, r.db, time.Hour, receiver(t, "/", hang(began))("acme"))
	dying.ask("a")
	succeed(t, dying.Tend(t.Context()))
	<-began
	succeed(t, dying.Close())

	r = newReplica(t, r.db, time.Hour, receiver(t, "/", func(http.ResponseWriter, *http.Request) {})("acme"))
	r.flush()
	equal(t, r.trail("approval.webhook", outcome), nil)
	r.skipAhead()
	r.flush()
	equal(t, r.trail("approval.webhook", outcome), []string{"2 delivered 200 false"})
}

func TestABadWebhookIsRefusedWithoutItsSecrets(t *testing.T) {
	const good = "https://hooks.example.com/other-hidden"
	first := config.Webhook{URL: "env:URL", Secret: "env:KEY", Tenants: []string{"*"}}
	for _, c := range [][4]string{
		{"http://hooks.example.com/hidden", "env:KEY", "*", "url: it is not an https URL"},
		{"https://user:hidden@hooks.example.com/", "env:KEY", "*", "url: it is not an https URL"},
		{"https://hooks.example.com/hidden%zz", "env:KEY", "*", "url: it is not an https URL"},
		{"https://hooks.example.com:99999/hidden", "env:KEY", "*", "bad port"},
		{"https://203.0.113.10/hidden", "env:KEY", "*", "IP address"},
		{"https://*.example.com/hidden", "env:KEY", "*", "url: it is not an https URL"},
		{"env:UNSET", "env:KEY", "*", "UNSET is unset"},
		{"https://hooks.example.com/hidden", "env:KEY", "*", "url: an earlier webhook"},
		{good, "whsec_hidden", "*", "secret: the credential is unavailable: a secret must be given by reference"},
		{good, "env:SHORT", "*", "secret: the secret is not 24 bytes"},
		{good, "env:WORDS", "*", "secret: the secret is not 24 bytes"},
		{good, "env:KEY", "", "tenants: no tenant"},
		{good, "env:KEY", "ac*", `tenants: "ac*" is not a tenant`},
	} {
		_, err := newWebhooks(t, egress.Options{}, first, config.Webhook{URL: c[0], Secret: c[1], Tenants: strings.Fields(c[2])})
		if text := fmt.Sprint(err); !strings.Contains(text, "approvals.webhooks[1].") || !strings.Contains(text, c[3]) || strings.Contains(text, "hidden") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func FuzzChatLine(f *testing.F) {
	for _, name := range []string{"<!channel>", "@everyone", "` *bold* `", "[x](https://example.com)", "a\n# b", "\u202e&lt;", ""} {
		f.Add(name)
	}
	shape := regexp.MustCompile(strings.ReplaceAll(`^A call of N by N in N waits for approval to reach N(, N){4}, and 2 more\. See it with .glovebox approval get id.\.$`,
		"N", "`[^`@<>&/\\[\\]\\s[:^print:]]+`"))
	f.Fuzz(func(t *testing.T, name string) {
		if line := chatLine(store.Approval{ID: "id", Tool: name, Owner: name, Tenant: name, Destinations: slices.Repeat([]string{name}, 7)}); !shape.MatchString(line) {
			t.Error(line)
		}
	})
}
