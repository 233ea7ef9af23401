package kernel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// metapackage depends on Debian's current kernel for virtual machines.
const metapackage = "linux-image-cloud-amd64"

// Prepare fills the directory from a kernel package, and returns the kernel's
// version. Without a package it has apt download one, which apt verifies. Nothing
// is installed, and what the directory held stays until its successor is whole.
func Prepare(ctx context.Context, directory, deb string) (version string, err error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(directory, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	// What is there is left from a preparation that was killed.
	staging := filepath.Join(directory, "staging")
	if err := cmp.Or(os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if deb == "" {
		if deb, err = download(ctx, staging); err != nil {
			return "", err
		}
	}
	found, err := unpack(ctx, deb)
	if err != nil {
		return "", err
	}
	initramfs, err := found.initramfs()
	if err != nil {
		return "", err
	}
	next, current := filepath.Join(staging, layout), filepath.Join(directory, layout)
	if err := cmp.Or(os.Mkdir(next, 0o700), writeSynced(filepath.Join(next, ImageFile), found.image), writeSynced(filepath.Join(next, InitramfsFile), initramfs)); err != nil {
		return "", err
	}
	if err = unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, current, unix.RENAME_EXCHANGE); errors.Is(err, unix.ENOENT) {
		err = os.Rename(next, current)
	}
	return found.version, err
}

func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

var currentKernel = regexp.MustCompile(`Depends: (linux-image-[0-9][a-z0-9.+~-]*)`)

func download(ctx context.Context, directory string) (string, error) {
	const fix = "on Debian, run `apt-get update`; elsewhere, download Debian's linux-image-VERSION-cloud-amd64 package, and run `glovebox microvm prepare FILE.deb`"
	apt := func(program string, args ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Env = directory, append(os.Environ(), "LC_ALL=C")
		return cmd.CombinedOutput()
	}
	dependencies, _ := apt("apt-cache", "depends", metapackage) // Any failure gives no match.
	name := currentKernel.FindSubmatch(dependencies)
	if name == nil {
		return "", fmt.Errorf("apt is missing, or knows no package %s; %s", metapackage, fix)
	}
	if output, err := apt("apt-get", "download", "-qq", string(name[1])); err != nil {
		return "", fmt.Errorf("apt could not download %s, and said %.500q; %s", name[1], bytes.TrimSpace(output), fix)
	}
	files, err := fs.Glob(os.DirFS(directory), "*.deb")
	if err != nil || len(files) != 1 {
		return "", fmt.Errorf("apt downloaded %d packages in place of one; %s", len(files), fix)
	}
	return filepath.Join(directory, files[0]), nil
}

func unpack(ctx context.Context, deb string) (*contents, error) {
	file, err := os.Open(deb)
	if err != nil {
		return nil, fmt.Errorf("can't read the package %q: %s", deb, sandbox.Cause(err))
	}
	defer file.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "dpkg-deb", "--fsys-tarfile", "/dev/stdin")
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = file, &complaint, time.Second
	files, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("can't run dpkg-deb (%w); install the package dpkg", err)
	}
	found, readErr := readContents(files)
	if readErr == nil {
		_, readErr = io.Copy(io.Discard, files)
	} else {
		cancel()
	}
	if err := cmp.Or(readErr, cmd.Wait()); err != nil {
		return nil, fmt.Errorf("%q is not a whole Debian package (%.300s); download it again", deb, cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return found, nil
}
