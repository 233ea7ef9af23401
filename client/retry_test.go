package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/client"
)

func TestWhatIsRetried(t *testing.T) {
	for name, test := range map[string]struct {
		answer   http.HandlerFunc
		attempts int
		least    time.Duration
	}{
		"a lost reply":        {drop, 8, 10 * time.Second},
		"a cut reply":         {then(reply(201, `{"id":`), drop), 8, 10 * time.Second},
		"503":                 {reply(503, busy, "Retry-After", "20"), 8, 140 * time.Second},
		"a date to wait for":  {reply(503, busy, "Retry-After", "Sat, 01 Jan 2000 00:00:25 GMT"), 8, 35 * time.Second},
		"a proxy's 502":       {reply(502, "<html>"), 8, 10 * time.Second},
		"a proxy's 429":       {reply(429, "slow down"), 8, 10 * time.Second},
		"a long Retry-After":  {reply(503, busy, "Retry-After", "3600"), 1, 0},
		"a full quota":        {reply(429, `{"error":{"code":"QuotaExceeded"}}`, "Retry-After", "1"), 1, 0},
		"a refusal":           {reply(422, `{"error":{"code":"ValidationError"}}`), 1, 0},
		"500":                 {reply(500, `{"error":{"code":"InternalError"}}`), 1, 0},
		"another site's page": {reply(200, "<html>"), 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := play(t, test.answer), time.Now()
				if _, err := s.CreateSandbox(t.Context(), client.SandboxSpec{}); err == nil {
					t.Error("there is no error")
				}
				equal(t, "the number of attempts", len(s.seen()), test.attempts)
				if took := time.Since(began); took < test.least || took > test.least*3/2 {
					t.Errorf("it took %s, want about %s", took, test.least)
				}
				for _, r := range s.requests {
					if key := r.Header.Get("Idempotency-Key"); key == "" || key != s.requests[0].Header.Get("Idempotency-Key") {
						t.Errorf("an attempt has the key %q", key)
					}
				}
			})
		})
	}
}

func TestWhatIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		for i, call := range []func(*script) error{
			func(s *script) error { return errorOf(s.Sandbox("s").WriteFile(ctx, "f", strings.NewReader("x"), 0)) },
			func(s *script) error { return errorOf(s.ImportImage(ctx, "i", strings.NewReader("x"), nil)) },
			func(s *script) error { return errorOf(s.UpdateConfiguration(ctx, &client.Configuration{ID: "c"})) },
			func(s *script) error { return s.Sandbox("s").Remove(ctx, "f") },
			func(s *script) error { return s.Sandbox("s").Symlink(ctx, "f", "l") },
			func(s *script) error { return s.Conversation("c").Destroy(ctx) },
			func(s *script) error { return s.DeleteConversation(ctx, "c") },
			func(s *script) error { return s.DeleteClass(ctx, "c") },
			func(s *script) error { return s.DeletePolicy(ctx, "p") },
			func(s *script) error { return s.DeleteImage(ctx, "i") },
			func(s *script) error { return s.DeleteConfiguration(ctx, "c", "") },
		} {
			// It is on a connection used before that net/http makes repeats of its own.
			s := play(t, reply(200, "{}"), drop)
			equal(t, "readiness", s.Ready(ctx), nil)
			if err := call(s); err == nil || len(s.seen()) != 2 {
				t.Errorf("call %d made %q, and returned %v", i, s.seen(), err)
			}
		}
	})
}

func TestOutputResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(t,
			drop,
			then(events(started+stdout(1, "a")+"id: 2\nevent: stdout\ndata: {\"text\":\"cut\"}\n"), drop),
			events(started+stdout(2, "b")+"event: error\ndata: "+busy+"\n\n"),
			reply(503, busy),
			events(started+stdout(2, "b")+stdout(3, "c")+exited))
		var output strings.Builder
		_, err := s.Conversation("chat").Run(t.Context(), client.Command{Shell: "x", Stdout: &output, Started: func(id string) { output.WriteString(id + ":") }})
		equal(t, "the error", err, nil)
		equal(t, "the output", output.String(), "c:abc")
		const post, get = "POST /v1/conversations/chat/commands", "GET /v1/sandboxes/s/commands/c/events?after="
		equal(t, "the requests", s.seen(), []string{post, post, get + "1", get + "2", get + "2"})
	})
}

func TestOnlyProgressRenewsTheRetries(t *testing.T) {
	for name, test := range map[string]struct {
		answer   func(n int) http.HandlerFunc
		finishes bool
	}{
		"output": {func(n int) http.HandlerFunc { return events(started + stdout(n+1, "x")) }, true},
		"a silent hour": {func(int) http.HandlerFunc {
			return then(events(started), func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		}, true},
		"nothing": {func(int) http.HandlerFunc { return events(started) }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var answers []http.HandlerFunc
			for n := range 20 {
				answers = append(answers, test.answer(n))
			}
			_, err := play(t, append(answers, events(exited))...).Sandbox("s").Run(t.Context(), client.Command{Shell: "x"})
			if (err == nil) != test.finishes {
				t.Errorf("with %s between the breaks, the error is %v", name, err)
			}
		})
	}
}

func TestAnEndedContextKills(t *testing.T) {
	late := func(http.ResponseWriter, *http.Request) { time.Sleep(3 * time.Second) }
	const post, cancel = "POST /v1/sandboxes/s/commands", "POST /v1/sandboxes/s/commands/c/cancel"
	for name, test := range map[string]struct {
		first, second http.HandlerFunc
		requests      []string
		partial       bool
	}{
		"before the id is known":  {then(late, events(started), hang), reply(200, cancelled), []string{post, cancel}, true},
		"when the kill hangs":     {then(events(started), hang), hang, []string{post, cancel}, false},
		"when nothing answers":    {hang, hang, []string{post}, false},
		"and starts nothing more": {reply(503, busy, "Retry-After", "2"), hang, []string{post}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := play(t, test.first, test.second), time.Now()
				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				defer stop()
				result, err := s.Sandbox("s").Run(ctx, client.Command{Shell: "x"})
				if !errors.Is(err, context.DeadlineExceeded) || (result != nil) != test.partial || time.Since(began) > 6*time.Second {
					t.Errorf("after %s it returned %+v, %v", time.Since(began), result, err)
				}
				equal(t, "the requests", s.seen(), test.requests)
			})
		})
	}
}

func TestAStalledReaderDoesNotHoldAnUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, feeder := io.Pipe()
		defer feeder.Close()
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		if _, err := play(t, hang).Sandbox("s").WriteFile(ctx, "f", stalled, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the error is %v", err)
		}
		time.Sleep(time.Second) // The server lingers over a body that was cut.
	})
}
