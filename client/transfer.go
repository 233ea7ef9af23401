package client

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
)

// upload is a reader whose failure is kept apart from that of whatever it is copied to.
type upload struct {
	reader  io.Reader
	failure atomic.Pointer[error]
}

func (u *upload) Read(data []byte) (int, error) {
	count, err := u.reader.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		u.failure.Store(&err)
	}
	return count, err
}

// body returns the content, to be closed when sent. It comes through a pipe, as
// net/http would wait on a stalled reader even after ctx had ended.
func (u *upload) body(ctx context.Context) io.ReadCloser {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, u)
		writer.CloseWithError(err)
	}()
	return reader
}

// lengthOf returns what is left in a reader, or -1. Given a length, the server can
// refuse what is too large before it is sent.
func lengthOf(reader io.Reader) int64 {
	switch reader := reader.(type) {
	case *bytes.Reader:
		return int64(reader.Len())
	case *strings.Reader:
		return int64(reader.Len())
	case *os.File:
		info, statErr := reader.Stat()
		offset, seekErr := reader.Seek(0, io.SeekCurrent)
		// A file under /proc claims to be empty.
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() && info.Size() > offset {
			return info.Size() - offset
		}
	}
	return -1
}

// download is a file's content, which it checks before it reports the end.
type download struct {
	ctx      context.Context
	sandbox  *Sandbox
	path     string
	response *http.Response

	digest hash.Hash
	size   int64
	err    error
}

func (d *download) Read(data []byte) (int, error) {
	if d.err != nil {
		return 0, d.err
	}
	count, err := d.response.Body.Read(data)
	d.digest.Write(data[:count])
	d.size += int64(count)
	if errors.Is(err, io.EOF) {
		err = d.check()
	} else if err == nil {
		return count, nil
	}
	if d.err = io.EOF; err != nil {
		d.err = fmt.Errorf("the download of %q can't be taken as whole (%w); download it again", d.path, err)
	}
	return count, d.err
}

func (d *download) check() error {
	if want := d.response.Trailer.Get("Glovebox-Sha256"); want != "" {
		if !strings.EqualFold(want, hex.EncodeToString(d.digest.Sum(nil))) {
			return errors.New("its SHA-256 is not the server's")
		}
		return nil
	}
	// A proxy that drops the trailer may also pass off a cut reply as a whole one.
	entries, err := d.sandbox.List(d.ctx, d.path)
	if err == nil && (len(entries) != 1 || entries[0].Kind != kindFile || entries[0].SizeBytes != d.size) {
		err = fmt.Errorf("it came with no digest, and no file of %d bytes is there", d.size)
	}
	return err
}

func (d *download) Close() error { return d.response.Body.Close() }
