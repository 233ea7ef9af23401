//go:build linux

package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// needsOutside matches the lines that need a service or a program of someone else's.
// `make build` has been run already, and test/packages runs it in a fresh clone.
var needsOutside = regexp.MustCompile(`^(make build|sudo apt-get|claude) |python:3\.13-slim|glovebox\.example\.com`)

// desk is where a reader types: a directory like the checkout, on a machine whose
// default port and data directory are free. It needs a sealed network.
type desk struct {
	*testing.T
	install *product.Installation
}

func newDesk(t *testing.T) desk {
	t.Helper()
	d := desk{t, product.Install(t)}
	must(t, unix.Mount("none", "/var/lib", "tmpfs", 0, ""))
	must(t, os.Mkdir("/var/lib/glovebox", 0o700))
	must(t, unix.Mount(d.install.DataDir, "/var/lib/glovebox", "", unix.MS_BIND, ""))
	t.Cleanup(func() { must(t, unix.Unmount("/var/lib", unix.MNT_DETACH)) })
	must(t, os.CopyFS(filepath.Join(d.install.WorkDir, "examples/demo"), os.DirFS(filepath.Join(product.Root(t), "examples/demo"))))
	standIn, err := os.ReadFile("testdata/glovebox")
	must(t, err)
	must(t, os.Chmod(d.install.WriteFile(t, "bin/glovebox", string(standIn)), 0o755))
	t.Cleanup(func() { d.shell("glovebox stop-serving") })
	return d
}

func (d desk) shell(script string) product.Outcome {
	d.Helper()
	cmd := exec.Command("bash", "-c", `sudo() { "$@"; }; exec 2>&1; `+script)
	cmd.Dir = d.install.WorkDir
	cmd.Env = []string{"PATH=" + d.install.WorkDir + "/bin:" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "XDG_CACHE_HOME=" + os.Getenv("XDG_CACHE_HOME"), "PROGRAMS=" + d.install.Programs}
	return product.Finish(d, cmd)
}

// prepare does what a page takes for granted.
func (d desk) prepare(script string) {
	d.Helper()
	if outcome := d.shell("set -e; " + script); outcome.ExitCode != 0 {
		d.Fatalf("%s: %+v", script, outcome)
	}
}

// step is a command, and what it prints. There, … stands for any text within a line.
type step struct {
	command, want string
	// shown is false for a line of a script, which need only succeed.
	shown bool
}

func stepsOf(b block) (steps []step) {
	if b.language == "console" {
		for _, text := range strings.Split("\n"+b.text, "\n$ ")[1:] {
			command, want, _ := strings.Cut(strings.TrimSpace(text), "\n")
			steps = append(steps, step{command, want, true})
		}
		return steps
	}
	for line := range strings.Lines(b.text) {
		if strings.TrimSpace(line) != "" && !needsOutside.MatchString(line) {
			steps = append(steps, step{command: strings.TrimSpace(line)})
		}
	}
	return steps
}

// replay types the named blocks into one shell, after a preamble.
func (d desk) replay(preamble string, names ...string) {
	d.Helper()
	var steps []step
	script := "set -u -o pipefail; " + preamble + "\n"
	for _, name := range names {
		for _, b := range named(d.T, name, "sh", "console") {
			steps = append(steps, stepsOf(b)...)
		}
	}
	for _, s := range steps {
		script += s.command + "\nprintf '\\0%d\\0' $?\n"
	}
	printed := strings.Split(d.shell(script).Stdout, "\x00")
	if len(printed) <= 2*len(steps) {
		d.Fatalf("the shell ended at %s: %s", steps[len(printed)/2].command, printed[len(printed)-1])
	}
	for i, s := range steps {
		got, exitCode := strings.TrimSpace(printed[2*i]), printed[2*i+1]
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(s.want), "…", ".*") + "$"
		// A failure that the page shows has its words there.
		if s.shown && !regexp.MustCompile(pattern).MatchString(got) || s.want == "" && exitCode != "0" {
			d.Errorf("$ %s\n%s\nexits with %s, and the page shows\n%s", s.command, got, exitCode, s.want)
		}
	}
}
