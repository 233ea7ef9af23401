//go:build linux

package egress

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

const toolNodeFetch = `node -e 'fetch(process.argv[1]).then(r => r.text()).then(text => process.stdout.write(text))' `

// toolFetches are scripts that each print the content of a site. None mentions
// a proxy. Retries are off only so that the failures don't take minutes.
var toolFetches = []struct {
	name, destination string
	site              toolSite
	script            string
	// offline is how the tool says that it found no network.
	offline string
}{
	{
		"curl", "curl.test:443", toolPage,
		`CURL_CA_BUNDLE=$PWD/ca.pem curl -fsS https://curl.test/page`,
		"Could not resolve host",
	},
	{
		"curl without TLS", "allowed.test:8080", toolPage,
		`curl -fsS http://allowed.test:8080/page`,
		"Could not resolve host",
	},
	{
		"urllib", "urllib.test:443", toolPage,
		`SSL_CERT_FILE=$PWD/ca.pem python3 -c 'import urllib.request as r; print(r.urlopen("https://urllib.test/page").read().decode(), end="")'`,
		"name resolution",
	},
	{
		"pip", "pip.test:443", toolPythonIndex,
		`PIP_CERT=$PWD/ca.pem pip install --retries 1 --index-url https://pip.test/simple --target site probe >&2 &&
		PYTHONPATH=site python3 -c 'import probe; print(probe.content, end="")'`,
		"name resolution",
	},
	{
		"fetch", "fetch.test:443", toolPage,
		`NODE_EXTRA_CA_CERTS=$PWD/ca.pem ` + toolNodeFetch + `https://fetch.test/page`,
		"EAI_AGAIN",
	},
	{
		"fetch without TLS", "plain.test:80", toolPage,
		toolNodeFetch + `http://plain.test/page`,
		"EAI_AGAIN",
	},
	{
		"npm", "npm.test:443", toolNPMRegistry,
		`npm_config_cafile=$PWD/ca.pem npm install --fetch-retries 0 --registry https://npm.test probe >&2 &&
		node -e 'process.stdout.write(require("probe"))'`,
		"EAI_AGAIN",
	},
	{
		"git", "git.test:443", toolGitHost,
		`GIT_SSL_CAINFO=$PWD/ca.pem git clone https://git.test/probe && cat probe/page`,
		"Could not resolve host",
	},
}

func TestOrdinaryTools(t *testing.T) {
	testimage.Base(t)
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		install, internet := product.Install(t), toolNewInternet(t, network)
		install.AddBase(t)
		install.WriteFile(t, "ca.pem", internet.caPEM())
		rig := toolRig{install, internet}

		t.Run("fetch", rig.testFetches)
		t.Run("redirect", rig.testRedirects)
		t.Run("upload", rig.testUploads)
	})
}

type toolRig struct {
	install  *product.Installation
	internet *toolInternet
}

// run runs a script in a new sandbox, whose workspace has the CA as ca.pem.
func (r toolRig) run(t *testing.T, script string, flags ...string) product.Outcome {
	t.Helper()
	args := append([]string{"run", "--image=base", "--in=ca.pem"}, flags...)
	return r.install.Glovebox(t, append(args, "--", "sh", "-c", script)...)
}

func (r toolRig) testFetches(t *testing.T) {
	for _, test := range toolFetches {
		t.Run(test.name, func(t *testing.T) {
			// Even compressed, it is too large for one read or one TLS record.
			content := toolRandomText(512 << 10)
			connections := r.internet.serve(t, test.destination, test.site(t, content))

			toolWantFailure(t, "with no --allow", r.run(t, test.script), test.offline)
			toolWantFailure(t, "with another host allowed", r.run(t, test.script, "--allow=other.test:443"), "allow it with --allow "+test.destination)
			if n := connections.Load(); n != 0 {
				t.Errorf("the server saw %d connections before it was allowed", n)
			}

			toolWantOutput(t, r.run(t, test.script, "--allow="+test.destination), content)
			if connections.Load() == 0 {
				t.Error("the server doesn't count its connections")
			}
		})
	}
}

func (r toolRig) testRedirects(t *testing.T) {
	for scheme, port := range map[string]string{"http": "80", "https": "443"} {
		t.Run(scheme, func(t *testing.T) {
			from, to := "from-"+scheme+".test:"+port, "to-"+scheme+".test:"+port
			r.internet.serve(t, from, http.RedirectHandler(scheme+"://"+to+"/", http.StatusFound))
			decoy := r.internet.decoy(t, to)
			script := "CURL_CA_BUNDLE=$PWD/ca.pem curl -fsSL " + scheme + "://" + from

			toolWantFailure(t, "with only the first host allowed", r.run(t, script, "--allow="+from), "allow it with --allow "+to)
			if n := decoy.Connections(t); n != 0 {
				t.Errorf("the decoy saw %d connections", n)
			}

			// A decoy doesn't speak TLS, so its count is the proof and curl's result isn't.
			if outcome := r.run(t, script, "--allow="+from, "--allow="+to); decoy.Connections(t) == 0 {
				t.Errorf("the redirect doesn't lead to the decoy even when it is allowed: %+v", outcome)
			}
		})
	}
}

func (r toolRig) testUploads(t *testing.T) {
	// Far beyond any buffer on the way, and enough for curl to send Expect: 100-continue.
	body := toolRandomText(32 << 20)
	r.install.WriteFile(t, "body", body)
	for _, test := range []struct{ name, scheme, destination, options string }{
		{"https", "https", "upload.test:443", ""},
		{"http", "http", "plain-upload.test:8080", ""},
		{"chunked http", "http", "chunked-upload.test:8080", "-H 'Transfer-Encoding: chunked'"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r.internet.serve(t, test.destination, http.HandlerFunc(toolDigestOfUpload))
			script := fmt.Sprintf("CURL_CA_BUNDLE=$PWD/ca.pem curl -fsS --data-binary @body %s %s://%s/", test.options, test.scheme, test.destination)
			toolWantOutput(t, r.run(t, script, "--in=body", "--allow="+test.destination), fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
		})
	}
}

func toolRandomText(size int) string {
	random := make([]byte, size/2)
	rand.Read(random)
	return hex.EncodeToString(random)
}

// toolWantOutput also demands that nothing was refused on the way.
func toolWantOutput(t *testing.T, got product.Outcome, want string) {
	t.Helper()
	if got.ExitCode != 0 || got.Stdout != want || strings.Contains(got.Stderr, "glovebox: refused") {
		t.Errorf("exit code %d and %d bytes, %.64q; want 0 and %d bytes, %.64q, with no refusal\n%s",
			got.ExitCode, len(got.Stdout), got.Stdout, len(want), want, got.Stderr)
	}
}

func toolWantFailure(t *testing.T, when string, got product.Outcome, reason string) {
	t.Helper()
	if got.ExitCode == 0 || got.Stdout != "" || !strings.Contains(got.Stderr, reason) {
		t.Errorf("%s: exit code %d and output %.64q; want a failure that says %q\n%s", when, got.ExitCode, got.Stdout, reason, got.Stderr)
	}
}
