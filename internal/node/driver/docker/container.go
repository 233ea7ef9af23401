package docker

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// guestPath is under /dev, so that the image's own root stays as it is.
const guestPath = "/dev/glovebox-guest"

// cpuPeriod is the kernel's default, in microseconds.
const cpuPeriod = 100_000

func cpuQuota(millicores int64) container.Resources {
	return container.Resources{CPUPeriod: cpuPeriod, CPUQuota: millicores * cpuPeriod / 1000}
}

func (m *machine) containerSpec() client.ContainerCreateOptions {
	d := m.driver
	// The exact quota would only slow the start.
	resources := cpuQuota(local.WholeCores(m.Limits) * 1000)
	resources.Memory, resources.MemorySwap, resources.PidsLimit = memoryCap(m.Limits), memoryCap(m.Limits), new(taskCap(m.Limits))
	resources.Ulimits = []*container.Ulimit{{Name: "nofile", Soft: guestwire.MaxOpenFiles, Hard: guestwire.MaxOpenFiles}, {Name: "core"}}
	// Docker's own /dev/mqueue is writable.
	scratch := map[string]string{"/dev/mqueue": "ro,size=4k"}
	for _, s := range driver.Scratches(m.Limits) {
		scratch[s.Path] = "exec," + s.Options()
	}
	scratch[guestwire.GuestDirectory] += fmt.Sprintf(",uid=%d,gid=%d", d.uid, d.gid)
	return client.ContainerCreateOptions{
		Config: &container.Config{
			Image: m.skeleton, Entrypoint: []string{guestPath, string(guestwire.InContainer)},
			User: fmt.Sprintf("%d:%d", d.uid, d.gid), Hostname: "sandbox", NetworkDisabled: true,
			OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
			Labels: map[string]string{plotLabel: m.Directory},
		},
		// Each of these is named, so that no default of the daemon's changes it.
		HostConfig: &container.HostConfig{
			NetworkMode: "none", IpcMode: container.IPCModePrivate, CgroupnsMode: container.CgroupnsModePrivate,
			// Under userns-remap the container's user would not own the workspace.
			UsernsMode:     "host",
			ReadonlyRootfs: true, CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
			Init: new(false), LogConfig: container.LogConfig{Type: "none"}, OomScoreAdj: 1000,
			Resources: resources, Tmpfs: scratch,
			Mounts: append(slices.Clone(m.binds), readOnly(d.guest, guestPath), readOnly(filepath.Join(m.Directory, tetherName), guestwire.TetherSocket)),
		},
	}
}

// attachment is a container's stdio.
type attachment struct {
	guestwire.Duplex
	// stderr is read only after ended is closed.
	stderr lastWords
	ended  chan struct{}
}

func (m *machine) attach(ctx context.Context) (*attachment, error) {
	hijacked, err := m.driver.daemon.ContainerAttach(ctx, m.container, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, err
	}
	fromGuest, stdout := io.Pipe()
	a := &attachment{Reader: fromGuest, Writer: hijacked.Conn, Closers: []io.Closer{fromGuest, hijacked.Conn}, ended: make(chan struct{})}
	go func() {
		defer close(a.ended)
		_, err := stdcopy.StdCopy(stdout, &a.stderr, hijacked.Reader)
		stdout.CloseWithError(err)
	}()
	return a, nil
}

// lastWords keeps the beginning of what is written to it.
type lastWords []byte

func (w *lastWords) Write(data []byte) (int, error) {
	*w = append(*w, data[:min(len(data), local.MaxLogBytes-len(*w))]...)
	return len(data), nil
}
