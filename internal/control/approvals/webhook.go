package approvals

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
)

const (
	everyTenant = "*"
	maxURLBytes = 4096
	// minSecretChars is the 24 bytes that Standard Webhooks asks for, in base64.
	minSecretChars = 32
)

// Webhook is a URL that is told of approvals. No error or log line has more of it than its host.
type Webhook struct {
	// id names it in the database, whatever its place in the settings.
	id, host string
	url      secret.Value
	tenants  []string
	key      secret.Reference
	secrets  secret.Resolver
	guard    *egress.Evaluator
	// sending holds a token for each notice under way on this replica.
	sending chan struct{}
}

// NewWebhooks checks the webhooks of the settings. Naming one is the operator's
// yes for control to reach its host, and for nothing else to: each gets a guard
// that allows that one destination.
func NewWebhooks(ctx context.Context, settings *config.Settings, secrets secret.Resolver, options egress.Options) (webhooks []*Webhook, _ error) {
	for i, entry := range settings.Approvals.Webhooks {
		w := &Webhook{tenants: entry.Tenants, key: secret.Reference(entry.Secret), secrets: secrets, sending: make(chan struct{}, sendersPerWebhook)}
		blame := func(field string, err error) error {
			if err == nil {
				return nil
			}
			setting := fmt.Sprintf("approvals.webhooks[%d].%s", i, field)
			return settings.Blame(setting, fmt.Errorf("%s: %w", setting, err))
		}
		_, unsigned := w.signer(ctx)
		if err := cmp.Or(blame("url", w.aim(ctx, entry.URL, options)), blame("secret", unsigned), blame("tenants", checkTenants(w.tenants))); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(webhooks, func(other *Webhook) bool { return other.id == w.id }) {
			return nil, blame("url", errors.New("an earlier webhook has this URL; list all of its tenants there"))
		}
		webhooks = append(webhooks, w)
	}
	return webhooks, nil
}

// aim sets where the webhook goes, from a URL or the reference of one.
func (w *Webhook) aim(ctx context.Context, text string, options egress.Options) (err error) {
	w.url = secret.NewValue(text)
	if reference := secret.Reference(text); reference.Validate() == nil {
		if w.url, err = w.secrets.Resolve(ctx, reference); err != nil {
			return err
		}
	}
	parsed, err := url.Parse(w.url.Reveal())
	if err != nil || len(w.url.Reveal()) > maxURLBytes || parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Contains(parsed.Host, "*") || parsed.User != nil {
		return fmt.Errorf("it is not an https URL of up to %d bytes, without a login; write it like https://hooks.example.com/path, or give env:NAME or file:PATH", maxURLBytes)
	}
	port, _ := strconv.Atoi(cmp.Or(parsed.Port(), "443")) // The guard refuses what is out of range.
	only := egress.Policy{Mode: egress.Allowlist, Destinations: []egress.Destination{{Host: parsed.Hostname(), Ports: []int{port}}}}
	w.id, w.host = fmt.Sprintf("%.12x", sha256.Sum256([]byte(w.url.Reveal()))), parsed.Hostname()
	w.guard, err = egress.New(only, options)
	return err
}

func checkTenants(tenants []string) error {
	const fix = `name each in full, or write ["*"] for all`
	for _, tenant := range tenants {
		if tenant != everyTenant && fault.CheckName("tenant", tenant) != nil {
			return fmt.Errorf("%.140q is not a tenant; %s", tenant, fix)
		}
	}
	if len(tenants) == 0 {
		return errors.New("no tenant is named; " + fix)
	}
	return nil
}

func (w *Webhook) serves(tenant string) bool {
	return slices.Contains(w.tenants, tenant) || slices.Contains(w.tenants, everyTenant)
}

// signer reads the secret anew, so that rotating it needs no restart.
func (w *Webhook) signer(ctx context.Context) (*standardwebhooks.Webhook, error) {
	key, err := w.secrets.Resolve(ctx, w.key)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(key.Reveal())
	if err != nil || len(strings.TrimPrefix(key.Reveal(), "whsec_")) < minSecretChars {
		return nil, errors.New("the secret is not 24 bytes or more in base64; make one with `echo whsec_$(openssl rand -base64 32)`")
	}
	return signer, nil
}

// post makes one attempt, and returns the status. It uses the guard without an
// [http.Client], which would follow redirects, and put the URL in its errors.
func (w *Webhook) post(ctx context.Context, id string, body []byte) (int, error) {
	signer, err := w.signer(ctx)
	if err != nil {
		return 0, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.Reveal(), bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("the URL can't be read")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "glovebox")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := w.guard.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	response.Body.Close()
	return response.StatusCode, nil
}
