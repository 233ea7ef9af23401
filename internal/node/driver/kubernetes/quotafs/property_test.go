//go:build linux

package quotafs

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// measured counts the backing directory, and the deleted files that are given,
// without the package's help. Each directory and each file's attributes must fit in a block.
func (f *fixture) measured(open ...*os.File) (total cost) {
	f.Helper()
	seen := map[uint64]bool{}
	count := func(path string, stat *unix.Stat_t) {
		if seen[stat.Ino] {
			return
		}
		seen[stat.Ino] = true
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFLNK:
			total.blocks += min(1, stat.Size/60)
			return
		case unix.S_IFDIR:
			total.blocks++
		case unix.S_IFREG:
			total.blocks += f.blocksWithData(path, stat.Size)
		}
		if _, err := unix.Getxattr(path, "user.a", nil); err == nil {
			total.blocks++
		}
	}
	var stat unix.Stat_t
	f.must(filepath.WalkDir(f.behind("."), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != f.behind(".") {
			f.must(unix.Lstat(path, &stat))
			total.inodes++
			count(path, &stat)
		}
		return err
	}))
	for _, file := range open {
		if f.must(unix.Fstat(fd(file), &stat)); !seen[stat.Ino] {
			total.inodes++
			count(pathOf(fd(file)), &stat)
		}
	}
	return total
}

func (f *fixture) blocksWithData(path string, size int64) (blocks int64) {
	file, err := os.Open(path)
	f.must(err)
	defer file.Close()
	for offset := int64(0); offset < size; offset += blockBytes {
		if data, err := file.Seek(offset, unix.SEEK_DATA); err == nil && data < offset+blockBytes {
			blocks++
		}
	}
	return blocks
}

func (f *fixture) wantMeasured() {
	f.Helper()
	want := f.measured()
	f.wantUsed(want.blocks, want.inodes)
}

func TestTheCountEqualsAFreshMeasurement(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "13", "rapid.checks": "30", "rapid.steps": "80"} {
		if option := flag.Lookup(name); option.Value.String() == option.DefValue {
			if err := option.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	for name, fileSystem := range map[string]string{"disk": onDisk, "tmpfs": onTmpfs} {
		t.Run(name, func(t *testing.T) {
			f := newUnmounted(t, fileSystem, Quota{Bytes: 16 * blockBytes, Inodes: 6})
			f.start()
			var refusals int
			rapid.Check(t, func(t *rapid.T) {
				m := machine{fixture: f, refusals: &refusals}
				defer m.clear()
				t.Repeat(m.actions())
			})
			if refusals == 0 {
				t.Error("the quota was never reached")
			}
		})
	}
}

// A machine changes a volume at random.
type machine struct {
	*fixture
	held     []*os.File
	refusals *int
}

var (
	anyName   = rapid.SampledFrom([]string{"a", "b", "c", "d", "d/a", "d/b", "d/d", "d/d/a"})
	anyOffset = rapid.Map(rapid.Int64Range(0, 24*4), func(quarters int64) int64 { return quarters * blockBytes / 4 })
	anyLength = rapid.Map(rapid.Int64Range(0, 10*4), func(quarters int64) int64 { return 1 + quarters*blockBytes/4 })
)

func (m *machine) actions() map[string]func(*rapid.T) {
	name := func(t *rapid.T) string { return m.path(anyName.Draw(t, "name")) }
	attempts := map[string]func(*rapid.T) error{
		"mkdir":  func(t *rapid.T) error { return os.Mkdir(name(t), 0o755) },
		"remove": func(t *rapid.T) error { return os.Remove(name(t)) },
		"link":   func(t *rapid.T) error { return os.Link(name(t), name(t)) },
		"symlink": func(t *rapid.T) error {
			return os.Symlink(strings.Repeat("x", rapid.IntRange(58, 61).Draw(t, "target")), name(t))
		},
		"rename": func(t *rapid.T) error {
			flags := rapid.SampledFrom([]uint{0, unix.RENAME_EXCHANGE, unix.RENAME_NOREPLACE}).Draw(t, "flags")
			return unix.Renameat2(unix.AT_FDCWD, name(t), unix.AT_FDCWD, name(t), flags)
		},
		"setxattr":    func(t *rapid.T) error { return unix.Lsetxattr(name(t), "user.a", []byte("x"), 0) },
		"removexattr": func(t *rapid.T) error { return unix.Lremovexattr(name(t), "user.a") },
		"hold": func(t *rapid.T) error {
			file, err := m.openAny(t)
			if err == nil {
				m.held = append(m.held, file)
			}
			return err
		},
		"close": func(*rapid.T) error {
			if len(m.held) > 0 {
				m.held[0].Close()
				m.held = m.held[1:]
			}
			return nil
		},
		"write": m.onFile(func(fd int, offset, length int64) error {
			_, err := unix.Pwrite(fd, filler(11)[:length], offset)
			return err
		}),
		"truncate":  m.onFile(func(fd int, offset, _ int64) error { return unix.Ftruncate(fd, offset) }),
		"fallocate": m.onFile(func(fd int, offset, length int64) error { return unix.Fallocate(fd, 0, offset, length) }),
		"punch": m.onFile(func(fd int, offset, length int64) error {
			return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
		}),
	}
	actions := map[string]func(*rapid.T){"": m.check}
	for name, attempt := range attempts {
		actions[name] = func(t *rapid.T) {
			switch err := attempt(t); {
			case errors.Is(err, unix.ENOSPC):
				*m.refusals++
			case errors.Is(err, unix.EIO), errors.Is(err, unix.ESTALE):
				t.Fatal(err)
			}
		}
	}
	return actions
}

func (m *machine) openAny(t *rapid.T) (*os.File, error) {
	return os.OpenFile(m.path(anyName.Draw(t, "name")), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
}

// onFile changes a file that is held open, or one by its name.
func (m *machine) onFile(change func(fd int, offset, length int64) error) func(*rapid.T) error {
	return func(t *rapid.T) error {
		offset, length := anyOffset.Draw(t, "offset"), anyLength.Draw(t, "length")
		if len(m.held) > 0 && rapid.Bool().Draw(t, "held") {
			return change(fd(m.held[0]), offset, length)
		}
		file, err := m.openAny(t)
		if err != nil {
			return err
		}
		defer file.Close()
		return change(fd(file), offset, length)
	}
}

// check also covers the quota, as statfs never reports more than that in use.
func (m *machine) check(t *rapid.T) {
	if used, measured := m.used(), m.measured(m.held...); used != measured {
		t.Fatalf("the count is %+v, and the backing directory holds %+v", used, measured)
	}
}

func (m *machine) clear() {
	for _, file := range m.held {
		file.Close()
	}
	entries, err := os.ReadDir(m.path("."))
	m.must(err)
	for _, entry := range entries {
		m.must(os.RemoveAll(m.path(entry.Name())))
	}
}
