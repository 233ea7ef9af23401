//go:build linux

package docs

import (
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// The blocks of each tour, in the order in which they are typed.
var (
	quickTour = []string{
		"README.md make build", "README.md claude", "mcp.md claude", "cli.md $ printf", "cli.md $ glovebox run --json", "cli.md $ sudo glovebox doctor",
		"egress.md", "settings.md", "install.md source", "production.md (umask", "README.md $ cd",
	}
	serverTour = []string{
		"README.md $ curl", "api.md", "artifacts.md", "tools.md", "interactive.md", "approvals.md",
		"cli.md $ glovebox apply", "cli.md $ ID=", "cli.md glovebox sandbox shell", "install.md $ glovebox backup",
	}
	keysTour = []string{"cli.md glovebox serve", "identity.md", "cli.md export", "telemetry.md", "production.md glovebox image pull"}
	baseTour = []string{"images.md", "mcp.md glovebox mcp", "README.md sudo", "e2b.md"}
)

const (
	catalogExample = "catalog.md kind: Class"
	sdkExample     = "e2b.md import"
)

func (d desk) save(file, name string) { d.install.WriteFile(d, file, named(d.T, name, "yaml")[0].text) }

func TestWithoutAServer(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		network.DNS.Set(t, "wiki.example.com", "10.0.0.5")
		d := newDesk(t)
		d.save("settings.yaml", "settings.md limits:")
		d.save("node.yaml", "production.md deployment_mode: production\nnode:")
		d.replay(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=node -keyout node-1.key -out node-1.crt 2>/dev/null; cp node-1.crt ca.crt
			glovebox-node() { timeout --preserve-status 2 "$PROGRAMS/glovebox-node" "$@" --data-dir "$PWD/node"; }`, quickTour...)
	})
}

func TestOnAServer(t *testing.T) {
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		d := newDesk(t)
		d.save("approvals.yaml", "approvals.md egress:")
		d.save("analysis.yaml", catalogExample)
		d.prepare(`glovebox serve --config approvals.yaml; printf 'item,amount\ntea,3\ncake,4\n' > sales.csv; mkdir results`)
		d.replay("", serverTour...)
	})
}

func TestWithKeys(t *testing.T) {
	image := testimage.Tarball(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		d := newDesk(t)
		d.install.WriteFile(t, "control.yaml", "auth_mode: token\nimage: test\n")
		d.prepare("glovebox image import --name test " + image)
		d.replay(`curl() { command curl --fail "$@"; }`, keysTour...)
	})
}

func TestWithTheBaseImage(t *testing.T) {
	testimage.Base(t)
	sdk := e2bsdk.Releases[e2bsdk.Reference]
	sdk.Methods(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		d := newDesk(t)
		d.replay("touch sales.csv", baseTour...)
		program := d.install.WriteFile(t, filepath.Join("sdk", "example.test.mjs"), `import assert from "node:assert"; import { test } from "node:test";
			const printed = []; console.log = (value) => printed.push(String(value));
			`+named(t, sdkExample)[0].text+`test("it prints", () => assert.deepEqual(printed, ["42\n", "3 sales.csv\n"]));`)
		sdk.Run(t, e2bsdk.Target{URL: "http://127.0.0.1:7070", APIKey: "e2b_00"}, program)
	})
}
