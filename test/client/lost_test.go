//go:build linux

package client_test

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/client"
)

// through returns a client whose replies pass through a proxy, where relay copies
// each body. If relay returns false, the connection is cut.
func (w *world) through(t *testing.T, relay func(to io.Writer, from io.Reader) bool, options ...client.Option) *client.Client {
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		onward, err := http.NewRequestWithContext(r.Context(), r.Method, w.URL()+r.RequestURI, r.Body)
		if err != nil {
			panic(err)
		}
		onward.Header = r.Header
		response, err := http.DefaultTransport.RoundTrip(onward)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer response.Body.Close()
		maps.Copy(reply.Header(), response.Header)
		reply.WriteHeader(response.StatusCode)
		if !relay(iofunc.Writer(func(data []byte) (int, error) {
			defer reply.(http.Flusher).Flush()
			return reply.Write(data)
		}), response.Body) {
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(proxy.Close)
	return must(client.New(proxy.URL, append(options, client.WithAPIKey(w.key))...))(t)
}

func (w *world) testLostReplies(t *testing.T) {
	ctx, labels := t.Context(), map[string]string{"test": "lost"}
	var replies atomic.Int64
	loseEveryOther := func(to io.Writer, from io.Reader) bool {
		lose := replies.Add(1)%2 == 1
		if lose {
			to = io.Discard
		}
		return errorOf(io.Copy(to, from)) == nil && !lose
	}
	lossy := w.through(t, loseEveryOther)
	info := must(lossy.CreateSandbox(ctx, client.SandboxSpec{Labels: labels}))(t)
	equal(t, "the sandboxes made", each(t, w.Sandboxes(ctx, labels), sandboxID), []string{info.ID})
	box := w.Sandbox(info.ID)

	equal(t, "the output", must(lossy.Sandbox(info.ID).Run(ctx, client.Command{Shell: "echo x >> n; echo done"}))(t).Stdout, "done\n")
	equal(t, "n", string(must(box.ReadFile(ctx, "n"))(t)), "x\n")
	equal(t, "the replies", replies.Load(), 4)

	if _, err := w.through(t, loseEveryOther, client.WithRetries(0)).Sandbox(info.ID).Run(ctx, client.Command{Shell: "echo x >> m"}); err == nil {
		t.Error("with no retries, a lost reply is not an error")
	}
	equal(t, "m", string(must(box.ReadFile(ctx, "m"))(t)), "x\n")

	// This one cuts each stream in the middle of its second piece of output.
	var cuts atomic.Int64
	choppy := w.through(t, func(to io.Writer, from io.Reader) bool {
		for lines, outputs := bufio.NewScanner(from), 0; lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "event: std") {
				outputs++
			}
			if outputs == 2 && lines.Text() == "" {
				cuts.Add(1)
				return false
			}
			_, _ = io.WriteString(to, lines.Text()+"\n")
		}
		return true
	})
	var output strings.Builder
	must(choppy.Sandbox(info.ID).Run(ctx, client.Command{Shell: "for i in 1 2 3 4 5; do echo $i; sleep 0.1; done", Stdout: &output}))(t)
	equal(t, "the output, and whether it was cut", []any{output.String(), cuts.Load() > 0}, []any{"1\n2\n3\n4\n5\n", true})

	// Neither proxy passes trailers on, and this one ends a cut reply as if it were whole.
	short := w.through(t, func(to io.Writer, from io.Reader) bool {
		return errorOf(io.Copy(to, io.LimitReader(from, 1000))) == nil
	}).Sandbox(info.ID)
	must(box.WriteFile(ctx, "long", strings.NewReader(strings.Repeat("x", 2000)), 0o644))(t)
	equal(t, "n, with no trailer", string(must(short.ReadFile(ctx, "n"))(t)), "x\n")
	if content, err := short.ReadFile(ctx, "long"); err == nil {
		t.Errorf("%d bytes of 2000 passed for the file", len(content))
	}
	succeed(t, box.Destroy(ctx))
}
