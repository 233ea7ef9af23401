//go:build linux

package kube

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/test/rig/box"
	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
	"github.com/glovebox-sh/glovebox/test/rig/internal/conda"
	"github.com/glovebox-sh/glovebox/test/rig/internal/debian"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// programs has the directories, in the cache, of all that a cluster runs.
type programs struct{ conda, debian, daemons, shim string }

// fetchPrograms takes minutes the first time on a machine.
func fetchPrograms(tb testing.TB) (p programs) {
	tb.Helper()
	modules := filepath.Join(product.Root(tb), "test/rig/kube/programs")
	var group errgroup.Group
	group.Go(func() (err error) {
		p.conda, err = conda.Prefix("kubernetes", "kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3", "etcd", "kubernetes-helm", "coredns")
		return err
	})
	group.Go(func() (err error) {
		p.debian, err = debianPrograms()
		return err
	})
	// These are two modules because gVisor and containerd disagree on runtime-spec.
	group.Go(func() (err error) {
		p.daemons, err = build(filepath.Join(modules, "daemons"), "-tags=no_tracing,nri_no_wasm", "./...", "tool")
		return err
	})
	group.Go(func() (err error) {
		p.shim, err = build(filepath.Join(modules, "shim"), "tool")
		return err
	})
	must(tb, group.Wait())
	return p
}

func debianPrograms() (string, error) {
	return debian.Unpacked("kube-debian", "catatonit", "containernetworking-plugins", "runc", "libseccomp2",
		"iptables", "libip4tc2", "libip6tc2", "libxtables12", "libnetfilter-conntrack3", "libnfnetlink0", "libnftnl11", "ipset", "libipset13", "libmnl0")
}

// build returns a directory with the programs that `go build ARG...` makes of a module.
func build(module string, args ...string) (string, error) {
	recipe, sources := append([]string{runtime.Version()}, args...), os.DirFS(module)
	err := fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(sources, name)
		recipe = append(recipe, name, string(content))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("read %s: %w", module, err)
	}
	return cache.Dir("kube-"+filepath.Base(module), recipe, func(dir string) error {
		cmd := exec.Command("go", slices.Concat([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", dir}, args)...)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		_, err := output(cmd)
		return err
	})
}

// environment finds the programs, after those in the directory first.
func (p programs) environment(first string) []string {
	const libraries = "/lib/x86_64-linux-gnu"
	path := []string{first, p.daemons, p.conda + "/bin", p.debian + "/usr/sbin", p.debian + "/sbin", box.SystemPath}
	return []string{
		"PATH=" + strings.Join(path, ":"),
		"LD_LIBRARY_PATH=" + p.debian + "/usr" + libraries + ":" + p.debian + libraries,
		"XTABLES_LIBDIR=" + p.debian + "/usr" + libraries + "/xtables",
	}
}

// installNodePrograms gives programs the names by which containerd and others look for them.
func (c *Cluster) installNodePrograms(tb testing.TB) {
	tb.Helper()
	links := map[string]string{"containerd-shim-runsc-v1": filepath.Join(c.programs.shim, "shim")}
	// netpol rewrites the whole filter table, and would undo what kube-proxy does
	// meanwhile. So each has one of the kernel's two sets of tables to itself.
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore"} {
		links[name] = filepath.Join(c.programs.debian, "usr/sbin/xtables-nft-multi")
		links["netpol-bin/"+name] = filepath.Join(c.programs.debian, "usr/sbin/xtables-legacy-multi")
	}
	must(tb, os.MkdirAll(c.path("bin/netpol-bin"), 0o755))
	if c.Runtime == GVisor {
		// A copy, since runsc starts itself again and again, and the checkout may be rebuilt meanwhile.
		if _, err := output(exec.Command("install", filepath.Join(product.Root(tb), "bin/glovebox-runsc"), c.path("bin/runsc"))); err != nil {
			tb.Fatalf("kube: run `make build`: %v", err)
		}
		must(tb, os.Mkdir(c.path("bin/gvisor-bin"), 0o755))
		for _, sidecar := range []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"} {
			links["gvisor-bin/"+sidecar] = c.path("bin/runsc")
		}
	}
	for name, target := range links {
		must(tb, os.Symlink(target, c.path("bin", name)))
	}
}
