package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	docDirectory = "usr/share/doc/glovebox/"
	settingsFile = "etc/glovebox/glovebox.yaml"
)

// debPlaces says where the package puts the archive's files that aren't documents.
var debPlaces = map[string]string{
	"completions/glovebox":      "usr/share/bash-completion/completions/glovebox",
	"completions/_glovebox":     "usr/share/zsh/vendor-completions/_glovebox",
	"completions/glovebox.fish": "usr/share/fish/vendor_completions.d/glovebox.fish",
	"LICENSE":                   docDirectory + "copyright",
}

// debSources holds those of deploy/debian, by their places.
var debSources = map[string]string{
	"lib/systemd/system/glovebox.service":         "glovebox.service",
	"lib/systemd/system/glovebox-node.service":    "glovebox-node.service",
	"lib/systemd/system/glovebox-control.service": "glovebox-control.service",
	"usr/lib/sysusers.d/glovebox.conf":            "sysusers.conf",
	settingsFile:                                  "glovebox.yaml",
	"DEBIAN/postinst":                             "postinst",
	"DEBIAN/prerm":                                "prerm",
}

const debControl = `Package: glovebox
Version: %s
Architecture: %s
Maintainer: The Glovebox project
Installed-Size: %d
Depends: ca-certificates, e2fsprogs
Recommends: mmdebstrap
Section: admin
Priority: optional
Homepage: https://github.com/glovebox-sh/glovebox
Description: sandboxes for the code that AI agents write
 Each sandbox gets its own kernel, hard limits, no credentials and no network.
`

func (b *build) writeDeb(out, scratch string) (string, error) {
	files, size := tree{}, 0
	for name, f := range b.files {
		place, placed := debPlaces[name]
		if strings.HasPrefix(name, "bin/") {
			place = "usr/" + name
		} else if !placed {
			place = docDirectory + name
		}
		files[place], size = f, size+len(f.content)
	}
	for place, source := range debSources {
		if err := files.copy(place, filepath.Join("deploy/debian", source)); err != nil {
			return "", err
		}
	}
	// To dpkg a hyphen begins a revision, and a tilde is what sorts before a release.
	version := strings.ReplaceAll(b.version, "-", "~")
	files["DEBIAN/control"] = file{content: fmt.Appendf(nil, debControl, version, b.architecture, size>>10)}
	files["DEBIAN/conffiles"] = file{content: []byte("/" + settingsFile + "\n")}
	if err := files.lay(scratch); err != nil {
		return "", err
	}
	path := filepath.Join(out, fmt.Sprintf("glovebox_%s_%s.deb", version, b.architecture))
	_, err := output(append(os.Environ(), fmt.Sprint("SOURCE_DATE_EPOCH=", b.at.Unix())), "dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", scratch, path)
	return path, err
}

// lay writes the files under a directory, with their own modes whatever the umask.
func (t tree) lay(top string) error {
	for name, f := range t {
		path := filepath.Join(top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, f.content, 0o600), os.Chmod(path, f.mode())); err != nil {
			return err
		}
	}
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o755)
		}
		return err
	})
}
