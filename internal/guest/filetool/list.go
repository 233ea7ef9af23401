package filetool

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// describer keeps the names of accounts, which it reads only when it meets another's file.
type describer struct{ users, groups accounts }

func newDescriber() *describer {
	return &describer{users: accounts{file: "/etc/passwd", own: os.Getuid()}, groups: accounts{file: "/etc/group", own: os.Getgid()}}
}

func (d *describer) describe(name string) (entry filewire.Entry, err error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return entry, err
	}
	entry = filewire.Entry{Mode: stat.Mode, Size: stat.Size, Inode: stat.Ino, Owner: d.users.name(stat.Uid), Group: d.groups.name(stat.Gid)}
	entry.Seconds, entry.Nanoseconds = stat.Mtim.Unix()
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		entry.Target, _ = os.Readlink(name) // Those in /proc may be another's.
		if unix.Stat(name, &stat) == nil {
			entry.TargetMode = stat.Mode
		}
	}
	return entry, nil
}

type accounts struct {
	file  string
	own   int
	names map[string]string
}

func (a *accounts) name(id uint32) string {
	if int(id) == a.own {
		return ""
	}
	if a.names == nil {
		a.names = map[string]string{}
		text, _ := os.ReadFile(a.file) // Numbers will do.
		for line := range strings.SplitSeq(string(text), "\n") {
			if fields := strings.Split(line, ":"); len(fields) > 2 && a.names[fields[2]] == "" {
				a.names[fields[2]] = fields[0]
			}
		}
	}
	number := strconv.FormatUint(uint64(id), 10)
	if name := a.names[number]; name != "" {
		return name
	}
	return number
}

// lister sends what lies under a directory, in no order, and follows no link.
type lister struct {
	*describer
	control *control
	root    string
	left    int
	batch   []filewire.Entry
}

func list(c *control, root string, depth, most int) error {
	info, err := os.Stat(root)
	switch {
	case errors.Is(err, unix.ENOTDIR):
		return filewire.NotFound
	case err != nil:
		return err
	case !info.IsDir():
		return filewire.NotDirectory
	}
	l := &lister{describer: newDescriber(), control: c, root: root, left: most}
	if err := l.descend("", depth); err != nil {
		return err
	}
	return l.flush()
}

func (l *lister) descend(relative string, depth int) error {
	names, err := l.names(relative)
	if _, refused := errors.AsType[unix.Errno](err); refused && relative != "" {
		// It has gone since, or is not the user's to read.
		return nil
	} else if err != nil {
		return err
	}
	for _, name := range names {
		child := path.Join(relative, name)
		entry, err := l.describe(path.Join(l.root, child))
		if err != nil || strings.HasPrefix(name, stagedPrefix) {
			continue
		}
		entry.Name = child
		if l.batch = append(l.batch, entry); len(l.batch) == filewire.MaxEntries {
			err = l.flush()
		}
		if err == nil && depth > 1 && entry.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = l.descend(child, depth-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) names(relative string) (names []string, _ error) {
	directory, err := os.OpenFile(path.Join(l.root, relative), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	for {
		some, err := directory.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
		if l.left -= len(some); l.left < 0 {
			return nil, filewire.TooLarge
		}
		names = append(names, some...)
	}
}

func (l *lister) flush() error {
	if len(l.batch) == 0 {
		return nil
	}
	err := l.control.send(filewire.Message{Entries: l.batch})
	l.batch = l.batch[:0]
	return err
}
