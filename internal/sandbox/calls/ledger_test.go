package calls

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func place(t *testing.T, l *Ledger) *Call {
	t.Helper()
	call, refusal := l.Place(sandbox.BridgeCall{Ordinal: NextOrdinal}, func(sandbox.BridgeCall) {})
	if refusal != nil {
		t.Fatal(refusal)
	}
	return call
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHoldsMoveTheTimeout(t *testing.T) {
	// A step is at so many seconds: h holds a call, and a answers it. The timeout is 10 s.
	for name, test := range map[string]struct {
		steps          string
		deadline, want time.Duration
	}{
		"a call that isn't held":    {steps: "5a1", want: 10},
		"a hold":                    {steps: "2h1 52a1", want: 60},
		"holds that overlap":        {steps: "2h1 10h2 20a1 52a2", want: 60},
		"holds in turn":             {steps: "2h1 22a1 25h2 55a2", want: 60},
		"a hold lapses":             {steps: "2h1", want: 310},
		"holding again":             {steps: "2h1 200h1 305h1", want: 310},
		"an answer after the lapse": {steps: "2h1 303h2 304a1 313a2", want: 320},
		"holding an answered call":  {steps: "1a1 2h1", want: 10},
		"a hold after the timeout":  {steps: "11h1", want: 10},
		"held at the deadline":      {steps: "2h1", deadline: 30, want: 30},
		"answered just before it":   {steps: "2h1 29a1", deadline: 30, want: 30},
		"a far deadline":            {steps: "2h1 52a1", deadline: 100, want: 60},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l Ledger
				defer l.Close()
				began, deadline := time.Now(), time.Time{}
				if test.deadline > 0 {
					deadline = began.Add(test.deadline * time.Second)
				}
				timedOut, ended := l.StartTimeout(10*time.Second, deadline), make(chan time.Time, 1)
				go func() { ended <- <-timedOut }()
				place(t, &l)
				place(t, &l)
				for step := range strings.FieldsSeq(test.steps) {
					var at, ordinal int64
					var action rune
					_, err := fmt.Sscanf(step, "%d%c%d", &at, &action, &ordinal)
					must(t, err)
					time.Sleep(time.Until(began.Add(time.Duration(at) * time.Second)))
					if action == 'h' {
						must(t, l.Hold(ordinal))
					} else {
						must(t, l.Answer(ordinal, sandbox.BridgeAnswer{ErrorCode: "E"}))
					}
				}
				if got := (<-ended).Sub(began); got != test.want*time.Second {
					t.Errorf("it timed out after %s, want %d s", got, test.want)
				}
			})
		})
	}
}

func TestLargeAnswersShareTheirRoom(t *testing.T) {
	room := semaphore.NewWeighted(3 * smallAnswerBytes)
	kept := func(l *Ledger, size int) bool {
		call := place(t, l)
		must(t, l.Answer(call.request.Ordinal, sandbox.BridgeAnswer{Result: []byte(strings.Repeat("1", size))}))
		return !strings.Contains(string(call.Line()), Unavailable)
	}
	one, other := &Ledger{Room: room}, &Ledger{Room: room}
	if !kept(one, 3*smallAnswerBytes-100) || kept(other, 2*smallAnswerBytes) || !kept(other, 1000) {
		t.Error("want the first large answer and the small one kept, and no other")
	}
	one.Close()
	one.Close()
	if !kept(other, 2*smallAnswerBytes) {
		t.Error("a command that has ended still holds its room")
	}
	if _, refusal := one.Place(sandbox.BridgeCall{Ordinal: 1}, nil); refusal == nil {
		t.Error("a command that has ended made a call")
	}
}
