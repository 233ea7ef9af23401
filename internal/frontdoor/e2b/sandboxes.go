package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

const (
	// envdVersion tells the SDKs which features to use: closing stdin, and uploads as streams or in gzip.
	envdVersion = "0.5.7"
	// domain ends the names that getHost makes without asking us. None resolves, and its error says why.
	domain = "gethost-is-not-supported.use-e2b-sandbox-url.invalid"
	// defaultTimeout is E2B's.
	defaultTimeout = 5 * time.Minute
	// defaultConfiguration is what the SDKs' default templates stand for.
	defaultConfiguration = "interactive"
)

func (d *door) addSandboxRoutes() {
	for _, version := range []string{"", "/v2"} {
		d.handleAPI("POST "+version+"/sandboxes", auth.SandboxManage, d.create)
		d.handleAPI("POST "+version+"/sandboxes/{id}/connect", auth.SandboxManage, d.connect)
	}
	d.handleAPI("GET /sandboxes/{id}", auth.SandboxRead, d.describe)
	d.handleAPI("DELETE /sandboxes/{id}", auth.SandboxManage, d.kill)
	d.handleAPI("POST /sandboxes/{id}/timeout", auth.SandboxManage, d.setTimeout)
	d.handleSandbox("GET /health", "", func(c *call) error {
		if _, err := d.sandboxOf(c); err != nil {
			return err
		}
		return c.respondEmpty()
	})
}

// named is the sandbox in the request's path.
func (c *call) named() sandboxes.Address {
	return sandboxes.Address{SandboxID: c.Request.PathValue("id")}
}

// identity is what every reply about a sandbox has.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	Domain      string `json:"domain"`
}

func identify(box sandboxes.Sandbox) identity {
	return identity{SandboxID: box.ID, TemplateID: box.ConfigurationID, Alias: box.ConfigurationID, ClientID: "glovebox", EnvdVersion: envdVersion, Domain: domain}
}

// respondWithToken answers with what it takes to use a sandbox.
func (d *door) respondWithToken(c *call, status int, box sandboxes.Sandbox) error {
	token, err := d.Sandboxes.Token(c, c.Caller, sandboxes.Address{SandboxID: box.ID})
	if err != nil {
		return err
	}
	return c.respond(status, struct {
		identity
		EnvdAccessToken    string `json:"envdAccessToken"`
		TrafficAccessToken string `json:"trafficAccessToken"`
	}{identify(box), token.Reveal(), token.Reveal()})
}

// configurationOf returns the configuration that a template stands for. A tenant
// may give one of its own the name of a default template.
func (d *door) configurationOf(c *call, template string) (string, error) {
	template = cmp.Or(template, "base")
	if !slices.Contains([]string{"base", "code-interpreter-v1"}, template) {
		return template, nil
	}
	_, err := d.Catalog.Resolve(c, c.Caller.Tenant, template)
	if errors.Is(err, fault.NotFound) {
		return defaultConfiguration, nil
	}
	return template, err
}

func (d *door) create(c *call) error {
	body, err := c.ReadBody(maxJSONBytes)
	if err != nil {
		return err
	}
	var options createOptions
	if err := jsonform.Read(body, &options); err != nil {
		return err
	}
	request := sandboxes.Request{Labels: options.Metadata}
	// The SDKs that call the older route ask for the network unless they are told not to.
	if request.Terms, err = options.terms(strings.HasPrefix(c.Request.URL.Path, "/v2/")); err != nil {
		return err
	}
	if request.ConfigurationID, err = d.configurationOf(c, options.TemplateID); err != nil {
		return err
	}
	operation, err := c.Operation(body)
	if err != nil {
		return err
	}
	tidying := context.WithoutCancel(c)
	box, _, err := d.Sandboxes.Create(c, c.Caller, operation, request)
	if err != nil {
		refused := errors.Is(err, fault.Invalid) || errors.Is(err, fault.ToolInvalid) || errors.Is(err, fault.Forbidden) || errors.Is(err, fault.NotFound)
		if refused && operation.Repeatable() {
			_ = operation.Abandon(tidying) // At worst, the corrected request needs another key.
		}
		return inTheirWords(err)
	}
	if err = d.respondWithToken(c, http.StatusCreated, box); err != nil && !operation.Repeatable() {
		// Nobody will ever learn its id. If this fails too, its timeout ends it.
		_ = d.Sandboxes.Destroy(tidying, c.Caller, sandboxes.Address{SandboxID: box.ID})
	}
	return err
}

// inTheirWords says which of the SDKs' options an error of control's is about.
func inTheirWords(err error) error {
	known, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return err
	}
	public := fault.Public(known)
	switch field, _ := public.Details["field"].(string); {
	case strings.HasPrefix(field, "labels"):
		public.Message = "metadata is kept as labels, and " + public.Message
	case field == "configuration_id" || public.Code == fault.NotFound:
		public.Message = "a template is the id of a configuration, and " + public.Message
	}
	return public
}

// seconds converts a timeout. One of centuries is as good as any longer.
func seconds(count int64) time.Duration {
	return time.Duration(min(max(count, -1), 1<<32)) * time.Second
}

func (d *door) connect(c *call) error {
	var options struct {
		Timeout *int64 `json:"timeout"`
		// Memory says how to resume a paused sandbox, and means nothing for one that runs.
		Memory *bool `json:"memory"`
	}
	if err := c.readJSON(&options); err != nil {
		return err
	}
	timeout := defaultTimeout
	if options.Timeout != nil {
		timeout = seconds(*options.Timeout)
	}
	box, err := d.Sandboxes.ExtendTimeout(c, c.Caller, c.named(), timeout)
	if err != nil {
		return err
	}
	return d.respondWithToken(c, http.StatusOK, box)
}

func (d *door) setTimeout(c *call) error {
	var options struct {
		Timeout *int64 `json:"timeout"`
	}
	if err := c.readJSON(&options); err != nil {
		return err
	} else if options.Timeout == nil {
		return fault.Field("timeout", "is missing; give the seconds that the sandbox has left")
	}
	if _, err := d.Sandboxes.SetTimeout(c, c.Caller, c.named(), seconds(*options.Timeout)); err != nil {
		return err
	}
	return c.respondEmpty()
}

func (d *door) describe(c *call) error {
	box, err := d.Sandboxes.GetLive(c, c.Caller, c.named().SandboxID)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, present(box))
}

// kill says whether there was a sandbox to end, which the SDKs pass on.
func (d *door) kill(c *call) error {
	if _, err := d.Sandboxes.Live(c, c.Caller, c.named().SandboxID); err != nil {
		return err
	}
	if err := d.Sandboxes.Destroy(c, c.Caller, c.named()); err != nil {
		return err
	}
	return c.respondEmpty()
}

type details struct {
	identity
	State               string            `json:"state"`
	StartedAt           time.Time         `json:"startedAt"`
	EndAt               time.Time         `json:"endAt"`
	CPUCount            int64             `json:"cpuCount"`
	MemoryMB            int64             `json:"memoryMB"`
	DiskSizeMB          int64             `json:"diskSizeMB"`
	Metadata            map[string]string `json:"metadata"`
	AllowInternetAccess bool              `json:"allowInternetAccess"`
	Network             struct {
		AllowOut           []string `json:"allowOut"`
		DenyOut            []string `json:"denyOut"`
		AllowPublicTraffic bool     `json:"allowPublicTraffic"`
	} `json:"network"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
}

func present(box sandboxes.Sandbox) details {
	limits := box.Snapshot.Class.Limits
	d := details{
		identity: identify(box), State: "running", StartedAt: box.CreatedAt, EndAt: box.ExpiresAt().Truncate(time.Microsecond), Metadata: box.Labels,
		CPUCount: (limits.CPUMillicores + 999) / 1000, MemoryMB: int64(limits.MemoryBytes) >> 20, DiskSizeMB: int64(limits.WorkspaceBytes) >> 20,
		AllowInternetAccess: box.AllowsBackgroundNetwork(),
	}
	d.Lifecycle.OnTimeout, d.Network.DenyOut = "kill", []string{allTraffic}
	for _, destination := range box.BackgroundDestinations() {
		host, _, _ := strings.Cut(destination, ":")
		d.Network.AllowOut = append(d.Network.AllowOut, host)
	}
	d.Network.AllowOut = slices.Compact(d.Network.AllowOut)
	return d
}
