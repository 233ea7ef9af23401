package images

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// stageTarball stages an image from a tar file of any kind.
func (im *importer) stageTarball(ctx context.Context, file io.ReaderAt, size int64) (v1.Hash, error) {
	packing, err := sniff(file)
	if err != nil {
		return v1.Hash{}, err
	}
	stream, err := packing.decompress(ctx, io.NewSectionReader(file, 0, size), maxImageBytes)
	if err != nil {
		return v1.Hash{}, err
	}
	defer stream.Close()
	members, err := listArchive(stream)
	if err != nil {
		return v1.Hash{}, err
	}
	if members == nil {
		return im.stageRoot(ctx, io.NewSectionReader(file, 0, size), packing)
	}

	// The members refer to each other in any order, which takes a plain file.
	if packing != plain {
		spool, err := os.CreateTemp(string(im.staged), "spool-")
		if err != nil {
			return v1.Hash{}, err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		meter := im.progress.start(ctx, StageDecompressing, size)
		inflated, err := packing.decompress(ctx, meter.watch(io.NewSectionReader(file, 0, size)), maxImageBytes)
		if err != nil {
			return v1.Hash{}, err
		}
		defer inflated.Close()
		if _, err := io.Copy(spool, inflated); err != nil {
			return v1.Hash{}, err
		}
		file = spool
	}
	// Docker writes both kinds into one archive, and the layout keeps the digest.
	if _, isLayout := members[layoutMarker]; isLayout {
		return im.stageLayout(ctx, archive{file, members})
	}
	return im.stageSaved(ctx, archive{file, members})
}

// listArchive returns the members of an OCI layout or a `docker save` archive,
// or nil for a root file system, which it seldom has to read far.
func listArchive(stream io.Reader) (map[string]member, error) {
	members := map[string]member{}
	count := 0
	errIsRoot := errors.New("a root file system")
	err := walk(stream, func(header *tar.Header, offset int64) error {
		name := cleanName(header.Name)
		top, _, _ := strings.Cut(name, "/")
		if count++; top == "bin" || top == "etc" || top == "lib" || top == "usr" || count > maxArchiveMembers {
			return errIsRoot
		}
		if len(name) > maxNameBytes || len(header.Linkname) > maxNameBytes {
			return nil // nothing that we look for, and not worth the memory
		}
		switch header.Typeflag {
		case tar.TypeReg:
			members[strings.Clone(name)] = member{offset: offset, size: header.Size}
		case tar.TypeSymlink:
			members[strings.Clone(name)] = member{link: cleanName(path.Join(path.Dir(name), header.Linkname))}
		case tar.TypeLink:
			members[strings.Clone(name)] = member{link: cleanName(header.Linkname)}
		}
		return nil
	})
	_, isLayout := members[layoutMarker]
	_, isSaved := members[savedManifest]
	_, hasIndex := members[layoutIndex]
	switch {
	case count > maxArchiveMembers && (isLayout || isSaved || hasIndex || hasBlobs(members)):
		return nil, sandbox.ErrTooLarge.Errorf("the archive has more than %d members; save only one image", maxArchiveMembers)
	case errors.Is(err, errIsRoot):
		return nil, nil
	case count == 0:
		return nil, sandbox.ErrRejected.Errorf("the file is not a tar archive with files in it; give an OCI layout, a `docker save` archive or a root file system tarball")
	case err != nil:
		return nil, err
	case isLayout || isSaved:
		return members, nil
	case hasBlobs(members):
		return nil, corrupt("the archive has blobs, but no %s file at its top", layoutMarker)
	default:
		return nil, nil
	}
}

func hasBlobs(members map[string]member) bool {
	for name := range members {
		if strings.Contains(name, layoutBlobs) {
			return true
		}
	}
	return false
}

// walk visits a tar stream's entries, each with the offset of its content.
// Unlike [tar.Reader], it takes a stream without an end marker for a cut one.
func walk(stream io.Reader, visit func(header *tar.Header, offset int64) error) error {
	var offset int64
	var ranDry bool
	entries := tar.NewReader(readerFunc(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		offset += int64(n)
		ranDry = ranDry || errors.Is(err, io.EOF) && n < len(p)
		return n, err
	}))
	for {
		header, err := entries.Next()
		switch {
		case ranDry:
			return unreadable(io.ErrUnexpectedEOF)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return unreadable(err)
		}
		if err := visit(header, offset); err != nil {
			return err
		}
	}
}

func cleanName(name string) string {
	return path.Clean("/" + name)[1:]
}
