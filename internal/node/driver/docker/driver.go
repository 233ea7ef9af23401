// Package docker runs each sandbox in a container of a local Docker daemon. That
// shares the host's kernel, and is for development. The stream is the container's
// attached stdio, and the workspace is a local volume.
//
// The image is the node's own copy, bound in, so the daemon pulls nothing. Nor
// does stopping a sandbox depend on the daemon: the node holds its first process.
package docker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// Driver implements [driver.Driver].
type Driver struct {
	*local.Host
	daemon  *client.Client
	records *records
	version string
	guest   string
	// uid and gid are the container's, on the host.
	uid, gid int
}

// daemonPatience bounds each call that no start budget does.
const daemonPatience = 10 * time.Second

// New checks that the daemon can run sandboxes, has it forget those of nodes that
// were killed, and returns the driver. Close it after its last machine.
func New(ctx context.Context, host *local.Host, settings nodewire.Docker, log *slog.Logger) (d *Driver, err error) {
	d = &Driver{Host: host.ForDaemon(), uid: host.User, gid: host.User}
	if d.guest, err = host.Program("glovebox-guest"); err != nil {
		return nil, err
	}
	if !host.HostRoot {
		// The workspace belongs to whoever the node is outside its user namespace.
		if d.uid, d.gid = outerID("uid_map"), outerID("gid_map"); d.uid <= 0 || d.gid < 0 {
			return nil, errors.New("the mechanism docker can't tell which user this is on the daemon's host; run Glovebox outside any container")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	if d.daemon, d.version, err = connect(ctx, settings.Socket); err != nil {
		return nil, err
	}
	d.records = newRecords(d.daemon, filepath.Dir(host.Directory), log)
	return d, nil
}

// outerID returns what our id 0 stands for, or -1.
func outerID(mapping string) int {
	text, _ := os.ReadFile("/proc/self/" + mapping)
	var inner, outer int
	if _, err := fmt.Sscan(string(text), &inner, &outer); err != nil || inner != 0 {
		return -1
	}
	return outer
}

// Close lets go of the daemon.
func (d *Driver) Close() error {
	d.records.close()
	return d.daemon.Close()
}

// What the container's caps add to the limits. They leave the guest, which shares
// them, room to stop a command first.
const (
	guestMemoryBytes = 64 << 20
	guestTasks       = 64
)

func memoryCap(limits sandbox.Limits) int64 { return guestMemoryBytes + 2*int64(limits.MemoryBytes) }

func taskCap(limits sandbox.Limits) int64 { return guestTasks + limits.PIDsMax }

// Footprint implements [driver.Driver].
func (d *Driver) Footprint(limits sandbox.Limits) driver.Footprint {
	return d.WithWorkspace(driver.Footprint{MemoryBytes: memoryCap(limits), Tasks: taskCap(limits)}, limits)
}

// Describe implements [driver.Driver].
func (d *Driver) Describe() sandbox.Description {
	return d.DescribeWorkspace(sandbox.Description{Mechanism: sandbox.Docker, Rootless: !d.HostRoot, Facts: []sandbox.Fact{
		{Subject: "daemon", Detail: "Docker " + d.version},
		{Subject: "commands run as", Detail: fmt.Sprintf("uid %d, without capabilities", d.uid)},
	}})
}
