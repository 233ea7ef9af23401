// Package kernel makes the two files that a microVM boots from.
//
// [Prepare] takes a kernel and its modules from a Debian package, once. A node
// adds its own guest with [Assemble] at each start, so that an upgrade of Glovebox
// needs no new preparation.
package kernel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cavaliergopher/cpio"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The files of both.
const (
	ImageFile     = "kernel"
	InitramfsFile = "initramfs"
)

// layout names the directory that holds them, and changes with anything that
// makes what was prepared unfit.
const layout = "v1"

// Assemble makes a new directory, which anyone may read, with the prepared kernel
// and an initramfs whose init is the guest.
func Assemble(directory, prepared, guest string) error {
	// One handle for both files, as they may be replaced meanwhile.
	source, err := os.OpenRoot(filepath.Join(prepared, layout))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the mechanism microvm has no kernel yet; run `glovebox microvm prepare`, with the same data directory")
	} else if err != nil {
		return err
	}
	defer source.Close()
	image, imageErr := source.ReadFile(ImageFile)
	modules, modulesErr := source.ReadFile(InitramfsFile)
	if err := cmp.Or(imageErr, modulesErr); err != nil {
		return fmt.Errorf("the prepared kernel is damaged (%s); run `glovebox microvm prepare` again", sandbox.Cause(err))
	}
	program, err := os.ReadFile(guest)
	if err != nil {
		return err
	}
	// Linux unpacks one archive after another.
	init, err := archive(member{"init", cpio.TypeReg | 0o755, program})
	if err != nil {
		return err
	}
	errs := []error{os.Mkdir(directory, 0o700), os.Chmod(directory, 0o755)}
	for name, content := range map[string][]byte{ImageFile: image, InitramfsFile: append(modules, init...)} {
		path := filepath.Join(directory, name)
		errs = append(errs, os.WriteFile(path, content, 0o600), os.Chmod(path, 0o644))
	}
	return cmp.Or(errs...)
}

// member is a file or a directory of an initramfs.
type member struct {
	name    string
	mode    cpio.FileMode
	content []byte
}

func archive(members ...member) ([]byte, error) {
	var buffer bytes.Buffer
	writer := cpio.NewWriter(&buffer)
	for _, m := range members {
		if err := writer.WriteHeader(&cpio.Header{Name: m.name, Mode: m.mode, Size: int64(len(m.content))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(m.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}
