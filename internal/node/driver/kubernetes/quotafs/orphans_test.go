//go:build linux

package quotafs

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestADeletedFileIsChargedUntilItsLastClose(t *testing.T) {
	for name, remove := range map[string]func(*fixture) error{
		"unlink":      func(f *fixture) error { return os.Remove(f.path("f")) },
		"rename over": func(f *fixture) error { return os.Rename(f.path("other"), f.path("f")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, small)
			f.must(f.write("f", 10), f.write("other", 0))
			first, second := f.open("f"), f.open("f")
			f.must(remove(f), first.Close())
			f.wantUsed(10, 2)
			_, err := second.Write(filler(smallBlocks + 1))
			f.wantError("writing", err, unix.ENOSPC)
			f.wantUsed(smallBlocks, 2)
			f.must(second.Close())
			f.wantUsed(0, 1)
		})
	}
}

func TestFreedRoomCanBeUsedAtOnce(t *testing.T) {
	f := newFixture(t, Quota{Bytes: 4 * blockBytes, Inodes: 1})
	for range 500 {
		f.must(f.write("f", 4), os.Remove(f.path("f")))
		file := f.open("f")
		f.must(os.Remove(f.path("f")), unix.Fallocate(fd(file), 0, 0, f.quota.Bytes), file.Close())
	}
	for range 20 {
		f.shell(`exec 3> f; rm f; printf %16384s >&3`)
		f.must(f.write("f", 4))
		f.shell(`rm f`)
	}
}

func TestOpenFilesOutnumberTheServersDescriptors(t *testing.T) {
	f := newFixture(t, roomy)
	files := make([]*os.File, 2*serverFiles)
	for i := range files {
		files[i] = f.open(fmt.Sprint(i))
	}
	const orphans = serverFiles / 2
	for i := range orphans {
		f.must(os.Remove(files[i].Name()))
	}
	f.wantError("one orphan too many", os.Remove(files[orphans].Name()), unix.ENFILE)
	for _, file := range files {
		_, err := file.WriteString("x")
		f.must(err)
	}
	f.must(files[0].Close(), os.Remove(files[orphans].Name()))
	f.wantUsed(int64(len(files)-1), int64(len(files)-1))
}
