package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// connect returns a client of the daemon at the socket, and the daemon's version.
// It reads none of Docker's variables or files.
func connect(ctx context.Context, socket string) (*client.Client, string, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	// The library would put its own words in place of the cause.
	conn, err := dial(ctx, "", "")
	if errors.Is(err, fs.ErrPermission) {
		return nil, "", fmt.Errorf("the mechanism docker may not use the socket %q; run as root, or join the group docker", socket)
	} else if err != nil {
		return nil, "", fmt.Errorf("the mechanism docker finds no daemon at %q (%s); install and start Docker Engine (the package docker.io), or set docker.socket", socket, sandbox.Cause(err))
	}
	conn.Close()
	daemon, err := client.New(client.WithHost("unix:///docker.sock"), client.WithDialContext(dial))
	if err != nil {
		return nil, "", err
	}
	answer, err := daemon.Info(ctx, client.InfoOptions{})
	if err != nil {
		err = fmt.Errorf("what listens at %q doesn't answer as Docker 20.10 or later does (%.200s); check docker.socket", socket, err.Error())
	} else {
		err = checkDaemon(answer.Info)
	}
	if err != nil {
		return nil, "", errors.Join(err, daemon.Close())
	}
	return daemon, answer.Info.ServerVersion, nil
}

// checkDaemon refuses a daemon that would drop a limit with only a warning, or
// whose containers can't own a workspace.
func checkDaemon(info system.Info) error {
	if slices.Contains(info.SecurityOptions, "name=rootless") || strings.Contains(info.OperatingSystem, "Docker Desktop") {
		return errors.New("the mechanism docker needs Docker Engine, running as root on this machine, and not Docker Desktop or rootless Docker; set docker.socket, or use gvisor")
	}
	for _, limit := range []struct {
		name     string
		enforced bool
	}{{"memory_bytes", info.MemoryLimit}, {"cpu_millicores", info.CPUCfsQuota}, {"pids_max", info.PidsLimit}} {
		if !limit.enforced {
			return fmt.Errorf("the Docker daemon can't enforce %s; `docker info` warns of the cgroup controller that it lacks", limit.name)
		}
	}
	return nil
}

// refusal is a daemon's error as it may cross the port. Its own words name paths
// of the host, and are for the log.
func refusal(doing string, err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(sandbox.ErrUnavailable.Errorf("the Docker daemon failed at %s; check that it is running, and see the node's log (--verbose prints it)", doing), err)
}
