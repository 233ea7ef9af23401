package node

import (
	"log/slog"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestDiskKills(t *testing.T) {
	type resources = []sandbox.DiskResource
	bytes, inodes, host := sandbox.DiskBytes, sandbox.DiskInodes, sandbox.DiskHost
	for name, test := range map[string]struct {
		onQuota        sandbox.QuotaAction
		before, during resources
		// want is empty if the command is left alone.
		want sandbox.DiskResource
	}{
		"bytes":                            {sandbox.QuotaKill, nil, resources{bytes}, bytes},
		"inodes":                           {sandbox.QuotaKill, nil, resources{inodes}, inodes},
		"on_quota error":                   {sandbox.QuotaError, nil, resources{bytes, inodes}, ""},
		"a full start":                     {sandbox.QuotaKill, resources{bytes}, resources{bytes}, ""},
		"a full start excuses only itself": {sandbox.QuotaKill, resources{bytes}, resources{bytes, inodes}, inodes},
		"nothing excuses the host's disk":  {sandbox.QuotaError, resources{host}, resources{host}, host},
	} {
		t.Run(name, func(t *testing.T) {
			spec := newSpec()
			spec.OnQuota = test.onQuota
			b := newFixture(t).provision(spec)
			endings := []string{"true", "sleep"}
			if test.want == "" {
				endings = []string{"true", "nap"}
			}
			for _, ending := range endings {
				b.machine.exhaust(test.before...)
				got := b.runAs(func(p *mockProcess) { p.machine.exhaust(test.during...); honestPrograms()[ending](p) })
				if test.want == "" {
					b.wantExit(got, 0)
				} else {
					b.wantKilled(got, sandbox.KilledDisk)
				}
				if got.Exhausted != test.want {
					t.Errorf("%s: exhausted %q, want %q", ending, got.Exhausted, test.want)
				}
			}
		})
	}
}

func TestFullStartIsExcusedUntilThereIsRoom(t *testing.T) {
	f := newFixture(t)
	machine := &stubMachine{driver: f.stubDriver}
	machine.exhaust(sandbox.DiskBytes)
	watch := watchDisk(machine.Volume(), sandbox.QuotaKill, slog.New(slog.NewTextHandler(&f.log, nil)))

	f.fail("Exhausted", errHost)
	for range 3 {
		if watch.filled() || f.log.count("\n") != 1 {
			t.Error("failed readings should kill nothing, and log one line in all")
		}
	}
	f.fail("Exhausted", nil)
	if watch.filled() {
		t.Error("a failed reading was taken for free space")
	}
	machine.exhaust()
	if watch.filled() {
		t.Error("killed for deleting files")
	}
	machine.exhaust(sandbox.DiskBytes)
	if !watch.filled() {
		t.Error("not killed for filling the volume again")
	}
}
