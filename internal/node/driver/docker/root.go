package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxTopEntries caps the binds that an image needs.
const maxTopEntries = 256

// mountPoints are the image's entries that get a file system of their own.
var mountPoints = []string{"dev", "proc", "sys", "tmp", "workspace"}

// outline splits an image. A daemon binds nothing over a container's root, so it
// gets a skeleton, as a tar file, with the links at the top. All else is bound.
func outline(root *image.Root) (skeleton []byte, binds []mount.Mount, err error) {
	entries, err := os.ReadDir(root.Path)
	if err != nil {
		return nil, nil, err
	}
	if len(entries) > maxTopEntries {
		return nil, nil, sandbox.ErrRejected.Errorf("the image has over %d entries at its top, which is too many for the mechanism docker; move them into a directory", maxTopEntries)
	}
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(root.Path, entry.Name())
		switch {
		case slices.Contains(mountPoints, name):
			header := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}
			// A tmpfs gets the mode of the directory that it covers.
			if name == "tmp" {
				header.Mode = 0o1777
			}
			err = writer.WriteHeader(header)
		case name == ".dockerenv" || !utf8.ValidString(name) || slices.Contains(root.Binds, "/"+name):
		// The daemon makes its own /etc. The store has seen to it that this link stays in the image.
		case entry.IsDir() || entry.Type().IsRegular() || name == "etc":
			binds = append(binds, readOnly(path, "/"+name))
		case entry.Type() == fs.ModeSymlink:
			header := &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777}
			if header.Linkname, err = os.Readlink(path); err == nil {
				err = writer.WriteHeader(header)
			}
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, path := range root.Binds {
		binds = append(binds, readOnly(path, path))
	}
	err = writer.Close()
	return buffer.Bytes(), binds, err
}

// readOnly leaves out the mounts beneath, which older daemons would leave writable.
func readOnly(source, target string) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true, BindOptions: &mount.BindOptions{NonRecursive: true}}
}

// importSkeleton returns the id of an image that only this machine uses.
func (m *machine) importSkeleton(ctx context.Context, skeleton []byte) (string, error) {
	// The label is written as in a Dockerfile.
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(m.Directory)
	answer, err := m.driver.daemon.ImageImport(ctx, client.ImageImportSource{Source: bytes.NewReader(skeleton), SourceName: "-"}, "",
		client.ImageImportOptions{Changes: []string{`LABEL ` + plotLabel + `="` + quoted + `"`}})
	if err != nil {
		return "", err
	}
	defer answer.Close()
	var message jsonstream.Message
	if err := json.NewDecoder(answer).Decode(&message); err != nil {
		return "", err
	} else if message.Error != nil {
		return "", message.Error
	}
	return message.Status, nil
}

// renameUser gives the sandbox's account the ids of a node without root, which
// the image can't know.
func (m *machine) renameUser() (binds []mount.Mount, err error) {
	for name, account := range map[string]string{
		"passwd": fmt.Sprintf("sandbox:x:%d:%d:sandbox:%s:/bin/sh\n", m.driver.uid, m.driver.gid, sandbox.WorkspaceRoot),
		"group":  fmt.Sprintf("sandbox:x:%d:\n", m.driver.gid),
	} {
		others, err := os.ReadFile(filepath.Join(m.Root.Path, "etc", name))
		if err != nil {
			return nil, err
		}
		// The first line that matches counts.
		path := filepath.Join(m.Directory, name)
		if err := os.WriteFile(path, append([]byte(account), others...), 0o600); err != nil {
			return nil, err
		}
		binds = append(binds, readOnly(path, "/etc/"+name))
	}
	return binds, nil
}
