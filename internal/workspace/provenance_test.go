//go:build linux

package workspace

import (
	"bytes"
	"os"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestUnlistedChangesEndTrust(t *testing.T) {
	onEachFileSystem(t, func(_ *testing.T, f *fixture) {
		for _, name := range []string{"cut", "background", "restored", "linked"} {
			f.writeAsTool(name, "text")
		}
		f.tick()
		f.during(1, func() {
			f.shell(`touch a; printf TEXT > cut; printf TEXT > restored; printf text > restored; ln linked l; printf TEXT > l`)
		})
		f.shell(`printf TEXT > background`)
		for _, name := range []string{"cut", "background", "restored", "linked"} {
			f.wantWriter(name, sandbox.SandboxWritten)
		}
	})
}

func TestChangesThatKeepTheStampEndTrust(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.writeAsTool("mapped", "a")
	mapping := f.mapFile("mapped", 1)
	f.during(1, func() {
		// On a tmpfs, a page that was first read takes no fault when written.
		next := mapping[0] + 1
		mapping[0] = next
		f.wantWriter("mapped", sandbox.SandboxWritten)
	})
	f.during(1, func() { mapping[0]-- })
	f.wantWriter("mapped", sandbox.SandboxWritten)

	f.writeAsTool("a/file", "text")
	f.during(1, func() { f.shell(`mv a b`) })
	f.wantWriter("b/file", sandbox.SandboxWritten)
	f.during(1, func() { f.shell(`mv b a`) })
	f.reopen(func(*Config) {})
	f.wantWriter("a/file", sandbox.SandboxWritten)
}

func TestToolMayWriteDuringACommand(t *testing.T) {
	f := newFixture(t, "ext4")
	f.wantChangesOf(func() { f.writeAsTool("file", "text") }, false, "CREATED file")
	f.wantWriter("file", sandbox.ToolWritten)
}

func TestRecordLivesWithTheVolume(t *testing.T) {
	f := newFixture(t, "ext4")
	f.writeAsTool("tool", "text")
	f.upload("upload", "text")
	f.shell(`printf text > command`)
	f.reopen(func(*Config) {})
	f.wantWriter("tool", sandbox.ToolWritten)
	f.wantWriter("upload", sandbox.UnknownWriter)
	f.wantWriter("command", sandbox.SandboxWritten)
}

func TestUnusableRecordIsReplaced(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":         func([]byte) []byte { return nil },
		"cut short":     func(b []byte) []byte { return b[:headerBytes+1] },
		"newer version": func(b []byte) []byte { return bytes.Replace(b, []byte("prov-1"), []byte("prov-2"), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "tmpfs")
			f.writeAsTool("old", "text")
			f.tick()
			content, err := os.ReadFile(f.path("../state/" + recordName))
			f.must(err)
			f.must(os.WriteFile(f.path("../state/"+recordName), damage(content), 0o600))
			f.reopen(func(*Config) {})
			f.wantWriter("old", sandbox.UnknownWriter)
			f.writeAsTool("new", "text")
			f.wantWriter("new", sandbox.ToolWritten)
		})
	}
}

func TestDamagedRecordNeverTrustsTheSandbox(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.writeAsTool("file", "text")
	f.shell(`printf TEXT > file`)
	intact, err := os.ReadFile(f.path("../state/" + recordName))
	f.must(err)
	for bit := range (headerBytes + slotBytes) * 8 {
		damaged := bytes.Clone(intact[:headerBytes+slotBytes])
		damaged[bit/8] ^= 1 << (bit % 8)
		f.must(os.WriteFile(f.path("../state/"+recordName), damaged, 0o600))
		f.reopen(func(*Config) {})
		if got, err := f.Provenance(t.Context(), "file"); got == sandbox.ToolWritten || err != nil {
			t.Fatalf("with bit %d flipped, Provenance = %q, %v", bit, got, err)
		}
	}
}

func TestFullRecordForgetsTheOldest(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.writeAsTool("first", "text")
	f.writeAsTool("second", "text")
	for inode := range uint64(recordSlots - 2) {
		f.record.add(portWrite{Stamp: stamp{Inode: 1<<40 + inode}})
	}
	f.tick()
	f.writeAsTool("last", "text")
	f.shell(`touch command`)
	f.reopen(func(*Config) {})
	f.wantWriter("first", sandbox.UnknownWriter)
	f.wantWriter("second", sandbox.ToolWritten)
	f.wantWriter("last", sandbox.ToolWritten)
	f.wantWriter("command", sandbox.SandboxWritten)
}
