package sandbox

import (
	"strings"
	"testing"
	"time"
)

func TestCommandValidate(t *testing.T) {
	large := strings.Repeat("x", 100<<10)
	for _, test := range []struct {
		change func(*Command)
		want   string
	}{
		{func(*Command) {}, ""},
		{func(c *Command) { c.Argv = []string{"/workspace/a b", "", "\xff"} }, ""},
		{func(c *Command) { c.Argv = []string{large[:MaxArgvBytes-1]} }, ""},
		{func(c *Command) { c.Argv = []string{large[:MaxArgvBytes]} }, "the arguments are over 64KiB"},
		{func(c *Command) { c.Argv = nil }, "names no program"},
		{func(c *Command) { c.Argv = []string{""} }, "names no program"},
		{func(c *Command) { c.Argv = []string{"./run"} }, `or use "/workspace/run"`},
		{func(c *Command) { c.Argv = []string{"echo", "a\x00"} }, "argument 1 holds a NUL"},
		{func(c *Command) { c.ID = "" }, "command_id"},
		{func(c *Command) { c.ID = "../a" }, "command_id"},
		{func(c *Command) { c.ID = large[:129] }, "command_id"},
		{func(c *Command) { c.Timeout = -1 }, "the timeout"},
		{func(c *Command) { c.Stdin = make([]byte, MaxStdinBytes) }, ""},
		{func(c *Command) { c.Stdin = make([]byte, MaxStdinBytes+1) }, "stdin is over 64MiB"},
		{func(c *Command) { c.MaximumOutputBytes = 0 }, "maximum_output_bytes"},
		{func(c *Command) { c.MaximumOutputBytes = MaxOutputBytes + 1 }, "maximum_output_bytes"},
		{func(c *Command) { c.Environment = map[string]string{"A=B": ""} }, "not a variable name"},
		{func(c *Command) { c.Environment = map[string]string{"A": "\x00"} }, "holds a NUL"},
		{func(c *Command) { c.Environment = map[string]string{"A": large + large} }, `"A" is over 128KiB`},
		{func(c *Command) { c.Environment = map[string]string{"A": large, "B": large, "C": large} }, "the environment is over 256KiB"},
	} {
		command := Command{ID: "c", Argv: []string{"true"}, MaximumOutputBytes: 1}
		test.change(&command)
		assertRejected(t, command.Validate(), test.want)
	}
	if err := (Command{ID: "c", Argv: []string{"true"}, MaximumOutputBytes: 1, WorkingDirectory: ".."}).Validate(); AsError("", err).Code != ErrWorkspaceEscape {
		t.Errorf("a working directory outside: got %v", err)
	}
}

func TestEffectiveTimeoutIsTheLeast(t *testing.T) {
	const s = time.Second
	now := time.Unix(1e9, 0)
	for _, test := range []struct {
		wallClock int64
		command   Command
		want      time.Duration
		refusal   string
	}{
		{300, Command{}, 300 * s, ""},
		{9999, Command{}, 1800 * s, ""},
		{300, Command{Timeout: s / 2}, s / 2, ""},
		{300, Command{Timeout: 301 * s}, 300 * s, ""},
		{300, Command{RunDeadline: now.Add(time.Hour)}, 300 * s, ""},
		{300, Command{Timeout: 6 * s, RunDeadline: now.Add(5 * s)}, 5 * s, ""},
		{300, Command{Timeout: s, RunDeadline: now.Add(5*s - 1)}, 0, "too close"},
		{300, Command{RunDeadline: now.Add(-time.Hour)}, 0, "too close"},
	} {
		got, err := test.command.EffectiveTimeout(Limits{WallClockSeconds: test.wallClock}, now)
		assertRejected(t, err, test.refusal)
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
