//go:build linux

package image

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

// Without root on the host, the node is root of a user namespace with one id.
func TestInAUserNamespace(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	tests := []string{"TestLayers", "TestMetadata", "TestLinksStayInsideTheRoot", "TestAnyImageIsPrepared", "TestHostSkeleton", "TestImageInUseIsNotRemoved"}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^("+strings.Join(tests, "|")+")$")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	for _, test := range tests {
		if err != nil || !bytes.Contains(output, []byte("--- PASS: "+test+" ")) {
			t.Fatalf("%s did not pass (%v):\n%s", test, err, output)
		}
	}
}

func TestFullDisk(t *testing.T) {
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		// A tmpfs takes no memory for what is free, so the floor costs none.
		storeOn := func(options string) *Store {
			dir := t.TempDir()
			must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
			t.Cleanup(func() { must(t, unix.Unmount(dir, 0)) })
			s, err := Open(dir)
			must(t, err)
			return s
		}
		wantFull := func(s *Store, err error) {
			t.Helper()
			wantError(t, s, err, sandbox.ErrUnavailable, "data directory is full")
			wantEmpty(t, s)
		}
		digest, stream := largeStream()

		s := storeOn(fmt.Sprint("size=", freeBytesFloor+1<<20))
		_, err := s.InstallImage(t.Context(), digest, bytes.NewReader(stream))
		wantFull(s, err)

		// Someone else takes the room in the middle of a file.
		s = storeOn(fmt.Sprint("size=", freeBytesFloor+3<<20))
		hog := filepath.Join(s.dir, "..", "hog")
		_, err = s.InstallImage(t.Context(), digest, interrupted(stream, func() error { return os.WriteFile(hog, stream, 0o600) }))
		wantFull(s, err)
		must(t, os.Remove(hog))
		_, err = s.InstallImage(t.Context(), digest, bytes.NewReader(stream))
		must(t, err)

		s = storeOn(fmt.Sprint("size=1g,nr_inodes=", freeInodesFloor+20))
		var files []item
		for i := range 30 {
			files = append(files, file(strconv.Itoa(i), ""))
		}
		_, err = imageOf(tarOf(files...)).install(t, s)
		wantFull(s, err)

		// The skeleton is too small to heed the floor, so it meets the real limit.
		s = storeOn("size=4k")
		_, err = s.Acquire(sandbox.HostImage)
		wantFull(s, err)
	})
}
