//go:build linux

package telemetry

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

type span struct {
	service, name, trace, id, parent string
	attributes                       map[string]string
}

// collect returns the URL of a collector, and a function for the spans that it has got.
func collect(t *testing.T) (string, func() []span) {
	var mu sync.Mutex
	var spans []span
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var data otlp.TracesData
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" {
			t.Errorf("%s %v: %v", r.URL, r.Header, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range data.GetResourceSpans() {
			for _, s := range resource.GetScopeSpans()[0].GetSpans() {
				attributes := map[string]string{}
				for _, pair := range append(s.GetAttributes(), resource.GetResource().GetAttributes()...) {
					attributes[pair.GetKey()] = pair.GetValue().GetStringValue()
				}
				spans = append(spans, span{attributes["service.name"], s.GetName(), hex.EncodeToString(s.GetTraceId()), hex.EncodeToString(s.GetSpanId()), hex.EncodeToString(s.GetParentSpanId()), attributes})
			}
		}
	}))
	t.Cleanup(collector.Close)
	return collector.URL, func() []span {
		mu.Lock()
		defer mu.Unlock()
		return spans
	}
}

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "b7ad6b7169203331"
)

func TestARequestIsFollowedToItsNode(t *testing.T) {
	for _, asService := range []bool{false, true} {
		t.Run(fmt.Sprint("service=", asService), func(t *testing.T) {
			endpoint, spans := collect(t)
			settings := fmt.Sprintf("telemetry: {log_format: json, log_level: debug, traces: {endpoint: %q}}\n", endpoint)
			install := product.Install(t)
			server := install.NewServer(t)
			server.Settings = small + settings
			stopNode, nodeLog := func() error { return nil }, func() string { return "" }
			if asService {
				node := install.StartService(t, product.ServiceOptions{ControlURL: server.URL, Settings: settings})
				server.Settings, stopNode, nodeLog = server.Settings+product.NodesYAML(node), node.Stop, node.Log
			}
			server.Start(t)
			server.Expect(t, http.StatusOK, "GET /health/ready", nil)
			server.Expect(t, http.StatusOK, "GET /metrics", nil)
			reply := server.With("traceparent", "00-"+callersTrace+"-"+callersSpan+"-01").
				Do(t, "POST /v1/conversations/private-name/commands", object{"shell": "sleep 9 # private-text", "timeout_seconds": 1})
			requestID := reply.Header.Get("X-Request-Id")
			// Stopping sends what is left.
			must(t, server.Stop())
			must(t, stopNode())

			byName := map[string]span{}
			for _, s := range spans() {
				if byName[s.service+" "+s.name] = s; s.trace != callersTrace || s.attributes["glovebox.request_id"] != requestID || strings.Contains(fmt.Sprint(s), "private-") {
					t.Errorf("a span is of something else, or says too much: %+v", s)
				}
			}
			request := byName["glovebox POST /v1/conversations/{conversation_id}/commands"]
			provision, command := byName["glovebox-node glovebox.node.v1.Node/Provision"], byName["glovebox-node glovebox.node.v1.Node/Start"]
			if request.parent != callersSpan || provision.parent != request.id || command.parent != request.id ||
				provision.attributes["glovebox.pool_hit"] != "false" || command.attributes["glovebox.killed_by"] != "TIMEOUT" {
				t.Errorf("the spans are %+v", byName)
			}

			logged := map[string]bool{}
			for line := range strings.Lines(server.Log() + nodeLog()) {
				var fields map[string]any
				if err := json.Unmarshal([]byte(line), &fields); err != nil {
					t.Errorf("a line of the log isn't JSON: %s", line)
				} else if fields["request_id"] == requestID && fields["trace_id"] == callersTrace {
					logged[fmt.Sprint(fields["msg"])] = true
				}
			}
			if !logged["request"] || !logged["provisioned"] || !logged["command"] {
				t.Errorf("the request's id is on %v", logged)
			}
		})
	}
}

func TestACallerCannotRaiseTheShareThatIsTraced(t *testing.T) {
	endpoint, spans := collect(t)
	server := product.Install(t).Serve(t, small+fmt.Sprintf("telemetry: {traces: {endpoint: %q, sample_percent: 1}}\n", endpoint))
	// A sampler that went by the id would always take this one.
	caller := server.With("traceparent", "00-00000000000000000000000000000001-"+callersSpan+"-01")
	for range 100 {
		caller.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil)
	}
	must(t, server.Stop())
	if got := spans(); len(got) > 20 {
		t.Errorf("%d requests in 100 were traced", len(got))
	}
}

func TestACollectorThatIsDownStopsNothing(t *testing.T) {
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	server := product.Install(t).Serve(t, small+fmt.Sprintf("telemetry: {traces: {endpoint: %q}}\n", down.URL))
	server.Shell(t, "/v1/conversations/c", "echo on").Has(t, "stdout", "on\n")
	must(t, server.Stop())
	if !strings.Contains(server.Log(), "the collector answered 404") {
		t.Errorf("the log has no warning:\n%s", server.Log())
	}
}
