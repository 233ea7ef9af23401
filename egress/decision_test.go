package egress

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEachDecisionIsOneLineAndOneCall(t *testing.T) {
	type key struct{}
	var told []Reason
	w := &world{serve: replying(okResponse)}
	options := w.options()
	options.OnDecision = func(ctx context.Context, d Decision) {
		equal[any](t, "the caller's context", ctx.Value(key{}), true)
		told = append(told, d.Reason)
	}
	e, ctx := mustNew(t, testPolicy, options), context.WithValue(t.Context(), key{}, true)

	e.Decide(ctx, listedHost, 80)
	wantOK(t, callContext(ctx, t, e).ask(getRequest))
	w.serve = nil
	wantAnswer(t, callContext(ctx, t, e).ask(getRequest), http.StatusBadGateway, Unreachable)
	w.answer = answering("10.0.0.1")
	_, err := get(ctx, e, "https://"+listedHost)
	wantError(t, err, Refused, PrivateAddress)

	equal(t, "calls", told, []Reason{Listed, Unreachable, PrivateAddress})
	equal(t, "log", w.lines(t), []map[string]any{
		{"msg": "egress", "host": listedHost, "port": 80.0, "address": publicAddress, "outcome": "allowed", "reason": "listed"},
		{"msg": "egress", "host": listedHost, "port": 80.0, "address": "", "outcome": "failed", "reason": "unreachable", "error": errDead.Error()},
		{"msg": "egress", "host": listedHost, "port": 443.0, "address": "10.0.0.1", "outcome": "refused", "reason": "private_address"},
	})
}

func TestRefusalTellsTheClientNoAddress(t *testing.T) {
	for _, address := range []string{"10.1.2.3", publicAddress} {
		w := &world{answer: answering(address)}
		if answer := serveText(t, w.evaluator(t), getRequest); !strings.Contains(answer, listedHost) || strings.Contains(answer, address) {
			t.Errorf("the answer %q must name the host, and not its address", answer)
		}
	}
}

func TestHostileNameStaysText(t *testing.T) {
	for _, host := range []string{"a\r\nlevel=INFO", "\x1b[2J", "\u202e\u009b", "\xff", `"},{"`, strings.Repeat("é", 9999)} {
		w := new(world)
		e := w.evaluator(t)
		d := e.Decide(t.Context(), host, 443)
		if len(d.Host) > 253 || !utf8.ValidString(d.Host) || strings.ContainsFunc(d.String(), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("the host %q came out as %q", d.Host, d)
		}
		e.record(t.Context(), d, nil)
		w.wantReasons(t, BadHost)
		equal[any](t, "logged host", w.lines(t)[0]["host"], d.Host)
	}
}
