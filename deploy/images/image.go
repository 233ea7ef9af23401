package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	programDirectory = "usr/local/bin"
	// nonRoot is the user that images without an operating system have by convention.
	nonRoot = "65532:65532"
)

// directories holds the parents of the files, and the quota sidecar's mount point.
var directories = []string{"etc", "etc/ssl", "etc/ssl/certs", "mnt", "usr", "usr/local", programDirectory}

type builder struct{ programs, certificates, architecture string }

// image has the same digest whenever its files are the same.
func (b builder) image(programs []string) (v1.Image, error) {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	var errs []error
	for _, directory := range directories {
		errs = append(errs, files.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: directory + "/", Mode: 0o755}))
	}
	errs = append(errs, addFile(files, "etc/ssl/certs/ca-certificates.crt", 0o644, b.certificates))
	for _, program := range programs {
		errs = append(errs, addFile(files, programDirectory+"/"+program, 0o755, filepath.Join(b.programs, program)))
	}
	if err := errors.Join(append(errs, files.Close())...); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: b.architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: nonRoot, Env: []string{"PATH=/" + programDirectory}, Entrypoint: []string{"/" + programDirectory + "/" + programs[0]}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func addFile(to *tar.Writer, name string, mode int64, source string) error {
	content, err := os.ReadFile(source)
	if err == nil {
		err = to.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))})
	}
	if err == nil {
		_, err = to.Write(content)
	}
	return err
}
