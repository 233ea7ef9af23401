package client_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/glovebox-sh/glovebox/client"
)

// A user's file goes in, and a result comes out that outlives the sandbox.
func ExampleSandbox_Export() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	upload, err := c.UploadArtifact(ctx, strings.NewReader("b\na\n"), client.UploadOptions{Filename: "in.txt"})
	if err != nil {
		log.Fatal(err)
	}
	box := c.Conversation("chat-1")
	if _, err := box.Import(ctx, upload.ID, "in.txt"); err != nil {
		log.Fatal(err)
	}
	if _, err := box.Run(ctx, client.Command{Shell: "sort in.txt > out.txt"}); err != nil {
		log.Fatal(err)
	}
	ref, err := box.Export(ctx, "out.txt", client.ExportOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.ReadArtifact(ctx, ref.ID, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func TestReadArtifact(t *testing.T) {
	described := reply(http.StatusOK, fmt.Sprintf(`{"artifact_id":"a","size_bytes":6,"sha256":"%x"}`, sha256.Sum256([]byte("abcdef"))))
	cut := then(reply(http.StatusOK, "abc"), drop)
	rest := func(w http.ResponseWriter, r *http.Request) {
		equal(t, "the range", r.Header.Get("Range"), "bytes=3-")
		reply(http.StatusPartialContent, "def")(w, r)
	}
	for name, c := range map[string]struct {
		answers []http.HandlerFunc
		want    error
	}{
		"a cut is resumed":                 {answers: []http.HandlerFunc{cut, reply(http.StatusServiceUnavailable, busy), rest}},
		"so is one that looks like an end": {answers: []http.HandlerFunc{reply(http.StatusOK, "abc"), rest}},
		"a proxy drops the range":          {answers: []http.HandlerFunc{cut, reply(http.StatusOK, "abcdef")}},
		"other bytes":                      {answers: []http.HandlerFunc{reply(http.StatusOK, "abcdeX")}, want: client.ErrArtifactIntegrity},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got strings.Builder
				_, err := play(t, append([]http.HandlerFunc{described}, c.answers...)...).ReadArtifact(t.Context(), "a", &got)
				if !errors.Is(err, c.want) || err == nil && got.String() != "abcdef" {
					t.Errorf("got %q and %v, want %v", &got, err, c.want)
				}
			})
		})
	}
	t.Run("the writer's failure is not retried", func(t *testing.T) {
		s := play(t, described, reply(http.StatusOK, "abcdef"))
		_, closed := io.Pipe()
		closed.Close()
		equal(t, "the error", errorOf(s.ReadArtifact(t.Context(), "a", closed)), io.ErrClosedPipe)
		equal(t, "the number of requests", len(s.seen()), 2)
	})
}
