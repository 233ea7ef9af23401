package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tree holds files by their paths in a package.
type tree map[string]file

type file struct {
	content    []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// copy adds a file, or all the files beneath a directory.
func (t tree) copy(name, source string) error {
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(path)
		t[name+strings.TrimPrefix(path, source)] = file{content, info.Mode()&0o100 != 0}
		return err
	})
}

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

func (b *build) writeArchive(out string) (string, error) {
	top := fmt.Sprintf("glovebox-%s-%s-%s", b.version, b.system, b.architecture)
	path, write := filepath.Join(out, top+".tar.gz"), b.writeTar
	if b.system == "windows" {
		path, write = filepath.Join(out, top+".zip"), b.writeZip
	}
	to, err := os.Create(path)
	if err != nil {
		return "", err
	}
	return path, errors.Join(write(to, top), to.Close())
}

func (b *build) writeTar(to io.Writer, top string) error {
	compressor := gzip.NewWriter(to)
	archive := tar.NewWriter(compressor)
	for _, name := range b.files.names() {
		f := b.files[name]
		if err := archive.WriteHeader(&tar.Header{Name: top + "/" + name, Mode: int64(f.mode()), Size: int64(len(f.content)), ModTime: b.at}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressor.Close())
}

func (b *build) writeZip(to io.Writer, top string) error {
	archive := zip.NewWriter(to)
	for _, name := range b.files.names() {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: top + "/" + name, Method: zip.Deflate, Modified: b.at})
		if err != nil {
			return err
		}
		if _, err := entry.Write(b.files[name].content); err != nil {
			return err
		}
	}
	return archive.Close()
}
