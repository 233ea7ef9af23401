package nodewire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func TestWorkspaceContract(t *testing.T) {
	sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
		remote, local := connectToFiles(t)
		return sandboxtest.WorkspaceFixture{
			Workspace:      remote,
			WriteAsCommand: func(path string, content []byte) { local.ApplyCommand(map[string][]byte{path: content}, nil) },
		}
	})
}

func TestPathsAreBytes(t *testing.T) {
	remote, local := connectToFiles(t)
	_, err := remote.Write(t.Context(), "caf\xe9", strings.NewReader("x"), anySize)
	must(t, errors.Join(err, remote.Rename(t.Context(), "caf\xe9", "\xff"), remote.Symlink(t.Context(), "\xfe", "\xff")))
	for _, files := range []sandbox.Workspace{local, remote} {
		resolved, resolveErr := files.Resolve(t.Context(), "\xfe")
		listing, err := files.List(t.Context(), ".", sandbox.ListOptions{})
		must(t, errors.Join(resolveErr, err))
		if resolved != "/workspace/\xff" || len(listing.Entries) != 2 || listing.Entries[0].Path != "\xfe" {
			t.Errorf("resolved %q among %+v", resolved, listing.Entries)
		}
	}
}

var aroundAChunk = []int{0, 1, chunkBytes - 1, chunkBytes, chunkBytes + 1, 3 * chunkBytes}

func TestTransfersArriveWhole(t *testing.T) {
	remote, _ := connectToFiles(t)
	for _, size := range aroundAChunk {
		content := bytes.Repeat([]byte("0123456"), size)[:size]
		_, err := remote.Write(t.Context(), "a", iotest.DataErrReader(bytes.NewReader(content)), anySize)
		must(t, err)
		var got bytes.Buffer
		if _, err := remote.Read(t.Context(), "a", &got, 1<<30); err != nil || !bytes.Equal(got.Bytes(), content) {
			t.Errorf("of %d bytes, %d came back, with %v", size, got.Len(), err)
		}
	}
}

// uploadSink reports how each upload ended: nil if it passed for complete.
type uploadSink struct {
	sandbox.Workspace
	began chan struct{}
	ended chan error
}

func (s uploadSink) Write(_ context.Context, _ string, content io.Reader, _ sandbox.WriteOptions) (sandbox.Transfer, error) {
	close(s.began)
	_, err := io.Copy(io.Discard, content)
	s.ended <- err
	return sandbox.Transfer{}, err
}

func TestBrokenUploadIsNotAShortOne(t *testing.T) {
	for name, test := range map[string]struct {
		// last is the source's last read.
		last func(*connection, context.CancelFunc) error
		want error
	}{
		"the source fails":        {func(*connection, context.CancelFunc) error { return iotest.ErrTimeout }, iotest.ErrTimeout},
		"the source is cut short": {func(*connection, context.CancelFunc) error { return io.ErrUnexpectedEOF }, io.ErrUnexpectedEOF},
		"the caller cancels":      {func(_ *connection, cancel context.CancelFunc) error { cancel(); return io.EOF }, context.Canceled},
		"the connection is lost":  {func(c *connection, _ context.CancelFunc) error { c.conn.Close(); return io.EOF }, sandbox.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range aroundAChunk {
				sink := uploadSink{began: make(chan struct{}), ended: make(chan error, 1)}
				c := connectTo(t, stubNode{files: sink})
				ctx, cancel := context.WithCancel(t.Context())
				source := io.MultiReader(bytes.NewReader(make([]byte, chunkBytes+size)), iofunc.Reader(func([]byte) (int, error) {
					<-sink.began
					return 0, test.last(c, cancel)
				}))
				_, err := c.Workspace(sandbox.Handle{}).Write(ctx, "a", source, anySize)
				if ended := <-sink.ended; ended == nil || !errors.Is(err, test.want) {
					t.Errorf("at %d bytes the node saw %v, and the caller %v", chunkBytes+size, ended, err)
				}
				cancel()
			}
		})
	}
}

func TestUploadThatBreaksAtOnceWritesNothing(t *testing.T) {
	remote, local := connectToFiles(t)
	if _, err := remote.Write(t.Context(), "a", iotest.ErrReader(iotest.ErrTimeout), anySize); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %v", err)
	}
	_, err := local.Stat(t.Context(), "a")
	wantError(t, err, sandbox.ErrNotFound, "")
}
