//go:build linux

// Package docker runs Debian's Docker daemon for a test, in a box of its own.
package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/test/rig/box"
	"github.com/glovebox-sh/glovebox/test/rig/internal/debian"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Daemon is a daemon that only one installation uses.
type Daemon struct {
	*client.Client
	Socket string

	box   *box.Box
	ended <-chan struct{}
}

// Programs returns a root with the daemon's programs. The first call on a machine downloads them.
func Programs(tb testing.TB) string {
	tb.Helper()
	root, err := debian.Unpacked("docker", "docker.io", "containerd", "runc", "libdevmapper1.02.1", "libseccomp2")
	if err != nil {
		tb.Fatalf("docker: %v", err)
	}
	return root
}

// Start starts a daemon for an installation, until the test ends. It must by
// then have no container and no image.
func Start(tb testing.TB, install *product.Installation) *Daemon {
	tb.Helper()
	d := &Daemon{Socket: filepath.Join(filepath.Dir(install.WorkDir), "docker-"+rand.Text()[:6]+".sock"), box: box.Start(tb, "docker")}
	for _, group := range d.box.Cgroups {
		install.DaemonCgroups = append(install.DaemonCgroups, filepath.Join(group, "docker", "*"))
	}
	var err error
	if d.Client, err = client.New(client.WithHost("unix://" + d.Socket)); err != nil {
		tb.Fatalf("docker: %v", err)
	}
	tb.Cleanup(func() { d.Close() })
	d.Run(tb)
	tb.Cleanup(func() {
		if left := d.Records(tb); len(left) > 0 {
			tb.Errorf("docker: the daemon still has %q", left)
		}
	})
	return d
}

// Argv returns the command of a daemon whose programs are under root. It needs no network.
func Argv(root, socket string) []string {
	return []string{
		"env", "PATH=" + root + "/usr/sbin:" + root + "/usr/bin:" + box.SystemPath, "LD_LIBRARY_PATH=" + root + "/usr/lib/x86_64-linux-gnu:" + root + "/lib/x86_64-linux-gnu",
		"dockerd", "--host=unix://" + socket, "--exec-opt=native.cgroupdriver=cgroupfs",
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--userland-proxy=false", "--shutdown-timeout=1",
	}
}

// Run starts the daemon's process, and waits until it answers.
func (d *Daemon) Run(tb testing.TB) {
	tb.Helper()
	d.ended = d.box.Daemon(tb, Argv(Programs(tb), d.Socket)...)
	var err error
	product.Eventually(func() bool {
		select {
		case <-d.ended:
			err = errors.New("it has ended")
			return true
		default:
			_, err = d.Info(tb.Context(), client.InfoOptions{})
			return err == nil
		}
	})
	// As if every user were in the group docker.
	if err := cmp.Or(err, os.Chmod(d.Socket, 0o666)); err != nil {
		tb.Fatalf("docker: the daemon did not start: %v", err)
	}
}

// Kill kills the daemon's process, and leaves its containers to themselves.
func (d *Daemon) Kill(tb testing.TB) {
	tb.Helper()
	if output, err := d.box.Command("sh", "-c", `kill -KILL "$(cat /run/docker.pid)"`).CombinedOutput(); err != nil {
		tb.Fatalf("docker: %v: %s", err, output)
	}
	<-d.ended
}

// Records lists the daemon's containers and images.
func (d *Daemon) Records(tb testing.TB) (records []string) {
	tb.Helper()
	ctx := context.WithoutCancel(tb.Context())
	containers, containersErr := d.ContainerList(ctx, client.ContainerListOptions{All: true})
	images, imagesErr := d.ImageList(ctx, client.ImageListOptions{All: true})
	if err := cmp.Or(containersErr, imagesErr); err != nil {
		tb.Fatalf("docker: %v", err)
	}
	for _, container := range containers.Items {
		records = append(records, "container "+container.ID)
	}
	for _, image := range images.Items {
		records = append(records, "image "+image.ID)
	}
	return records
}

// Settings returns the lines of a settings file that name the daemon.
func (d *Daemon) Settings() string { return fmt.Sprintf("docker: {socket: %q}\n", d.Socket) }
