// Package datadir lays out Glovebox's data directory, which any number of
// processes may share:
//
//	glovebox-version   the layout's version
//	artifacts/         artifacts' bytes, unless the settings name another store
//	catalog/           control's images, by name
//	glovebox.db        control's records, unless PostgreSQL has them
//	node-id            the id of the node that is a server's child
//	scratch/           tenants' images on their way in
//	mcp/, exports/     the records of each private server, and their exports
//	images/  the nodes' unpacked images
//	microvm/           the kernel and the initramfs of microVMs
//	nodes/  one directory for each running node
//	volumes/           each node's persistent volumes, by its id
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"
)

// version rises with any change that an older release would misread. Open must
// then migrate from each earlier version.
const version = 1

const versionFile = "glovebox-version"

// Dir is the absolute path of an opened data directory.
type Dir string

// Catalog is where control keeps its images.
func (d Dir) Catalog() string { return filepath.Join(string(d), "catalog") }

// Artifacts is the default store of artifacts.
func (d Dir) Artifacts() string { return filepath.Join(string(d), "artifacts") }

// Database is control's SQLite file.
func (d Dir) Database() string { return filepath.Join(string(d), "glovebox.db") }

// Scratch is where control stages what tenants send it.
func (d Dir) Scratch() string { return filepath.Join(string(d), "scratch") }

// NodeID returns the id of the node that a server on this directory starts. It is
// random, so that servers which share a database by mistake don't take each
// other's sandboxes for lost.
func (d Dir) NodeID() (string, error) {
	path := filepath.Join(string(d), "node-id")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = writeOnce(path, "local-"+strings.ToLower(rand.Text()[:12])); err == nil {
			text, err = os.ReadFile(path)
		}
	}
	id := strings.TrimSpace(string(text))
	if err == nil && (!strings.HasPrefix(id, "local-") || id != filepath.Base(id)) {
		return "", fmt.Errorf("%q is damaged; restore it, with the name of the folder in volumes/", path)
	}
	return id, d.Explain(err)
}

// Images is where nodes keep unpacked images.
func (d Dir) Images() string { return filepath.Join(string(d), "images") }

// MicroVM holds the kernel and the initramfs of microVMs.
func (d Dir) MicroVM() string { return filepath.Join(string(d), "microvm") }

// Nodes holds the directories of running nodes.
func (d Dir) Nodes() string { return filepath.Join(string(d), "nodes") }

// Volumes is where a node keeps its persistent volumes. The caller has checked
// that the id is one component of a path.
func (d Dir) Volumes(nodeID string) string { return filepath.Join(string(d), "volumes", nodeID) }

// Default returns where the data goes if no setting says.
func Default() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/glovebox", nil
	}
	if share := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(share) {
		return filepath.Join(share, "glovebox"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("there is no home directory to keep data in; name one with --data-dir")
	}
	return filepath.Join(home, ".local", "share", "glovebox"), nil
}

// Open creates the directory if need be, and checks that this release can read it.
func Open(path string) (Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("can't find the working directory (%w); give --data-dir as an absolute path", err)
	}
	// The node is told the path in JSON.
	if !utf8.ValidString(path) {
		return "", fmt.Errorf("the data directory's path, %q, is not UTF-8; name another with --data-dir", path)
	}
	if err := open(path); err != nil {
		return "", Dir(path).Explain(err)
	}
	return Dir(path), nil
}

// Explain puts an error from a file in the directory in the user's terms. Any
// other error it leaves alone.
func (d Dir) Explain(err error) error {
	cause, path := error(nil), ""
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		cause, path = pathErr.Err, pathErr.Path
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		cause, path = linkErr.Err, linkErr.New
	}
	// Creating the directory may fail at one of its parents.
	if cause == nil || !within(string(d), path) && !within(path, string(d)) {
		return err
	}
	fix := "fix that"
	if errors.Is(cause, syscall.ENOSPC) {
		fix = "free some space"
	}
	return fmt.Errorf("can't use the data directory %q: %w; %s, or name another with --data-dir", string(d), cause, fix)
}

func within(directory, path string) bool {
	relative, err := filepath.Rel(directory, path)
	return err == nil && filepath.IsLocal(relative)
}

func open(path string) error {
	text, err := os.ReadFile(filepath.Join(path, versionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return create(path)
	} else if err != nil {
		return err
	}
	switch found, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || found < 1:
		return fmt.Errorf("the data directory %q has a damaged %s; restore it, or name another with --data-dir", path, versionFile)
	case found > version:
		return fmt.Errorf("the data directory %q has layout %d, and this release reads up to %d; upgrade Glovebox", path, found, version)
	}
	return nil
}

func create(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return writeOnce(filepath.Join(path, versionFile), strconv.Itoa(version))
}

// writeOnce makes a file of one line, unless another process is quicker.
func writeOnce(path, line string) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = fmt.Fprintln(file, line)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
