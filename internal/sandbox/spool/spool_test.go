package spool

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// drain reads every page after a cursor.
func drain(t *testing.T, s *Spool, after sandbox.AuditCursor) (events []sandbox.AuditEvent, gaps int) {
	for {
		page := s.Read(after)
		if len(page.Events) > sandbox.MaxAuditEvents {
			t.Fatalf("a page has %d events", len(page.Events))
		}
		if page.Gap {
			gaps++
		}
		if len(page.Events) == 0 {
			return events, gaps
		}
		events, after = append(events, page.Events...), page.Next
	}
}

func TestCursors(t *testing.T) {
	for name, test := range map[string]struct {
		added       int64
		spool       string
		position    int64
		first, gaps int
	}{
		"empty":                   {0, "", 0, 0, 0},
		"full":                    {Capacity, "", 0, 0, 0},
		"overflowed":              {Capacity + 1, "", 0, 1, 1},
		"just kept up":            {Capacity + 7, "own", 7, 7, 0},
		"just fell behind":        {Capacity + 7, "own", 6, 7, 1},
		"at the end":              {5, "own", 5, 5, 0},
		"past the end":            {5, "own", 6, 0, 1},
		"negative":                {5, "own", -1, 0, 1},
		"before a restart":        {5, "other", 3, 0, 1},
		"before a restart, empty": {0, "other", 0, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := &Spool{id: "own"}
			for i := range test.added {
				s.add(sandbox.AuditEvent{Dropped: i})
			}
			events, gaps := drain(t, s, sandbox.AuditCursor{Spool: test.spool, Position: test.position})
			if want := int(test.added) - test.first; len(events) != want || gaps != test.gaps {
				t.Fatalf("got %d events and %d gaps, want %d and %d", len(events), gaps, want, test.gaps)
			}
			for i, event := range events {
				if event.Dropped != int64(test.first+i) {
					t.Fatalf("event %d is in the place of %d", event.Dropped, test.first+i)
				}
			}
		})
	}
}

func TestOneSandboxCannotFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New()
		noisy, quiet := s.NewShare("noisy"), s.NewShare("quiet")
		run := func(share *Share, commandID string, decisions int) {
			for range decisions {
				share.Record(commandID, sandbox.EgressDecision{})
			}
			share.EndCommand(commandID)
		}
		run(noisy, "flood", 100_000)
		run(quiet, "other", 1)
		time.Sleep(time.Second)
		run(noisy, "later", 13)

		type tally struct{ kept, summaries, dropped int64 }
		got := map[string]tally{}
		events, gaps := drain(t, s, sandbox.AuditCursor{})
		for _, event := range events {
			key := event.SandboxID + "/" + event.CommandID
			count := got[key]
			if event.Egress != nil {
				count.kept++
			} else {
				count.summaries++
			}
			count.dropped += event.Dropped
			got[key] = count
		}
		want := map[string]tally{"noisy/flood": {10_000, 1, 90_000}, "quiet/other": {1, 0, 0}, "noisy/later": {10, 1, 3}}
		if !maps.Equal(got, want) || gaps != 0 {
			t.Errorf("got %v and %d gaps, want %v", got, gaps, want)
		}
	})
}
