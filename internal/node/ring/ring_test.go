package ring

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Each byte says which stream it is on, so that one comparison checks both.
var letters = map[sandbox.Stream]string{sandbox.Stdout: "abcdefg", sandbox.Stderr: "ABCDEFG"}

func TestAnyReadIsASliceOfWhatWasWritten(t *testing.T) {
	const size = 100_000
	random, r := rand.New(rand.NewPCG(1, 2)), New(size)
	var written []byte
	for range 2000 {
		stream := []sandbox.Stream{sandbox.Stdout, sandbox.Stderr}[random.IntN(2)]
		data := make([]byte, 1+random.IntN(1<<random.IntN(15)))
		for i := range data {
			data[i] = letters[stream][random.IntN(7)]
		}
		written = append(written, data...)
		r.Append(stream, data, nil)

		offset, most := max(r.End()-random.Int64N(2*size), 0), random.Int64N(size)
		output := r.Read(offset, most)
		var got []byte
		for _, chunk := range output.Chunks {
			if len(bytes.Trim(chunk.Data, letters[chunk.Stream])) > 0 || len(chunk.Data) == 0 {
				t.Fatalf("a chunk of %s holds %q", chunk.Stream, chunk.Data)
			}
			got = append(got, chunk.Data...)
		}
		from := offset + output.Skipped
		if to := min(from+most, int64(len(written))); output.Next != to || !bytes.Equal(got, written[from:to]) {
			t.Fatalf("%d bytes from %d skipped %d, gave %d and go on at %d, of %d", most, offset, output.Skipped, len(got), output.Next, len(written))
		}
		if r.Cost() > size || output.Skipped > 0 && r.End()-from < size/2 {
			t.Fatalf("it costs %d, and keeps %d", r.Cost(), r.End()-from)
		}
	}
}

func TestAlternatingBytesStayWithinTheSize(t *testing.T) {
	r := New(6500)
	for range 10_000 {
		r.Append(sandbox.Stdout, []byte("a"), nil)
		r.Append(sandbox.Stderr, []byte("A"), nil)
	}
	if chunks := len(r.Read(0, 1<<20).Chunks); chunks != 100 {
		t.Errorf("it keeps %d chunks", chunks)
	}
}

func TestWhoTheWriterWaitsFor(t *testing.T) {
	const chunk = 30_000
	for name, test := range map[string]struct {
		before, aSecondLater func(*Ring, chan struct{})
		want                 time.Duration
	}{
		"nobody":              {want: 0},
		"a reader that stops": {before: hold("r", 0), want: time.Minute},
		"one that is ahead":   {before: hold("r", chunk), want: 0},
		"one that reads on":   {hold("r", 0), hold("r", chunk), time.Second},
		"one of two":          {hold("r", 0), hold("other", chunk), time.Minute},
		"one that leaves":     {hold("r", 0), func(r *Ring, _ chan struct{}) { r.Hold("r", 0, 0) }, time.Second},
		"a kill":              {hold("r", 0), func(_ *Ring, hurry chan struct{}) { close(hurry) }, time.Second},
		"one that is to come": {func(r *Ring, _ chan struct{}) { r.Await(time.Minute) }, hold("r", chunk), time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, hurry, began := New(2*chunk+1000), make(chan struct{}), time.Now()
				if test.before != nil {
					test.before(r, hurry)
				}
				if test.aSecondLater != nil {
					time.AfterFunc(time.Second, func() { test.aSecondLater(r, hurry) })
				}
				for range 3 {
					r.Append(sandbox.Stdout, make([]byte, chunk), hurry)
				}
				if waited := time.Since(began); waited != test.want || r.Read(0, 0).Skipped != chunk {
					t.Errorf("it waited for %s, and dropped %d bytes", waited, r.Read(0, 0).Skipped)
				}
			})
		})
	}
}

func hold(name string, offset int64) func(*Ring, chan struct{}) {
	return func(r *Ring, _ chan struct{}) { r.Hold(name, offset, time.Minute) }
}
