package bridge

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
)

// newBridge returns a bridge whose calls get the result 1 after the delay.
func newBridge(delay time.Duration) *Bridge {
	ledger := new(calls.Ledger)
	ledger.StartTimeout(time.Hour, time.Time{})
	b := New(ledger, func(call sandbox.BridgeCall) {
		time.AfterFunc(delay, func() {
			if err := ledger.Answer(call.Ordinal, sandbox.BridgeAnswer{Result: []byte("1")}); err != nil {
				panic(err)
			}
		})
	})
	b.token = testToken
	return b
}

// oneWay is a script that sends all that it has, and then only reads.
type oneWay struct {
	io.Reader
	io.Writer
}

func (oneWay) Close() error { return nil }

func ofSize(size int) string {
	const empty = `,"arguments":{"a":""}`
	return with(empty[:len(empty)-2] + strings.Repeat("x", size-len(with(empty))) + `"}`)
}

func TestLines(t *testing.T) {
	const most = sandbox.MaxBridgeRequestBytes
	for name, test := range map[string]struct {
		input             string
		results, tooLarge int
	}{
		"no last line break":     {input: with(``), results: 1},
		"CRLF, BOMs and blanks":  {input: "\uFEFF" + with(``) + "\r\n\r\n \n\uFEFF" + with(``) + "\r\n", results: 2},
		"the largest":            {input: "\uFEFF" + ofSize(most) + "\r\n" + ofSize(most), results: 2},
		"one byte more":          {input: ofSize(most+1) + "\n" + with(``), results: 1, tooLarge: 1},
		"far more":               {input: ofSize(5*most) + "\n" + with(``), results: 1, tooLarge: 1},
		"a request in its tail":  {input: strings.Repeat(" ", bufferBytes) + with(``) + "\n", tooLarge: 1},
		"padding past the limit": {input: "\uFEFF" + ofSize(most) + " \r\n", tooLarge: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var output bytes.Buffer
				newBridge(time.Second).Serve(t.Context(), oneWay{iotest.HalfReader(strings.NewReader(test.input)), &output})
				got := output.String()
				if strings.Count(got, `"result":1}`) != test.results || strings.Count(got, calls.TooLarge) != test.tooLarge || strings.Count(got, "\n") != test.results+test.tooLarge {
					t.Errorf("got %s", got)
				}
			})
		})
	}
}

func TestAFloodCostsABoundedAmount(t *testing.T) {
	const seconds = 10
	const allowed = lineBurst + seconds*linesPerSecond
	repeat := with(`,"ordinal":1`) + "\n"
	for name, test := range map[string]struct {
		piece string
		reads bool
		delay time.Duration
		most  int64
	}{
		"of bad lines":                   {piece: "{\n", reads: true, most: allowed},
		"of blank lines":                 {piece: "\n", reads: true, most: allowed},
		"of one line":                    {piece: strings.Repeat("x", bufferBytes), reads: true, most: allowed},
		"of repeats":                     {piece: repeat, reads: true, most: allowed},
		"of bad lines, unread":           {piece: "{\n", most: 1},
		"of repeats, unread":             {piece: repeat, most: maxOwedAnswers + 1},
		"of repeats that have no answer": {piece: repeat, reads: true, delay: time.Hour, most: maxOwedAnswers + 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				script, node := net.Pipe()
				var taken atomic.Int64
				go func() {
					for _, err := io.WriteString(script, test.piece); err == nil && taken.Add(1) < 2*allowed; {
						_, err = io.WriteString(script, test.piece)
					}
				}()
				if test.reads {
					go func() { _, _ = io.Copy(io.Discard, script) }() // Until the node hangs up.
				}
				// It must return at the kill, and leave no goroutine in the bubble.
				ctx, kill := context.WithCancel(t.Context())
				time.AfterFunc(seconds*time.Second, kill)
				newBridge(test.delay).Serve(ctx, node)
				if got := taken.Load(); got == 0 || got > test.most+1 {
					t.Errorf("the node took %d pieces, want at most %d", got, test.most+1)
				}
			})
		})
	}
}
