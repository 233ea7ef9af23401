package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

const (
	kindFile   = "file"
	maxListing = 100_000
)

// ErrTruncated comes with the first 100,000 entries of a listing that has more.
var ErrTruncated = errors.New("the listing has over 100,000 entries; list each directory by itself")

// FileInfo describes something in a workspace.
type FileInfo struct {
	record `json:"-"`

	// Path is relative to the workspace.
	Path string `json:"path"`
	// Kind is file, directory, symlink, fifo or socket.
	Kind       string    `json:"kind"`
	SizeBytes  int64     `json:"size_bytes"`
	Executable bool      `json:"executable"`
	ModifiedAt time.Time `json:"modified_at"`
	// SHA256 is in hex. Only [Sandbox.WriteFile] sets it.
	SHA256 string `json:"sha256,omitzero"`
}

func (f *FileInfo) read(text []byte) error {
	var wire struct {
		FileInfo

		PathBase64 []byte `json:"path_base64"`
	}
	err := unmarshal(text, &wire)
	*f = wire.FileInfo
	f.Path = exact(f.Path, wire.PathBase64)
	return err
}

func (s *Sandbox) fileRequest(method, route, path string) request {
	return s.request(method, route).with("path", path).with("configuration_id", s.configuration)
}

// WriteFile streams content to a file, which appears whole or not at all. Here and
// in the other methods, a path is relative to the workspace or begins with
// /workspace/. Of the mode, only whether it is executable is kept. After an error,
// one read of content may still be under way.
func (s *Sandbox) WriteFile(ctx context.Context, path string, content io.Reader, mode fs.FileMode) (*FileInfo, error) {
	r := s.fileRequest(http.MethodPut, "files", path).with("executable", strconv.FormatBool(mode&0o111 != 0)).onlyOnce()
	r.stream = content
	return fetch[FileInfo](ctx, s.client, r)
}

// Open streams a file, until ctx ends or the reader is closed. The reader returns
// [io.EOF] only if it has given the whole file, so use nothing of it before then.
func (s *Sandbox) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	r := s.fileRequest(http.MethodGet, "files", path)
	d := &download{ctx: ctx, sandbox: s, path: path, digest: sha256.New()}
	if err := s.client.retrier(r).do(ctx, func() (err error) {
		d.response, err = s.client.send(ctx, r) //nolint:bodyclose // The download closes it.
		return err
	}); err != nil {
		return nil, err
	}
	return d, nil
}

// ReadFile returns the whole of a file. Use [Sandbox.Open] if it may be large.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	file, err := s.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return content, nil
}

// List describes what a directory holds, in byte order, or else the one file at
// the path. The workspace itself is ".". See also [ErrTruncated].
func (s *Sandbox) List(ctx context.Context, path string) ([]*FileInfo, error) {
	return s.list(ctx, s.fileRequest(http.MethodGet, "entries", path))
}

// ListAll is [Sandbox.List], with all that the directories below hold.
func (s *Sandbox) ListAll(ctx context.Context, path string) ([]*FileInfo, error) {
	return s.list(ctx, s.fileRequest(http.MethodGet, "entries", path).with("recursive", "true"))
}

func (s *Sandbox) list(ctx context.Context, r request) ([]*FileInfo, error) {
	found, err := fetch[page](ctx, s.client, r.with("limit", strconv.Itoa(maxListing)))
	if err != nil {
		return nil, err
	}
	entries, err := decodeAll[FileInfo](s.client, found)
	if err == nil && found.Truncated {
		err = ErrTruncated
	}
	return entries, err
}

// Remove deletes a file, a link, or a directory with all that it holds.
func (s *Sandbox) Remove(ctx context.Context, path string) error {
	return s.client.perform(ctx, s.fileRequest(http.MethodDelete, "files", path).onlyOnce())
}

// Mkdir makes a directory and its parents, unless they exist.
func (s *Sandbox) Mkdir(ctx context.Context, path string) error {
	return s.client.perform(ctx, s.fileRequest(http.MethodPut, "directories", path))
}

// Symlink makes path a symbolic link to target. The order is that of [os.Symlink].
func (s *Sandbox) Symlink(ctx context.Context, target, path string) error {
	return s.client.perform(ctx, s.fileRequest(http.MethodPut, "links", path).with("target", target).onlyOnce())
}
