//go:build linux

package gates

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const module = "github.com/glovebox-sh/glovebox/"

var (
	runtimeClient = regexp.MustCompile(`gvisor|containerd|docker|moby|podman|/containers/|opencontainers/(runc|cgroups|runtime)|k8s\.io|` +
		`firecracker|libvirt|qemu|kata|cloud-hypervisor|` + module + `internal/(node|runsc|guest|workspace)`)
	// The registry library links these, to read Docker's login file and an image
	// format. None of them can reach a daemon.
	notARuntime = regexp.MustCompile(`^github.com/(docker/cli/cli/config|docker/docker-credential-helpers|containerd/stargz-snapshotter/estargz)(/|$)`)
)

// TestNoRuntimeInWorker is gate 2: glovebox imports no client of a container
// runtime, a hypervisor or Kubernetes, even transitively, and spawns none.
func TestNoRuntimeInWorker(t *testing.T) {
	t.Run("imports", func(t *testing.T) {
		if len(runtimeClientsIn(t, "glovebox-node")) == 0 {
			t.Fatal("the check finds nothing even in the node")
		}
		if found := runtimeClientsIn(t, "glovebox"); len(found) > 0 {
			t.Errorf("glovebox imports %q", found)
		}
	})

	t.Run("one package can start a process", func(t *testing.T) {
		starter := regexp.MustCompile(`"os/exec"|\.StartProcess\(|\.ForkExec\(|(syscall|unix)\.Exec\(`)
		var starters []string
		for _, file := range goList(t, "glovebox", `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`) {
			source, err := os.ReadFile(file)
			must(t, err)
			if starter.Match(source) {
				starters = append(starters, filepath.Base(filepath.Dir(file)))
			}
		}
		if starters = slices.Compact(starters); !slices.Equal(starters, []string{"embedded"}) {
			t.Errorf("processes are started by %q", starters)
		}
	})

	t.Run("its only child is the node", func(t *testing.T) {
		install := product.Install(t)
		cmd := product.Begin(t, install.Command("run"))
		if got := childPrograms(t, install.Processes("glovebox-node")[0]); !slices.Equal(got, []string{"glovebox-runsc"}) {
			t.Fatalf("the node's children are %q", got)
		}
		if got := childPrograms(t, cmd.Process.Pid); !slices.Equal(got, []string{"glovebox-node"}) {
			t.Errorf("the children of glovebox are %q", got)
		}
	})
}

// goList applies a template to every package in a program.
func goList(t *testing.T, program, template string) []string {
	t.Helper()
	outcome := product.Finish(t, exec.Command("go", "list", "-deps", "-buildvcs=false", "-f", template, module+"cmd/"+program))
	if outcome.ExitCode != 0 {
		t.Fatal(outcome.Stderr)
	}
	return strings.FieldsFunc(outcome.Stdout, func(r rune) bool { return r == '\n' })
}

func runtimeClientsIn(t *testing.T, program string) []string {
	return slices.DeleteFunc(goList(t, program, "{{.ImportPath}}"), func(path string) bool {
		return !runtimeClient.MatchString(path) || notARuntime.MatchString(path)
	})
}

func childPrograms(t *testing.T, parent int) []string {
	t.Helper()
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(t, err)
	var programs []string
	for _, process := range processes {
		if status, _ := os.ReadFile(process + "/status"); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			program, _ := os.Readlink(process + "/exe")
			programs = append(programs, filepath.Base(program))
		}
	}
	return programs
}
