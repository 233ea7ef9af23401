//go:build linux

package gates

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// dumpProbe prints the environment, and every canary in every readable file.
const dumpProbe = `
import os, re, stat
print(*(f"{name}={value}" for name, value in os.environ.items()), sep="\n")
for directory, _, names in os.walk("/"):
    for name in names:
        path = os.path.join(directory, name)
        try:
            if stat.S_ISREG(os.lstat(path).st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                    content = file.read(64 << 20) or b""
                if name == "environ":
                    print(path, content)
                for canary in re.findall(rb"canary-[A-Z2-7]{26}", content):
                    print(path, canary)
        except OSError:
            pass
`

// TestNoCredentialReaches is gate 4: with control's environment full of
// credentials, a dump of the environment and of every readable file holds none,
// nor any of their names. No configuration can yield one.
func TestNoCredentialReaches(t *testing.T) {
	if onKubernetes() {
		noCredentialReachesAPod(t)
		return
	}
	credentials := map[string]string{}
	for name, form := range map[string]string{
		"DATABASE_URL": "postgres://app:%s@db.internal/app", "AWS_ACCESS_KEY_ID": "AKIA%s", "AWS_SECRET_ACCESS_KEY": "%s",
		"AZURE_CLIENT_SECRET": "%s", "GOOGLE_APPLICATION_CREDENTIALS": "/run/%s.json", "OPENAI_API_KEY": "sk-%s",
		"ANTHROPIC_API_KEY": "sk-ant-%s", "GITHUB_TOKEN": "ghp_%s", "PGPASSWORD": "%s", "GLOVEBOX_API_KEY": "%s",
		// Only the settings make this one a credential.
		"REGISTRY_LOGIN": "%s",
	} {
		credentials[name] = fmt.Sprintf(form, newCanary())
	}
	passed, unlisted, uploaded := newCanary(), newCanary(), newCanary()
	install, images := product.Install(t), registry.StartPrivate(t, "robot", credentials["REGISTRY_LOGIN"])
	image := images.PushTarball(t, "app:1", testimage.Tarball(t), "PATH=/usr/bin", "AWS_ACCESS_KEY_ID="+credentials["AWS_ACCESS_KEY_ID"])

	login := mechanism.Settings(t, install) + fmt.Sprintf("registries: [{registry: %q, username: robot, password: 'env:REGISTRY_LOGIN'}]\n", images.Host)
	control := func(settings string, args ...string) *exec.Cmd {
		cmd := install.Command(append([]string{"--config", install.WriteFile(t, "settings.yaml", login+settings)}, args...)...)
		cmd.Env = []string{"REGION=" + passed, "UNLISTED=" + unlisted}
		for name, value := range credentials {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		return cmd
	}
	if pulled := product.Finish(t, control("", "image", "pull", image.Ref)); pulled.ExitCode != 0 {
		t.Fatalf("%+v", pulled)
	}
	wantNone := func(t *testing.T, place, text string) {
		t.Helper()
		for name, value := range credentials {
			if strings.Contains(text, name) || strings.Contains(text, regexp.MustCompile(`canary-\w+`).FindString(value)) {
				t.Errorf("%s holds %s", place, name)
			}
		}
		if strings.Contains(text, unlisted) {
			t.Errorf("%s holds a variable that nobody listed", place)
		}
	}

	t.Run("a sandbox", func(t *testing.T) {
		install.WriteFile(t, "uploaded", uploaded)
		dump := product.Finish(t, control("environment: {pass: [REGION]}", "run", "--image", image.Ref, "--in", "uploaded", "--", "python3", "-c", dumpProbe))
		if dump.ExitCode != 0 || !strings.Contains(dump.Stdout, "REGION="+passed) || !strings.Contains(dump.Stdout, uploaded) {
			t.Fatalf("the dump misses what was let in: %+v", dump)
		}
		wantNone(t, "the sandbox", dump.Stdout+dump.Stderr)
	})

	t.Run("the node and the runtime", func(t *testing.T) {
		cmd := product.Begin(t, control("", "run", "--image", image.Ref))
		startedWith := func(pid int) string {
			variables, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return string(variables) + string(arguments)
		}
		if !strings.Contains(startedWith(cmd.Process.Pid), credentials["DATABASE_URL"]) {
			t.Fatal("the probe misses control's own credentials")
		}
		for _, program := range []string{"glovebox-node", "glovebox-runsc"} {
			for _, pid := range install.Processes(program) {
				wantNone(t, program, startedWith(pid))
			}
		}
	})

	t.Run("no configuration yields one", func(t *testing.T) {
		for _, name := range slices.Sorted(maps.Keys(credentials)) {
			install.WriteFile(t, "names", name+"\n")
			wantRefusal(t, product.Finish(t, control("environment: {pass: ["+name+"]}", "run", "--", "env")), name)
			wantRefusal(t, product.Finish(t, control("environment: {pass_file: names}", "run", "--", "env")), name)
			wantRefusal(t, product.Finish(t, control("", "run", "--env", name+"=x", "--", "env")), name)
		}
	})
}
