//go:build linux

package quotafs

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

const smallBlocks, smallInodes = 64, 16

var small = Quota{Bytes: smallBlocks * blockBytes, Inodes: smallInodes}

func TestAWriteThatPartlyFitsFillsTheVolume(t *testing.T) {
	f := newFixture(t, small)
	f.must(f.write("a", 10))
	file := f.open("b")
	n, err := unix.Pwrite(fd(file), filler(smallBlocks), 100)
	if want := (smallBlocks-10)*blockBytes - 100; n != want || err != nil {
		t.Errorf("wrote %d bytes (%v), want %d", n, err, want)
	}
	f.wantUsed(smallBlocks, 2)
	_, err = file.WriteAt([]byte{1}, int64(100+n))
	f.wantError("one more byte", err, unix.ENOSPC)
	_, err = file.WriteAt(filler(5), 0)
	f.must(err)
	f.wantUsed(smallBlocks, 2)
}

func TestEveryWayToTakeBytesIsRefused(t *testing.T) {
	f := newFixture(t, small)
	f.must(f.write("full", smallBlocks))
	source, file := f.open("full"), f.open("f")
	f.must(file.Truncate(blockBytes))
	for name, take := range map[string]func() error{
		"write":     func() error { _, err := file.Write([]byte{1}); return err },
		"fallocate": func() error { return unix.Fallocate(fd(file), 0, 0, 1) },
		"copy_file_range": func() error {
			_, err := unix.CopyFileRange(fd(source), new(int64), fd(file), new(int64), 1, 0)
			return err
		},
		"mkdir":        func() error { return os.Mkdir(f.path("d"), 0o755) },
		"a long link":  func() error { return os.Symlink(strings.Repeat("x", 100), f.path("l")) },
		"an attribute": func() error { return unix.Fsetxattr(fd(file), "user.a", nil, 0) },
	} {
		f.wantError(name, take(), unix.ENOSPC)
	}
	f.wantError("a clone", unix.IoctlFileClone(fd(file), fd(source)), unix.EOPNOTSUPP)
	f.wantError("an ioctl", unix.IoctlSetPointerInt(fd(file), unix.FS_IOC_SETFLAGS, 0), unix.ENOTTY)
	f.wantError("room past the end", unix.Fallocate(fd(file), unix.FALLOC_FL_KEEP_SIZE, 0, 1<<20), unix.EOPNOTSUPP)
	f.wantError("zeroing", unix.Fallocate(fd(file), unix.FALLOC_FL_ZERO_RANGE, 0, 1), unix.EOPNOTSUPP)
	f.wantError("another kind of attribute", unix.Fsetxattr(fd(file), "trusted.a", nil, 0), unix.EOPNOTSUPP)
	f.wantUsed(smallBlocks, 2)
	f.wantMeasured()
}

func TestMappedWritesAreCharged(t *testing.T) {
	f := newFixture(t, small)
	file := f.open("f")
	data := filler(smallBlocks + 1)
	f.must(file.Truncate(int64(len(data))))
	mapped, err := unix.Mmap(fd(file), 0, len(data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(err)
	copy(mapped, data)
	f.wantError("msync", unix.Msync(mapped, unix.MS_SYNC), unix.ENOSPC)
	f.must(unix.Munmap(mapped))
	f.wantUsed(smallBlocks, 1)
	f.wantMeasured()
}

func TestEveryWayToTakeAnInodeIsRefused(t *testing.T) {
	f := newFixture(t, small)
	f.must(f.write("0", 3))
	for i := 1; i < smallInodes; i++ {
		f.must(os.Link(f.path("0"), f.path(fmt.Sprint(i))))
	}
	f.wantUsed(3, smallInodes)
	name := f.path("new")
	f.wantError("create", f.write("new", 0), unix.ENOSPC)
	f.wantError("mkdir", os.Mkdir(name, 0o755), unix.ENOSPC)
	f.wantError("symlink", os.Symlink("0", name), unix.ENOSPC)
	f.wantError("mkfifo", unix.Mkfifo(name, 0o644), unix.ENOSPC)
	f.wantError("link", os.Link(f.path("0"), name), unix.ENOSPC)
	f.must(os.Rename(f.path("1"), name), os.Remove(f.path("0")))
	f.wantUsed(3, smallInodes-1)
}

func TestParallelWritersGetExactlyTheQuota(t *testing.T) {
	quota := Quota{Bytes: 4 << 20, Inodes: 100}
	f := newFixture(t, quota)
	var written, created atomic.Int64
	var writers sync.WaitGroup
	for writer := range 8 {
		file := f.open(fmt.Sprint(writer))
		writers.Go(func() {
			data := filler(3)
			for i := range 100 {
				n, _ := file.Write(data)
				written.Add(int64(n))
				if unix.Mkfifo(f.path(fmt.Sprint(writer, "-", i)), 0o644) == nil {
					created.Add(1)
				}
			}
		})
	}
	writers.Wait()
	if written.Load() != quota.Bytes || 8+created.Load() != quota.Inodes {
		t.Errorf("wrote %d bytes to %d inodes, want %+v", written.Load(), 8+created.Load(), quota)
	}
	f.wantMeasured()
}

func TestSparseFilesAreChargedAsTheyFill(t *testing.T) {
	f := newFixture(t, small)
	file := f.open("f")
	f.must(file.Truncate(1 << 40))
	f.wantUsed(0, 1)
	_, err := file.WriteAt([]byte("ab"), 1<<39-1)
	f.must(err, unix.Fallocate(fd(file), 0, 0, 10*blockBytes))
	f.wantUsed(12, 1)
	f.must(unix.Fallocate(fd(file), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 1, 3*blockBytes))
	f.wantUsed(10, 1)
	if offset, err := file.Seek(1<<20, unix.SEEK_DATA); offset != 1<<39-blockBytes {
		t.Errorf("the data is at %d (%v)", offset, err)
	}
	f.must(file.Close())
	f.stop()
	f.start()
	f.wantUsed(10, 1)
	f.must(os.Truncate(f.path("f"), 1<<39))
	f.wantUsed(9, 1)
}

func TestFilesAreChargedBySizeWhereHolesCantBeFound(t *testing.T) {
	f := newUnmounted(t, onRamfs, small)
	f.start()
	file := f.open("f")
	f.wantError("a huge size", file.Truncate(1<<40), unix.ENOSPC)
	_, err := file.WriteAt([]byte{1}, 1<<40)
	f.wantError("a far write", err, unix.ENOSPC)
	_, err = file.WriteAt([]byte{1}, 9*blockBytes)
	f.must(err)
	f.wantUsed(10, 1)
	f.must(file.Truncate(small.Bytes))
	f.wantUsed(smallBlocks, 1)
	f.must(file.Truncate(1))
	f.wantUsed(1, 1)
}

func TestAllocatedRoomCanBeWrittenOnAFullVolume(t *testing.T) {
	f := newFixture(t, small)
	file := f.open("f")
	_, err := file.WriteString("kept")
	f.must(err, unix.Fallocate(fd(file), 0, 0, small.Bytes))
	f.wantUsed(smallBlocks, 1)
	_, err = file.WriteAt(filler(smallBlocks-1), blockBytes)
	f.must(err)
	want := append(append([]byte("kept"), make([]byte, blockBytes-4)...), filler(smallBlocks-1)...)
	if got, err := os.ReadFile(f.behind("f")); !bytes.Equal(got, want) {
		t.Errorf("the content is wrong (%v)", err)
	}
}

func TestADirectoryIsChargedForTheNamesItOnceHeld(t *testing.T) {
	f := newFixture(t, Quota{Bytes: 3 * blockBytes, Inodes: 100})
	f.must(os.Mkdir(f.path("d"), 0o755))
	name := func(i int) string { return fmt.Sprintf("d/%0244d", i) }
	const fit = 24
	for i := range fit {
		f.must(f.write(name(i), 0))
	}
	f.must(f.write("f", 0), os.Rename(f.path(name(0)), f.path(name(fit))))
	f.wantError("one more name", f.write(name(0), 0), unix.ENOSPC)
	f.wantError("a name moved in", os.Rename(f.path("f"), f.path(name(0))), unix.ENOSPC)
	for i := range fit {
		f.must(os.Remove(f.path(name(i + 1))))
	}
	f.wantUsed(3, 2)
	f.must(os.Remove(f.path("d")))
	f.wantUsed(0, 1)
}

func TestExtendedAttributes(t *testing.T) {
	f := newFixture(t, small)
	f.shell(`touch f`)
	f.must(unix.Setxattr(f.path("f"), "user.a", []byte("value"), 0))
	f.stop()
	f.start()
	f.wantUsed(1, 1)
	if got := f.shell(`python3 -c 'import os; print(os.listxattr("f"), os.getxattr("f", "user.a")); os.removexattr("f", "user.a")'`); got != "['user.a'] b'value'\n" {
		t.Errorf("got %q", got)
	}
	f.wantUsed(0, 1)
}

func TestABackingOverItsQuotaCanBeReadAndEmptied(t *testing.T) {
	f := newUnmounted(t, onDisk, small)
	f.run(command(f.behind("."), `mkdir d; seq 100000 > d/big; ln d/big link; ln -s d l; touch $(seq 20)`))
	f.start()
	f.wantUsed(smallBlocks, smallInodes)
	f.wantError("create", f.write("new", 0), unix.ENOSPC)
	f.shell(`seq 100000 | cmp - l/big; mv 1 one; rm -r d l one $(seq 2 20)`)
	f.wantUsed(smallBlocks, 1)
	f.shell(`truncate -s 5000 link`)
	f.wantUsed(2, 1)
}

func TestTheVolumesOwnFilesAreFree(t *testing.T) {
	f := newFixture(t, Quota{Bytes: small.Bytes, Inodes: 1})
	f.must(f.write("../state/staged", smallBlocks))
	f.wantUsed(smallBlocks, 1)
	record := f.open("../state/provenance")
	f.must(unix.Fallocate(fd(record), 0, 0, 1<<20), record.Close())
	f.wantError("moving the record", os.Rename(record.Name(), f.path("p")), unix.EPERM)
	f.wantError("linking the record", os.Link(record.Name(), f.path("p")), unix.EPERM)
	f.must(os.Rename(f.path("../state/staged"), f.path("provenance")))
	f.stop()
	f.start()
	f.wantUsed(smallBlocks, 1)
	f.must(os.Remove(f.path("provenance")))
	f.wantUsed(0, 0)
}
