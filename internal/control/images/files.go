package images

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxLinkHops is more than any tool needs: `docker save` links a repeated layer
// straight to its first copy.
const maxLinkHops = 8

// files are those of an OCI layout or a `docker save` archive. Their errors have
// a class, those of their readers too.
type files interface {
	open(name string) (io.ReadCloser, error)
}

func readFile(from files, name string) ([]byte, error) {
	file, err := from.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readDocument("metadata", file)
}

func missing(name string) error {
	return corrupt("it lacks the file %.100q", name)
}

type directory string

func (d directory) open(name string) (io.ReadCloser, error) {
	path := filepath.Join(string(d), name)
	// To open a FIFO would block.
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, missing(name)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	return explainReads(file, unreadable), nil
}

// An archive is read in place. No name in it ever reaches the file system.
type archive struct {
	file    io.ReaderAt
	members map[string]member
}

// A member is a range of its archive, or a link to another member.
type member struct {
	offset, size int64
	link         string
}

func (a archive) open(name string) (io.ReadCloser, error) {
	content, err := a.section(name)
	if err != nil {
		return nil, err
	}
	return explainReads(io.NopCloser(content), unreadable), nil
}

func (a archive) section(name string) (*io.SectionReader, error) {
	m, found := a.members[cleanName(name)]
	for hops := 0; m.link != "" && hops < maxLinkHops; hops++ {
		m, found = a.members[m.link]
	}
	if !found || m.link != "" {
		return nil, missing(name)
	}
	return io.NewSectionReader(a.file, m.offset, m.size), nil
}
