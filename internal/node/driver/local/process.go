package local

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
)

const (
	haltTimeout = 10 * time.Second
	maxLogBytes = 8 << 10
)

// Process is one run of a machine's runtime. It is PID 1 of a namespace that holds
// all of the machine's host processes, so the kernel kills them with it, and
// reports its end only once they are gone.
type Process struct {
	cmd  *exec.Cmd
	plot *Plot
	// log is read only after the end. The pipe's size caps what a guest can say.
	log   *os.File
	ended chan struct{}
}

// Start starts a command in the plot's cgroup, and in new mount, PID and network
// namespaces, besides any that it asks for. It dies with the node.
func (p *Plot) Start(cmd *exec.Cmd) (*Process, error) {
	log, logWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer logWriter.Close()
	if cmd.Stdout, cmd.Stderr = logWriter, logWriter; cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &unix.SysProcAttr{}
	}
	cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Pdeathsig = true, unix.SIGKILL
	process := &Process{cmd: cmd, plot: p, log: log, ended: make(chan struct{})}
	started := make(chan error)
	// The parent-death signal follows the forking thread, which must therefore
	// last as long as the process.
	onOwnThread(func() {
		defer close(process.ended)
		err := p.Group.Start(cmd)
		if err != nil && cmd.Process != nil {
			_ = cmd.Process.Kill() // It may have ended already.
		}
		started <- err
		_ = cmd.Wait() // The stream and the host's counters say how it ended.
	})
	if err := <-started; err != nil {
		<-process.ended
		log.Close()
		return nil, fmt.Errorf("starting %s: %w", filepath.Base(cmd.Path), err)
	}
	return process, nil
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

// Stop kills the process, and returns its log once all of its namespace is gone.
// After an error it may be called again.
func (p *Process) Stop() (string, error) {
	_ = p.cmd.Process.Kill() // It may have ended already.
	// A throttled process is slow even to die. Should this fail, it still will.
	_ = p.plot.Group.LiftCPU()
	select {
	case <-p.ended:
	case <-time.After(haltTimeout):
		return "", driver.ErrSurvivor
	}
	defer p.log.Close()
	// A process that we are forking may hold the pipe open for a moment.
	_ = p.log.SetReadDeadline(time.Now().Add(time.Second))
	log, _ := io.ReadAll(io.LimitReader(p.log, maxLogBytes))
	return string(bytes.TrimSpace(log)), nil
}
