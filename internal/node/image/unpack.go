//go:build linux

package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/compression"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const bufferBytes = 256 << 10

// An unpacker applies an image's layers to a tree, lowest first.
type unpacker struct {
	tree   *tree
	budget budget
	buffer []byte
	// fresh is nil during the lowest layer, which has nothing to white out.
	fresh *pathSet
}

func newUnpacker(t *tree, l limits) *unpacker {
	return &unpacker{tree: t, budget: budget{limits: l, disk: int(t.dir.Fd())}, buffer: make([]byte, bufferBytes)}
}

func (u *unpacker) unpackLayer(ctx context.Context, blob io.Reader, diffID sandbox.Digest) error {
	err := readLayer(ctx, blob, diffID, &u.budget, u.apply)
	u.fresh = newPathSet()
	return err
}

// readLayer passes a blob's entries to apply, and reads it to its end so that it is verified.
func readLayer(ctx context.Context, blob io.Reader, diffID sandbox.Digest, budget *budget, apply func(*tar.Header, io.Reader) error) error {
	compressed := bufio.NewReaderSize(blob, bufferBytes)
	// The diff id says whether the guess was right. A failure comes again at the next read.
	magic, _ := compressed.Peek(compression.MagicBytes)
	inflated, err := compression.Sniff(magic).NewReader(compressed)
	if err != nil {
		return unreadable(err)
	}
	defer inflated.Close()
	layer := verify(&meter{ctx: ctx, r: inflated, budget: budget}, diffID, "the content of a layer")

	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return unreadable(err)
		}
		if err := apply(header, archive); err != nil {
			return blame(header, err)
		}
	}
	for _, rest := range []io.Reader{layer, compressed} {
		if _, err := io.Copy(io.Discard, rest); err != nil {
			return unreadable(err)
		}
	}
	return nil
}

func (u *unpacker) apply(header *tar.Header, content io.Reader) error {
	e := entry{
		kind: header.Typeflag, target: header.Linkname, mode: uint32(header.Mode & 0o7777),
		uid: header.Uid, gid: header.Gid, modified: header.ModTime,
	}
	var size int64
	var err error
	switch e.kind {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		e.kind, e.content, size = tar.TypeReg, fileContent{u, content}, header.Size
	case tar.TypeLink:
		if e.target, err = cleanName(e.target); err != nil {
			return err
		}
	case tar.TypeDir, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
	case tar.TypeXGlobalHeader:
		return u.budget.addEntry(0)
	default:
		return sandbox.ErrRejected.Errorf("the image's entry %.200q has the unknown type %q; rebuild the image", header.Name, e.kind)
	}
	if e.name, err = cleanName(header.Name); err != nil {
		return err
	}
	if err := u.budget.addEntry(size); err != nil {
		return err
	}
	switch {
	case e.name == "." && e.kind != tar.TypeDir:
		return unix.EISDIR
	case e.kind == tar.TypeLink && e.target == e.name:
		return nil // how GNU tar records a file that it was given twice
	case strings.HasPrefix(path.Base(e.name), whiteoutPrefix):
		return u.whiteOut(e.name)
	default:
		return u.add(e)
	}
}

func (u *unpacker) add(e entry) error {
	parent, err := u.tree.openDir(path.Dir(e.name), func(realPath string) error {
		if err := u.budget.addEntry(0); err != nil {
			return err
		}
		return u.tree.makeDir(realPath)
	})
	if err != nil {
		return err
	}
	defer parent.Close()
	before, err := parent.Stat()
	if err != nil {
		return err
	}
	if err := u.tree.put(parent, e); err != nil {
		return err
	}
	if u.fresh != nil {
		u.fresh.addWithParents(path.Join(parent.Name(), path.Base(e.name)))
	}
	// A directory's entry comes before its children, which would undo its time.
	return setTime(int(parent.Fd()), ".", before.ModTime())
}

// cleanName makes a name from an archive relative to the image's root.
func cleanName(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", sandbox.ErrRejected.Errorf("the image names %.200q, which is outside its root; don't trust this image", name)
	}
	return clean, nil
}

// blame tells an entry that can't exist from a failure of the machine.
func blame(header *tar.Header, err error) error {
	if leadsNowhere(err) || isOneOf(err, unix.EISDIR, unix.EINVAL, unix.EMLINK) ||
		header.Typeflag == tar.TypeLink && errors.Is(err, unix.EPERM) {
		return sandbox.ErrRejected.Errorf("the image's entry %.200q can't be unpacked: %s; rebuild the image", header.Name, sandbox.Cause(err))
	}
	return err
}

// fileContent copies a file out of a layer. It watches the disk as it goes,
// because others may be filling it too.
type fileContent struct {
	unpacker *unpacker
	r        io.Reader
}

func (c fileContent) WriteTo(w io.Writer) (written int64, err error) {
	for {
		n, readErr := c.r.Read(c.unpacker.buffer)
		if err := c.unpacker.budget.checkRoom(int64(n)); err != nil {
			return written, err
		}
		n, err := w.Write(c.unpacker.buffer[:n])
		written += int64(n)
		switch {
		case err != nil:
			return written, err
		case errors.Is(readErr, io.EOF):
			return written, nil
		case readErr != nil:
			return written, unreadable(readErr)
		}
	}
}

// A meter charges a decompressor's output to the budget. It also heeds the
// context, as a few bytes of input can stand for minutes of work.
type meter struct {
	ctx    context.Context
	r      io.Reader
	budget *budget
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.r.Read(p)
	if over := m.budget.addInflated(n); over != nil {
		return 0, over
	}
	return n, err
}
