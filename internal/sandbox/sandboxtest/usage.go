package sandboxtest

import (
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (t backgroundTest) measure() (usage sandbox.Usage) {
	t.Helper()
	t.eventually("the sandbox is measured", func() bool {
		var err error
		if usage, err = t.node.Usage(t.Context(), t.handle); !errors.Is(err, sandbox.ErrUnavailable) {
			t.must(err)
		}
		return err == nil
	})
	return usage
}

func (t backgroundTest) usage() {
	const mebibyte = 1 << 20
	before := t.measure()
	if before.PIDs != 0 || before.MemoryBytes > 16*mebibyte || before.WorkspaceBytes > mebibyte || before.Inodes > 5 {
		t.Errorf("a new sandbox uses %+v", before)
	}
	t.spawn(script(`head -c 8M /dev/urandom > big; head -c 4M /dev/urandom > /tmp/big; touch $(seq 40); sync big
		sleep 100 & sleep 100 & exec python3 -c 'import time
held = b"x" * (64 << 20)
while time.process_time() < 0.5: pass
open("ready", "w").close()
time.sleep(100)'`))
	t.eventually("the process is ready", func() bool {
		_, err := t.node.Workspace(t.handle).Stat(t.Context(), "ready")
		return err == nil
	})
	lastUse := time.Now()
	time.Sleep(100 * time.Millisecond)
	now, least := t.measure(), time.Since(lastUse)
	for name, figure := range map[string]struct{ got, least, most int64 }{
		"memory":    {now.MemoryBytes, 64 * mebibyte, 110 * mebibyte},
		"pids":      {now.PIDs, 3, 10},
		"/tmp":      {now.TemporaryBytes, 4 * mebibyte, 5 * mebibyte},
		"workspace": {now.WorkspaceBytes, 8 * mebibyte, 10 * mebibyte},
		"inodes":    {now.Inodes, 42, 45},
		"CPU ms":    {(now.CPUTime - before.CPUTime).Milliseconds(), 300, 2*now.At.Sub(before.At).Milliseconds() + 1000},
	} {
		if figure.got < figure.least || figure.got > figure.most {
			t.Errorf("%s is %d, want from %d to %d", name, figure.got, figure.least, figure.most)
		}
	}
	if idle := t.idleFor(t.handle); idle < least {
		t.Errorf("the sandbox has been idle for %s of %s, so measuring it counts as a use", idle, least)
	}
}
