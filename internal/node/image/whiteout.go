//go:build linux

package image

import (
	"errors"
	"hash/maphash"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// whiteOut applies a whiteout or an opaque marker. Both hide only what lower
// layers left, wherever they come in their own layer.
func (u *unpacker) whiteOut(name string) error {
	marker := path.Base(name)
	hidden := strings.TrimPrefix(marker, whiteoutPrefix)
	if hidden == "" || hidden == "." || hidden == ".." {
		return unix.EINVAL
	}
	if u.fresh == nil {
		return nil
	}
	parent, err := u.tree.resolve(path.Dir(name), nil)
	switch {
	case err != nil:
	case marker == opaqueMarker:
		u.fresh.addWithParents(parent)
		err = u.dropLower(parent)
	default:
		err = u.dropLower(path.Join(parent, hidden))
	}
	if leadsNowhere(err) {
		return nil
	}
	return err
}

// dropLower deletes all at or under a real path that this layer didn't write.
func (u *unpacker) dropLower(realPath string) error {
	if !u.fresh.has(realPath) {
		return u.tree.root.RemoveAll(realPath)
	}
	dir, err := u.tree.open(realPath, unix.O_DIRECTORY)
	if leadsNowhere(err) {
		return nil
	}
	if err != nil {
		return err
	}
	children, err := dir.Readdirnames(0)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	for _, child := range children {
		if err := u.dropLower(path.Join(realPath, child)); err != nil {
			return err
		}
	}
	return nil
}

// A pathSet holds real paths as hashes, so that long names cost no memory. The
// seed is random, and a collision could only spare a file inside the image.
type pathSet struct {
	seed   maphash.Seed
	hashes map[uint64]struct{}
}

func newPathSet() *pathSet {
	return &pathSet{seed: maphash.MakeSeed(), hashes: map[uint64]struct{}{}}
}

func (s *pathSet) has(realPath string) bool {
	_, found := s.hashes[maphash.String(s.seed, realPath)]
	return found
}

func (s *pathSet) addWithParents(realPath string) {
	for ; !s.has(realPath); realPath = path.Dir(realPath) {
		s.hashes[maphash.String(s.seed, realPath)] = struct{}{}
	}
}
