//go:build linux

package telemetry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/prometheus"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

type object = map[string]any

const small = "limits: {memory_bytes: 256MiB, workspace_bytes: 64MiB}\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(product.Root(t), name))
	must(t, err)
	return string(text)
}

func wantSuccess(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", cmd, err, output)
	}
}

func TestAlertRules(t *testing.T) {
	wantSuccess(t, prometheus.Tool(t, "check", "rules", "--lint-fatal", "../../deploy/monitoring/alerts.yaml"))
	wantSuccess(t, prometheus.Tool(t, "test", "rules", "testdata/alerts.yaml"))
	cases := read(t, "test/telemetry/testdata/alerts.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/monitoring/alerts.yaml"), -1) {
		if !strings.Contains(cases, `ALERTS{alertname="`+alert[1]+`"`) {
			t.Errorf("no case fires %s", alert[1])
		}
	}
}

// watcher sees metrics move, and remembers which have.
type watcher struct {
	*testing.T
	api   *product.Caller
	moved map[string]bool
}

// sees has act change each series, which is a name and perhaps a label, in the direction of its sign.
func (w watcher) sees(act func(), series ...string) {
	w.Helper()
	before := w.api.Metrics(w.T)
	act()
	for _, one := range series {
		fields := strings.Fields(one[1:])
		name, labels := fields[0], fields[1:]
		if !product.Eventually(func() bool {
			change := w.api.Metrics(w.T).Sum(name, labels...) - before.Sum(name, labels...)
			return change > 0 && one[0] == '+' || change < 0 && one[0] == '-'
		}) {
			w.Errorf("%s stayed at %v", one, before.Sum(name, labels...))
		}
		w.moved[regexp.MustCompile(`_(sum|count)$`).ReplaceAllString(name, "")] = true
	}
}

func TestEveryMetricMoves(t *testing.T) {
	prometheus.Tool(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		const egress = "egress: {mode: allowlist, destinations: [\"api.example.com:80\"]}\nnetwork: {access: allow}\n"
		install, database := product.Install(t), postgres.Start(t)
		server := install.NewServer(t)
		node := install.StartService(t, product.ServiceOptions{ControlURL: server.URL, Settings: egress, NodeSettings: "reaper_interval: 1s"})
		server.Env = []string{"DATABASE_URL=" + database.NewDatabase(t)}
		server.Settings = small + egress + "database: {url: \"env:DATABASE_URL\"}\nartifacts: {upload_retention: 1s}\n" + product.NodesYAML(node)
		server.Start(t)
		api, w := server.Caller, watcher{t, server.Caller, map[string]bool{"glovebox_build_info": true}}
		scraper := prometheus.Start(t, install.WriteFile(t, "prometheus.yaml", fmt.Sprintf("scrape_configs: [{job_name: glovebox, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]\n", strings.TrimPrefix(server.URL, "http://"))))

		var box string
		w.sees(func() { box = api.Create(t, nil) },
			"+glovebox_sandboxes", "+glovebox_pool_misses_total", `+glovebox_provision_duration_seconds_sum mechanism="gvisor"`,
			`+glovebox_http_requests_total status="201"`, `+glovebox_http_request_duration_seconds_sum /v1/sandboxes"`)
		w.sees(func() {
			product.Eventually(func() bool {
				time.Sleep(time.Second)
				return api.PoolHit(t, api.Create(t, nil))
			})
		}, "+glovebox_pool_hits_total")
		w.sees(func() {
			api.Expect(t, http.StatusOK, "POST "+box+"/commands", object{"shell": "echo 123 > n; sleep 9", "timeout_seconds": 1})
		},
			"+glovebox_commands_total", `+glovebox_kills_total reason="TIMEOUT"`)
		w.sees(func() {
			api.Expect(t, http.StatusOK, "POST "+box+"/commands", object{"shell": "curl http://other.example.com", "network": true})
		},
			`+glovebox_egress_refusals_total reason="host_not_allowed"`)
		var artifact string
		w.sees(func() {
			artifact = api.Expect(t, http.StatusCreated, "POST "+box+"/exports", object{"path": "n"}).Get("artifact_id")
		}, `+glovebox_artifact_bytes tenant="local"`)
		w.sees(func() { api.Expect(t, http.StatusNoContent, "DELETE /v1/artifacts/"+artifact, nil) }, `+glovebox_artifact_deletions_total reason="request"`, "-glovebox_artifact_bytes")
		w.sees(func() { api.Expect(t, http.StatusCreated, "POST /v1/artifacts", "brief") }, `+glovebox_artifact_deletions_total reason="retention"`)
		w.sees(func() { api.Expect(t, http.StatusNoContent, "DELETE "+box, nil) }, "+glovebox_sandbox_busy_ratio_sum", "-glovebox_sandboxes")

		// Control knows nothing of what the node's own client starts.
		w.sees(func() { _, _ = node.Provision(t.Context(), node.Spec(t)) }, "+glovebox_orphans_reaped_total")
		w.sees(func() {
			spec := node.Spec(t)
			spec.ImageDigest = sandbox.Digest("sha256:" + strings.Repeat("0", 64))
			product.Eventually(func() bool { _, err := node.Provision(t.Context(), spec); return err != nil })
		}, "+glovebox_provision_failures_total")
		w.sees(func() {
			_, _ = node.Usage(t.Context(), sandbox.Handle{EnvironmentID: filepath.Base(api.Create(t, nil)), TenantID: "another"})
		}, "+glovebox_suspected_escapes_total")
		w.sees(func() { failToDestroy(t, install, api, node) }, "+glovebox_failed_destroys_total")

		text := string(api.Expect(t, http.StatusOK, "GET /metrics", nil))
		lint := prometheus.Tool(t, "check", "metrics")
		lint.Stdin = strings.NewReader(text)
		wantSuccess(t, lint)
		checkDashboard(t, scraper)

		w.sees(database.Stop, "-glovebox_database_up")
		database.Resume(t)
		w.sees(func() { must(t, node.Stop()) }, "-glovebox_node_up")

		manual, rules := read(t, "docs/telemetry.md"), read(t, "deploy/monitoring/alerts.yaml")
		for _, family := range regexp.MustCompile(`# TYPE (glovebox_\w+)`).FindAllStringSubmatch(text, -1) {
			if name := family[1]; !w.moved[name] || !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("%s must move in this test, and be in the manual", name)
			}
		}
		for _, name := range regexp.MustCompile(`glovebox_\w+`).FindAllString(manual+rules, -1) {
			if !w.moved[name] {
				t.Errorf("the manual or a rule names %s, which is no metric", name)
			}
		}
	})
}

// failToDestroy puts a mount in the way of a sandbox's removal, where only its node sees it.
func failToDestroy(t *testing.T, install *product.Installation, api *product.Caller, node *product.Service) {
	t.Helper()
	box := api.Create(t, nil)
	// The younger of its two processes has the namespace.
	inNode := func(script string) {
		wantSuccess(t, exec.Command("nsenter", "--mount", "--target", fmt.Sprint(slices.Max(install.Processes("glovebox-node"))), "sh", "-ec", script, "sh", node.DataDir))
	}
	inNode(`for d in "$1"/nodes/*/sandbox-*; do mkdir "$d/obstacle" && mount -t tmpfs none "$d/obstacle" || :; done`)
	api.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	product.Eventually(func() bool { return strings.Contains(node.Log(), "could not be removed") })
	inNode(`for d in "$1"/nodes/*/sandbox-*/obstacle; do umount "$d"; done`)
}

// checkDashboard has a real Prometheus answer each of the dashboard's queries.
func checkDashboard(t *testing.T, scraper *prometheus.Server) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(read(t, "deploy/monitoring/dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if query := strings.NewReplacer("$__rate_interval", "5m", "$__range", "1h").Replace(target.Expr); !scraper.Await(t, query) {
				t.Fatalf("%s has no data for %s", panel.Title, query)
			}
		}
	}
}

func TestOnlyTheOperatorReadsMetrics(t *testing.T) {
	install := product.Install(t)
	install.ImportImage(t)
	server := install.Serve(t, small+"auth_mode: token\nimage: test\n")
	scraper := server.NewKey(t, "ops", "--scope", "metrics.read")
	scraper.Expect(t, http.StatusForbidden, "GET /metrics", nil)

	server.Settings += "telemetry: {metrics_tenant: ops}\n"
	server.Start(t)
	server.Expect(t, http.StatusUnauthorized, "GET /metrics", nil)
	server.NewKey(t, "acme", "--scope", "admin", "--scope", "metrics.read").Expect(t, http.StatusForbidden, "GET /metrics", nil)
	server.NewKey(t, "ops").Expect(t, http.StatusForbidden, "GET /metrics", nil)
	scraper.Expect(t, http.StatusForbidden, "POST /v1/sandboxes", nil)

	// The manual's own job, at this server.
	job := regexp.MustCompile("(?s)```yaml\n(rule_files.*?)```").FindStringSubmatch(read(t, "docs/telemetry.md"))[1]
	install.WriteFile(t, "glovebox.key", strings.TrimPrefix(scraper.Header.Get("Authorization"), "Bearer ")+"\n")
	install.WriteFile(t, "alerts.yaml", read(t, "deploy/monitoring/alerts.yaml"))
	job = "global: {scrape_interval: 1s}\n" + strings.ReplaceAll(job, "localhost:7070", strings.TrimPrefix(server.URL, "http://"))
	if !prometheus.Start(t, install.WriteFile(t, "prometheus.yaml", job)).Await(t, "glovebox_node_up == 1") {
		t.Error("Prometheus doesn't see the node")
	}
}
