package volume

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/workspace"
)

// Mounted describes a volume that someone else has mounted.
type Mounted struct {
	Quota Quota
	// Owner is the uid and gid of the sandbox's user.
	Owner                        int
	Persistent, Shared, InMemory bool
}

// largestRounding is how far a cluster may round a claim up, besides doubling it.
const largestRounding = 10 << 30

// Lay makes a volume's directories, unless it has them.
func Lay(root string) error {
	for _, name := range []string{workspaceDirectory, stateDirectory} {
		if err := os.Mkdir(filepath.Join(root, name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Adopt opens such a volume, for as long as the process lives. What its file
// system doesn't enforce of the quota is polled. It is capped if that file system
// is not much larger than the quota.
func Adopt(path string, m Mounted) (_ *Volume, capped bool, err error) {
	if err := Lay(path); err != nil {
		return nil, false, err
	}
	records, err := os.ReadDir(filepath.Join(path, stateDirectory))
	if err != nil {
		return nil, false, err
	}
	size, err := statfs(path)
	if err != nil {
		return nil, false, err
	}
	capped = size.Blocks <= uint64((2*m.Quota.Bytes+largestRounding)/size.Bsize)
	v := &Volume{
		mountPoint: path, quota: m.Quota, backing: &directory{ownFileSystem: capped && size.Files > 0},
		persistent: m.Persistent, shared: m.Shared, inMemory: m.InMemory, reused: true,
	}
	err = v.openWorkspace(m.Owner)
	v.reused = len(records) > 0
	return v, capped, err
}

// count takes usage from the file system, less what is not the workspace's. The caller holds mu.
func (d *directory) count(v *Volume) error {
	usage, err := statfs(v.mountPoint)
	if err == nil {
		d.usage = workspace.Usage{
			Bytes:  int64(usage.Blocks-usage.Bfree)*usage.Bsize - bookkeepingBytes,
			Inodes: int64(usage.Files-usage.Ffree) - bookkeepingInodes,
		}
	}
	return err
}
