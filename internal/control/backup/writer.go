package backup

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/klauspost/compress/zstd"
)

// MaxDepth is how deep a backup follows a workspace's directories. Each entry has its whole
// path, so a sandbox could otherwise make the work grow with the square of its inodes.
const MaxDepth = 256

// workspaceDepth is that of volumes/NODE/VOLUME/workspace.
const workspaceDepth = 3

// writer puts files in an archive. It follows no link, since a sandbox made some of them.
type writer struct {
	ctx        context.Context
	compressor *zstd.Encoder
	archive    *tar.Writer
	contents   Contents
	// firstNames holds those of the files that have several.
	firstNames map[[2]uint64]string
}

func newWriter(ctx context.Context, to io.Writer) (*writer, error) {
	compressor, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return nil, err
	}
	w := &writer{ctx: ctx, compressor: compressor, archive: tar.NewWriter(compressor), firstNames: map[[2]uint64]string{}}
	version := strconv.Itoa(format)
	return w, w.addContent(formatEntry, int64(len(version)), strings.NewReader(version))
}

// finish is what makes the archive whole. One that was only closed is never restored.
func (w *writer) finish() error {
	return errors.Join(w.addContent(endEntry, 0, strings.NewReader("")), w.archive.Close())
}

func (w *writer) close() error { return w.compressor.Close() }

func (w *writer) addContent(name string, size int64, content io.Reader) error {
	return w.write(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600, Size: size}, content)
}

func (w *writer) write(header *tar.Header, content io.Reader) error {
	header.Format = tar.FormatPAX
	err := w.archive.WriteHeader(header)
	if err == nil && header.Size > 0 {
		_, err = io.CopyN(w.archive, iofunc.Interruptible(w.ctx, content), header.Size)
	}
	return errors.Join(err, w.ctx.Err())
}

// addAny adds those of the names that exist.
func (w *writer) addAny(root *os.Root, names ...string) error {
	for _, name := range names {
		if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := w.add(root, name); err != nil {
			return err
		}
	}
	return nil
}

// add adds a file of any kind, or a directory with all that it holds.
func (w *writer) add(root *os.Root, name string) (err error) {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	needed := fs.FileMode(0o400)
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return w.write(header, nil)
	case fs.ModeDir:
		if strings.Count(name, "/") > workspaceDepth+MaxDepth {
			w.contents.TooDeep++
			return nil
		}
		needed = 0o500
	case 0:
		if id, shared := fileID(info); shared && w.firstNames[id] != "" {
			header.Typeflag, header.Linkname = tar.TypeLink, w.firstNames[id]
			return w.write(header, nil)
		} else if shared {
			w.firstNames[id] = name
		}
	default:
		// A pipe or a socket holds nothing once its sandbox has ended.
		return nil
	}
	// Without root, a sandbox's files are ours, but it may have made them unreadable.
	if info.Mode()&needed != needed {
		if err := root.Chmod(name, info.Mode()|needed); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, root.Chmod(name, info.Mode())) }()
	}
	if info.IsDir() {
		return w.addDirectory(root, header)
	}
	return w.addFile(root, header, info.Size())
}

func (w *writer) addDirectory(root *os.Root, header *tar.Header) error {
	directory, err := root.Open(header.Name)
	if err != nil {
		return err
	}
	names, err := directory.Readdirnames(0)
	header.Typeflag = tar.TypeDir
	err = errors.Join(err, directory.Close(), w.write(header, nil))
	for i := 0; err == nil && i < len(names); i++ {
		err = w.add(root, header.Name+"/"+names[i])
	}
	return err
}

func (w *writer) addFile(root *os.Root, header *tar.Header, size int64) error {
	file, err := root.Open(header.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag = tar.TypeReg
	for offset := int64(0); ; {
		start, end, err := nextData(file, offset, size)
		if err != nil {
			return err
		}
		if header.Size = end - start; header.Size < size {
			header.PAXRecords = map[string]string{offsetRecord: strconv.FormatInt(start, 10), sizeRecord: strconv.FormatInt(size, 10)}
		}
		if err := w.write(header, io.NewSectionReader(file, start, header.Size)); err != nil || end == size {
			return err
		}
		offset = end
	}
}
