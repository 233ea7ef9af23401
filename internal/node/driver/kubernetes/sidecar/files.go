package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/files"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func serveFiles(ctx context.Context, settings Settings) error {
	// First, since the node takes an open port as the sign to begin its exec.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", files.Port))
	if err != nil {
		return err
	}
	defer listener.Close()
	path := VolumeDirectory
	switch settings.Source {
	case ThroughFUSE:
		err = awaitFUSE(ctx)
	case Lent:
		path, err = borrowVolume(ctx)
	case Mounted:
	}
	if err != nil {
		return err
	}
	adopted, capped, err := volume.Adopt(path, volume.Mounted{
		Quota: settings.Quota, Owner: guestwire.PodUser,
		Persistent: settings.Persistent, Shared: settings.Shared, InMemory: settings.InMemory,
	})
	if err != nil {
		return fmt.Errorf("opening the workspace: %w", err)
	}
	server := files.NewServer(adopted, capped, settings.TokenDigest)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func awaitFUSE(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		var mounted unix.Statfs_t
		if err := unix.Statfs(VolumeDirectory, &mounted); err != nil || mounted.Type == unix.FUSE_SUPER_MAGIC {
			return os.NewSyscallError("statfs", err)
		}
	}
	return ctx.Err()
}

// borrowVolume returns a path that leads to the guest's own mount.
func borrowVolume(ctx context.Context) (string, error) {
	conn, err := guestwire.DialGuest(ctx, guestwire.VolumeSocket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return "", err
	}
	if messages, err := unix.ParseSocketControlMessage(control[:size]); err == nil && len(messages) == 1 {
		if descriptors, err := unix.ParseUnixRights(&messages[0]); err == nil && len(descriptors) == 1 {
			return fmt.Sprint("/proc/self/fd/", descriptors[0]), nil
		}
	}
	return "", errors.New("the guest did not send the volume")
}
