package gvisor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/cgroup"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/gvisor/launch"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const (
	haltTimeout     = 10 * time.Second
	maxLogBytes     = 8 << 10
	streamPipeBytes = 512 << 10
)

// runtimeProcess is one run of glovebox-runsc. It is PID 1 of a namespace that
// holds all of the sandbox's host processes, so the kernel kills them with it,
// and reports its end only once they are gone.
type runtimeProcess struct {
	cmd    *exec.Cmd
	stream io.ReadWriteCloser
	// log is read only after the end. The pipe's size caps what a guest can say.
	log   *os.File
	ended chan struct{}
}

func runscArgs() []string {
	return []string{
		launch.Name,
		// runsc puts its control socket in /tmp when this path is long.
		"--root=/proc/self/cwd/" + launch.StateDirectory,
		"--platform=systrap",
		"--network=none",
		// runsc's own namespace has no interface already.
		"--gofer-network-namespace=host",
		"--overlay2=none",
		"--ignore-cgroups",
		"--in-sandbox-cgroup=v2",
		"run",
		fmt.Sprintf("--pass-fd=%d:3", launch.FromNodeFD),
		fmt.Sprintf("--pass-fd=%d:4", launch.ToNodeFD),
		fmt.Sprintf("--exec-fd=%d", launch.GuestFD),
		"sandbox",
	}
}

func (d *Driver) startRuntime(bundle string, group *cgroup.Group, workspace *os.File) (_ *runtimeProcess, err error) {
	guest, guestErr := os.Open(d.guest)
	fromNode, toGuest, inErr := os.Pipe()
	fromGuest, toNode, outErr := os.Pipe()
	log, logWriter, logErr := os.Pipe()
	defer closeAll(guest, fromNode, toNode, logWriter)
	defer func() {
		if err != nil {
			closeAll(toGuest, fromGuest, log)
		}
	}()
	if err := errors.Join(guestErr, inErr, outErr, logErr); err != nil {
		return nil, err
	}

	// Each read is dear under gVisor, so let one take a whole window. Without root
	// this would come out of an allowance that all the user's pipes share.
	if d.HostRoot {
		_, _ = unix.FcntlInt(fromNode.Fd(), unix.F_SETPIPE_SZ, streamPipeBytes) // The default is only slower.
	}

	const firstExtraFD = 3
	files := make([]*os.File, launch.GuestFD+1)
	files[launch.FromNodeFD], files[launch.ToNodeFD] = fromNode, toNode
	files[launch.WorkspaceFD], files[launch.GuestFD] = workspace, guest
	p := &runtimeProcess{
		cmd: &exec.Cmd{
			Path: d.runsc, Args: runscArgs(), Dir: bundle,
			Env:    []string{"GVISOR_SIDECAR_BINARIES_DIR=" + d.sidecars},
			Stdout: logWriter, Stderr: logWriter, ExtraFiles: files[firstExtraFD:],
			SysProcAttr: &syscall.SysProcAttr{
				Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
				Setsid:     true,
				Pdeathsig:  unix.SIGKILL,
			},
		},
		stream: guestwire.Duplex{Reader: fromGuest, Writer: toGuest, Closers: []io.Closer{fromGuest, toGuest}},
		log:    log,
		ended:  make(chan struct{}),
	}
	started := make(chan error)
	// The parent-death signal follows the forking thread, which must therefore
	// last as long as the process.
	onOwnThread(func() {
		defer close(p.ended)
		err := group.Start(p.cmd)
		if err != nil && p.cmd.Process != nil {
			p.kill()
		}
		started <- err
		_ = p.cmd.Wait() // The stream and the host's counters say how it ended.
	})
	if err := <-started; err != nil {
		<-p.ended
		return nil, fmt.Errorf("starting glovebox-runsc: %w", err)
	}
	return p, nil
}

// onOwnThread runs f in the background, on a thread that ends with it. The main
// thread won't do: it can't end, and the process's memory is charged to its cgroup.
func onOwnThread(f func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			close(locked)
			f()
			return
		}
		// While we hold the main thread, the next goroutine can't land on it.
		onOwnThread(f)
		runtime.UnlockOSThread()
		close(locked)
	}()
	<-locked
}

func (p *runtimeProcess) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
}

// wait returns the runtime's log once all of its processes are gone.
func (p *runtimeProcess) wait() (string, error) {
	select {
	case <-p.ended:
	case <-time.After(haltTimeout):
		return "", driver.ErrSurvivor
	}
	p.stream.Close()
	defer p.log.Close()
	// A process that we are forking may hold the pipe open for a moment.
	_ = p.log.SetReadDeadline(time.Now().Add(time.Second))
	log, _ := io.ReadAll(io.LimitReader(p.log, maxLogBytes))
	return string(bytes.TrimSpace(log)), nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
