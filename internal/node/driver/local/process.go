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
	// HaltTimeout is how long a killed process may take to end, before it counts as a survivor.
	HaltTimeout = 10 * time.Second
	// MaxLogBytes caps a runtime's last words.
	MaxLogBytes = 8 << 10
)

// Process is one run of a machine's runtime. It is PID 1 of a namespace that holds
// all that it starts, so the kernel kills that with it, and reports its end only
// once all is gone.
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
	OnOwnThread(func() {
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

// OnOwnThread runs f in the background, on a thread that ends with it. The main
// thread won't do: it can't end, and the process's memory is charged to its cgroup.
func OnOwnThread(f func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			close(locked)
			f()
			return
		}
		// While we hold the main thread, the next goroutine can't land on it.
		OnOwnThread(f)
		runtime.UnlockOSThread()
		close(locked)
	}()
	<-locked
}

// Ended is closed once the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Kill is the first half of [Process.Stop], for processes that must end together.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
}

// Stop kills the process, and returns its log once all of its namespace is gone.
// After an error it may be called again.
func (p *Process) Stop() (string, error) {
	p.Kill()
	// A throttled process is slow even to die. Should this fail, it still will.
	_, _ = p.plot.Group.LiftCPU(), p.plot.Hurry()
	select {
	case <-p.ended:
	case <-time.After(HaltTimeout):
		return "", driver.ErrSurvivor
	}
	defer p.log.Close()
	// A process that we are forking may hold the pipe open for a moment.
	_ = p.log.SetReadDeadline(time.Now().Add(time.Second))
	log, _ := io.ReadAll(io.LimitReader(p.log, MaxLogBytes))
	return string(bytes.TrimSpace(log)), nil
}

// CloseAll closes the files that a process has inherited. Any of them may be nil.
func CloseAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
