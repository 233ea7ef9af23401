//go:build linux

package quotafs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The argv[0] of the test binary in each of its roles.
const (
	asTests  = "quotafs.test (tests)"
	asServer = "quotafs.test (server)"
)

const user = 1000

// TestMain starts the tests again in a mount namespace, which takes their mounts
// with it however they end.
func TestMain(m *testing.M) {
	switch os.Args[0] {
	case asTests:
		unix.Umask(0o022)
		os.Exit(m.Run())
	case asServer:
		if err := serveUntilEOF(os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	runtime.LockOSThread()
	tests := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{asTests}, os.Args[1:]...), Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL},
	}
	if err := tests.Run(); err != nil {
		fmt.Fprintf(os.Stderr, "%v (these tests need root and /dev/fuse; `make test` provides root)\n", err)
		os.Exit(1)
	}
}

// serverFiles is low, so that small tests outrun the server's descriptors.
const serverFiles = 256

// serveUntilEOF runs in a process of its own: one that serves a mount can
// deadlock by using it.
func serveUntilEOF(args []string) error {
	bytes, badBytes := strconv.ParseInt(args[2], 10, 64)
	inodes, badInodes := strconv.ParseInt(args[3], 10, 64)
	if err := errors.Join(badBytes, badInodes, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: serverFiles, Max: serverFiles})); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return Serve(ctx, Config{Backing: args[0], MountPoint: args[1], Quota: Quota{bytes, inodes}, Ready: func() error {
		_, err := fmt.Println("ready")
		return err
	}})
}

// A fixture is a volume. Its methods take paths within the workspace.
type fixture struct {
	testing.TB
	backing, mountPoint string
	quota               Quota
	server              *exec.Cmd
	stdin               io.Closer
}

// The file systems that can back a fixture. On ramfs, holes can't be found.
const (
	onDisk  = ""
	onTmpfs = "tmpfs"
	onRamfs = "ramfs"
	// onExt4 has no journal, and its image lies beside the backing directory.
	onExt4 = "ext4"
)

// roomy is a quota for the tests that aren't about quotas.
var roomy = Quota{Bytes: 64 << 20, Inodes: 10_000}

func newFixture(t testing.TB, quota Quota) *fixture {
	f := newUnmounted(t, onDisk, quota)
	f.start()
	return f
}

func newUnmounted(t testing.TB, fileSystem string, quota Quota) *fixture {
	top := t.TempDir()
	f := &fixture{TB: t, backing: filepath.Join(top, "backing"), mountPoint: filepath.Join(top, "mount"), quota: quota}
	f.must(os.Chmod(filepath.Dir(top), 0o755), os.Chmod(top, 0o755), os.Mkdir(f.backing, 0o755), os.Mkdir(f.mountPoint, 0o755))
	switch fileSystem {
	case onExt4:
		f.run(exec.Command("mkfs.ext4", "-q", "-O", "^has_journal", "-b", "4096", f.backing+".image", "16M"))
		f.run(exec.Command("mount", "-o", "loop,nobarrier", f.backing+".image", f.backing))
	case onTmpfs, onRamfs:
		f.must(unix.Mount(fileSystem, f.backing, fileSystem, 0, "mode=755"))
	}
	if fileSystem != onDisk {
		t.Cleanup(func() { f.must(unix.Unmount(f.backing, unix.MNT_DETACH)) })
	}
	f.must(os.Mkdir(f.behind("."), 0o755), os.Chown(f.behind("."), user, user), os.Mkdir(f.behind("../state"), 0o700))
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) start() {
	f.Helper()
	f.server = &exec.Cmd{
		Path: "/proc/self/exe", Stderr: os.Stderr,
		Args: []string{asServer, f.backing, f.mountPoint, fmt.Sprint(f.quota.Bytes), fmt.Sprint(f.quota.Inodes)},
	}
	stdin, noStdin := f.server.StdinPipe()
	stdout, noStdout := f.server.StdoutPipe()
	f.must(noStdin, noStdout, f.server.Start())
	f.stdin = stdin
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		f.Fatalf("the server didn't start: %v", err)
	}
}

func (f *fixture) stop() {
	if server := f.server; server != nil {
		f.server = nil
		f.stdin.Close()
		f.must(server.Wait())
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.mountPoint, "workspace", name) }

// behind returns a file's path in the backing directory.
func (f *fixture) behind(name string) string { return filepath.Join(f.backing, "workspace", name) }

func (f *fixture) must(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(doing string, err error, want unix.Errno) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("%s: got the error %v, want %v", doing, err, want)
	}
}

// open creates the file if need be, and has it closed when the test ends.
func (f *fixture) open(name string) *os.File {
	f.Helper()
	file, err := os.OpenFile(f.path(name), os.O_RDWR|os.O_CREATE, 0o644)
	f.must(err)
	f.Cleanup(func() { file.Close() })
	return file
}

func fd(file *os.File) int { return int(file.Fd()) }

// filler returns blocks of bytes that aren't zero.
func filler(blocks int) []byte {
	data := make([]byte, blocks*blockBytes)
	for i := range data {
		data[i] = byte(i%251) + 1
	}
	return data
}

func (f *fixture) write(name string, blocks int) error {
	return os.WriteFile(f.path(name), filler(blocks), 0o644)
}

func (f *fixture) stat(name string) (stat unix.Stat_t) {
	f.Helper()
	f.must(unix.Lstat(f.path(name), &stat))
	return stat
}

func (f *fixture) used() cost {
	f.Helper()
	var usage unix.Statfs_t
	f.must(unix.Statfs(f.mountPoint, &usage))
	if int64(usage.Blocks)*usage.Bsize != f.quota.Bytes || int64(usage.Files) != f.quota.Inodes {
		f.Fatalf("statfs gives %+v for the quota %+v", usage, f.quota)
	}
	return cost{int64(usage.Blocks - usage.Bavail), int64(usage.Files - usage.Ffree)}
}

func (f *fixture) wantUsed(blocks, inodes int64) {
	f.Helper()
	if got, want := f.used(), (cost{blocks, inodes}); got != want {
		f.Fatalf("%+v are in use, want %+v", got, want)
	}
}

// command is a script for the sandbox's user to run in a directory.
func command(directory, script string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = directory, []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "HOME=/nonexistent"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	return cmd
}

func (f *fixture) run(cmd *exec.Cmd) string {
	f.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

func (f *fixture) shell(script string, args ...string) string {
	f.Helper()
	return f.run(command(f.path("."), script, args...))
}
