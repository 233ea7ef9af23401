package images

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const tarBlockBytes = 512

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
	case err != nil:
		return nil, err
	case count == 0:
		return nil, notAnArchive()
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
	entries := tar.NewReader(iofunc.Reader(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		offset += int64(n)
		ranDry = ranDry || errors.Is(err, io.EOF) && n < len(p)
		return n, err
	}))
	for {
		header, err := entries.Next()
		switch {
		case offset <= tarBlockBytes && (ranDry || errors.Is(err, tar.ErrHeader)):
			return notAnArchive()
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

func notAnArchive() error {
	return sandbox.ErrRejected.Errorf("the file is not a tar archive with files in it; give an OCI layout, a `docker save` archive or a root file system tarball")
}

func cleanName(name string) string {
	return path.Clean("/" + name)[1:]
}
