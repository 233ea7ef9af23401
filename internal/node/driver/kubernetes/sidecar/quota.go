package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/quotafs"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// quotaServer is the subcommand of the quota sidecar's child.
const quotaServer = "quota-server"

// superviseQuota takes the mounts away however the server ends. They have spread
// to the host, where a dead one would keep the kubelet from removing the pod.
func superviseQuota(ctx context.Context, settings Settings) error {
	for _, point := range []string{sandbox.WorkspaceRoot, VolumeDirectory} {
		// So that nobody can write to what lies beneath.
		if err := os.Chmod(point, 0o555); err != nil { //nolint:gosec // A directory.
			return err
		}
		defer detachFUSE(point)
	}
	server := exec.CommandContext(ctx, "/proc/self/exe", settings.Arguments(quotaServer)...)
	server.Stderr = os.Stderr
	if err := server.Run(); ctx.Err() == nil {
		return fmt.Errorf("the FUSE server ended: %w", cmp.Or(err, io.EOF))
	}
	return nil
}

func serveQuota(ctx context.Context, settings Settings) error {
	if err := volume.Lay(BackingDirectory); err != nil {
		return err
	}
	// Kata gives a privileged container no devices.
	const fuseMajor, fuseMinor = 10, 229
	if err := unix.Mknod("/dev/fuse", unix.S_IFCHR|0o600, int(unix.Mkdev(fuseMajor, fuseMinor))); err != nil && !errors.Is(err, unix.EEXIST) {
		return os.NewSyscallError("making /dev/fuse", err)
	}
	return quotafs.Serve(ctx, quotafs.Config{
		Backing: BackingDirectory, MountPoint: FUSEDirectory, Quota: quotafs.Quota(settings.Quota),
		Ready: func() error {
			// The volume last, since the files sidecar takes it as the sign.
			return errors.Join(
				unix.Mount(filepath.Join(FUSEDirectory, guestwire.WorkspaceDirectory), sandbox.WorkspaceRoot, "", unix.MS_BIND, ""),
				unix.Mount(FUSEDirectory, VolumeDirectory, "", unix.MS_BIND, ""))
		},
	})
}

// detachFUSE leaves the volume that the runtime mounted, whose removal would spread too.
func detachFUSE(point string) {
	var mounted unix.Statfs_t
	if err := unix.Statfs(point, &mounted); errors.Is(err, unix.ENOTCONN) || mounted.Type == unix.FUSE_SUPER_MAGIC {
		_ = unix.Unmount(point, unix.MNT_DETACH) // Nothing more can be done.
	}
}
