//go:build linux

package quotafs

import (
	"context"
	"errors"
	"fmt"
)

// Quota is what a volume may hold.
type Quota struct{ Bytes, Inodes int64 }

// Config describes a mount.
type Config struct {
	// Backing is the directory that holds the files. It may be over the quota.
	Backing    string
	MountPoint string
	Quota      Quota
	// Ready, if set, is called once the mount answers. An error ends Serve.
	Ready func() error
}

// Serve measures what Backing already holds, mounts, calls Ready, and serves
// until ctx ends or the mount goes, neither of which is an error. Then it
// detaches the mount. Files that are still open, and bind mounts, fail from then
// on with ENOTCONN. It needs root.
func Serve(ctx context.Context, config Config) (err error) {
	if config.Quota.Bytes <= 0 || config.Quota.Inodes <= 0 {
		return errors.New("a quota needs a positive number of bytes, and of inodes")
	}
	fs, err := openFileSystem(ctx, config.Backing, config.Quota)
	if err != nil {
		return fmt.Errorf("measuring %s: %w", config.Backing, err)
	}
	defer fs.descriptors.close()

	mounted, err := mountAt(config.MountPoint)
	if err != nil {
		return fmt.Errorf("mounting %s: %w", config.MountPoint, err)
	}
	fs.kernel = mounted.connection
	ended := fs.kernel.serve(fs)
	defer func() {
		fs.mappings.stop(fs.kernel)
		err = errors.Join(err, mounted.detach(), fs.kernel.close())
	}()

	if config.Ready != nil {
		if err := config.Ready(); err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
	case <-ended:
	}
	return nil
}
