//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestWithoutRoot(t *testing.T) {
	install := product.InstallRootless(t)
	install.ImportImage(t)
	run := func(args ...string) product.Outcome {
		return install.Glovebox(t, append([]string{"run", "--image", "test"}, args...)...)
	}

	t.Run("it names each limit that it can't enforce", func(t *testing.T) {
		var report struct {
			Items []struct{ Status, Subject, Fix string }
		}
		must(t, json.Unmarshal([]byte(install.Glovebox(t, "doctor", "--json").Stdout), &report))
		var gaps []string
		for _, item := range report.Items {
			if item.Status != "ok" && item.Fix != "" {
				gaps = append(gaps, item.Subject)
			}
		}
		// No cgroup is delegated to this user.
		if want := []string{"cpu_millicores", "memory_bytes", "pids_max"}; !slices.Equal(gaps, want) {
			t.Errorf("the doctor names %q, want %q", gaps, want)
		}
		wantOutcome(t, run("--", "true"), 0, "", strings.Join(gaps, ", "))
	})
	t.Run("the isolation is the same", func(t *testing.T) {
		wantOutcome(t, run("--", "sh", "-c", `
			uname -r | grep -o gvisor; grep -c '^Cap.*0000000000000000' /proc/self/status
			for attempt in 'kill -9 1' 'cat /proc/1/environ' 'touch /x' 'unshare -U true' 'mount -t tmpfs x /tmp' \
				'echo 9 > /proc/sys/user/max_user_namespaces' 'echo $$ > /sys/fs/cgroup/cgroup.procs' \
				'echo max > /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/pids.max'; do
				if sh -c "$attempt" 2> /dev/null; then echo "$attempt"; fi
			done`), 0, "gvisor\n5\n", "")
	})
	t.Run("files go in and out", func(t *testing.T) {
		install.WriteFile(t, "in/a.txt", "a\n")
		wantOutcome(t, run("--in", "in", "--out", "out", "--", "sh", "-c", "echo b >> in/a.txt; chmod 0 in/a.txt in"), 0, "", "")
		wantOutcome(t, run("--in", "out/in/a.txt", "--", "cat", "a.txt"), 0, "a\nb\n", "")
	})
	t.Run("tools that take uid 0 for root still work", func(t *testing.T) {
		wantOutcome(t, run("--", "sh", "-ec", "echo x > f; tar --owner=7 --group=7 -cf f.tar f; rm f; tar -xf f.tar; cp -a /etc/shells s; cat f"), 0, "x\n", "")
	})
	t.Run("the other limits hold", func(t *testing.T) {
		wantOutcome(t, run("--memory", "128MiB", "--", "python3", "-c", `import time; b=b"x"*(300<<20); time.sleep(9)`), 137, "", "MEMORY")
		wantOutcome(t, run("--pids", "16", "--", "sh", "-c", "for i in $(seq 50); do sleep 9 & done; wait"), 137, "", "PIDS")
		wantOutcome(t, run("--disk", "8MiB", "--", "sh", "-c", "head -c 20M /dev/zero > f"), 137, "", "--disk")
		wantOutcome(t, run("--inodes", "20", "--", "sh", "-c", "touch $(seq 50)"), 137, "", "--inodes")
	})
	t.Run("production refuses it", func(t *testing.T) {
		settings := install.WriteFile(t, "production.yaml", "deployment_mode: production\n")
		wantOutcome(t, run("--config", settings, "--", "echo", "ran"), 125, "", "can't enforce cpu_millicores")
	})
}

func TestTheDoctorSaysHowToAllowUserNamespaces(t *testing.T) {
	cmd := product.InstallRootless(t).Command("doctor")
	// The setting is the new namespace's own, not the machine's.
	cmd.Args = append([]string{"unshare", "--user", "--map-root-user", "/bin/sh", "-ec", `echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"`, "sh"}, cmd.Args...)
	cmd.Path = "/usr/bin/unshare"
	if outcome := product.Finish(t, cmd); outcome.ExitCode != 125 || !strings.Contains(outcome.Stdout, "sudo sysctl -w user.max_user_namespaces=") {
		t.Errorf("%+v", outcome)
	}
}
