//go:build linux

package egress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func wantOutcome(t *testing.T, got, want product.Outcome) {
	t.Helper()
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestRunSaysWhatItRefused(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy := network.Decoy(t, "203.0.113.10:80")
		network.DNS.Set(t, "api.example.test", "203.0.113.10")
		network.DNS.Set(t, "cdn.example.test", "203.0.113.10")
		network.DNS.Set(t, "wiki.example.test", "10.0.0.5")
		source := prelude + `
print(get("http://api.example.test/"), get("http://cdn.example.test/"), get("http://CDN.example.test./"), get("http://wiki.example.test/"))
tunnel("$(reboot);x:443")`
		flags := []string{"run", "--allow", "API.example.test:80", "--allow", "wiki.example.test:80"}
		const rest = "glovebox: refused wiki.example.test:80 (private_address): the name has a private address; no flag or setting can allow that\n" +
			`glovebox: refused "$(reboot);x:443" (bad_host): that is not a host name and a port` + "\n"
		for _, install := range []*product.Installation{product.Install(t), product.InstallRootless(t)} {
			run := func(more ...string) product.Outcome {
				outcome := install.Glovebox(t, append(append(flags, more...), "--", "python3", "-c", source)...)
				// Without root, the first line is about limits.
				if before, after, _ := strings.Cut(outcome.Stderr, "\n"); strings.Contains(before, "can't enforce") {
					outcome.Stderr = after
				}
				return outcome
			}
			wantOutcome(t, run(), product.Outcome{
				Stdout: decoy.Canary + " host_not_allowed host_not_allowed private_address\n",
				Stderr: "glovebox: refused cdn.example.test:80 (host_not_allowed): the host is not on the allowlist (2 times); allow it with --allow cdn.example.test:80\n" + rest,
			})
			wantOutcome(t, run("--allow", "cdn.example.test:80"), product.Outcome{Stdout: strings.Repeat(decoy.Canary+" ", 3) + "private_address\n", Stderr: rest})
			const field = `"egress_refusals":[{"host":"cdn.example.test","port":80,"outcome":"refused","reason":"host_not_allowed","count":2},`
			if outcome := run("--json"); !strings.Contains(outcome.Stdout, field) || outcome.Stderr != "" {
				t.Errorf("%+v", outcome)
			}
		}
	})
}

// TestTwoYeses asks `egress check` and a sandbox the same questions.
func TestTwoYeses(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy, install := network.Decoy(t, "203.0.113.10:80"), product.Install(t)
		names := []string{"api", "packages", "flag"}
		for _, name := range names {
			network.DNS.Set(t, name+".example.test", "203.0.113.10")
		}
		const list = "  destinations:\n  - api.example.test:80\n  - {host: packages.example.test, ports: [80], package_install: true}\n"
		const listed, allow = "egress:\n  mode: allowlist\n" + list, "--allow=flag.example.test:80"
		for _, test := range []struct{ settings, flag, want string }{
			{listed, "--verbose=false", ""},
			{"egress:\n" + list + "network: {access: allow}", "--verbose=false", ""},
			{listed + "network: {package_install: allow}", "--verbose=false", ""},
			{listed + "network: {access: allow}", "--verbose=false", "api"},
			{listed + "network: {access: allow, package_install: allow}", "--verbose=false", "api packages"},
			{listed, allow, "flag"},
			{listed + "network: {access: allow}", allow, "api flag"},
		} {
			settings := "--config=" + install.WriteFile(t, "settings.yaml", test.settings)
			var checked []string
			for _, name := range names {
				if install.Glovebox(t, "egress", "check", settings, test.flag, name+".example.test:80").ExitCode == 0 {
					checked = append(checked, name)
				}
			}
			reached := install.Glovebox(t, "run", settings, test.flag, "--", "python3", "-c", prelude+fmt.Sprintf(`
for name in %q.split():
    try:
        if get(f"http://{name}.example.test/") == %q: print(name, end=" ")
    except OSError: pass`, strings.Join(names, " "), decoy.Canary))
			if strings.Join(checked, " ") != test.want || strings.TrimSpace(reached.Stdout) != test.want || reached.ExitCode != 0 {
				t.Errorf("with %s and\n%s\nthe check allows %q and the run gave %+v; want %q", test.flag, test.settings, checked, reached, test.want)
			}
		}
	})
}

func TestCheckExplains(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy, install := network.Decoy(t, "203.0.113.10:443"), product.Install(t)
		network.DNS.Set(t, "api.example.test", "203.0.113.10")
		network.DNS.Set(t, "mixed.example.test", "203.0.113.10", "10.0.0.5")
		check := func(args ...string) product.Outcome {
			return install.Glovebox(t, append([]string{"egress", "check", "--allow", "*.example.test:443"}, args...)...)
		}
		wantOutcome(t, check("api.example.test:443"), product.Outcome{Stdout: "allowed api.example.test:443 (listed): it is on the allowlist\n  address  203.0.113.10\n"})
		wantOutcome(t, check("--json", "mixed.example.test:443"), product.Outcome{ExitCode: 1, Stdout: `{"host":"mixed.example.test","port":443,"outcome":"refused",` +
			`"reason":"private_address","addresses":["203.0.113.10","10.0.0.5"],"denied_address":"10.0.0.5","fix":"no flag or setting can allow that"}` + "\n"})
		earlier := len(network.DNS.Queries())
		wantOutcome(t, check("api.example.test:22"), product.Outcome{ExitCode: 1, Stdout: "refused api.example.test:22 (port_not_allowed): " +
			"the host is on the allowlist, but not with this port\n  fix      allow it with --allow api.example.test:22\n"})
		if len(network.DNS.Queries()) != earlier || decoy.Connections(t) != 0 {
			t.Error("the check looked up a refused name, or connected")
		}
	})
}
