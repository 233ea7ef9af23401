package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// The exit codes that a shell gives, and so that callers expect.
const (
	exitCannotExecute = 126
	exitNotFound      = 127
	exitSignalled     = 128
)

// runner runs commands on one platform.
type runner struct {
	platform
	spawner *spawner
	serial  atomic.Int64
}

func newRunner(p platform) *runner {
	return &runner{platform: p, spawner: newSpawner()}
}

func (r *runner) run(ctx context.Context, request guestwire.Request, stdin <-chan io.ReadCloser, out *guestwire.Stream) (guestwire.Result, error) {
	if err := r.spawner.confine(request.Bundle.Syscalls, r.platform); err != nil {
		return guestwire.Result{}, err
	}
	pipes, err := openStdio(r.user, stdin, out)
	if err != nil {
		return guestwire.Result{}, err
	}
	defer pipes.finish()
	group, err := r.enclose(fmt.Sprintf("command-%d", r.serial.Add(1)), request.Bundle)
	if err != nil {
		return guestwire.Result{}, err
	}

	var result guestwire.Result
	exited, startErr := r.start(request, pipes, group)
	if startErr != nil {
		var message string
		result.ExitCode, message = describeStartFailure(request.Argv[0], startErr)
		pipes.report(message)
	}
	pipes.closeCommandEnds()
	if startErr == nil {
		result, err = supervise(ctx, exited, group)
	}
	// Before the deferred drain, so that no process is left to write more.
	return result, errors.Join(err, group.remove())
}

func (r *runner) start(request guestwire.Request, pipes *stdio, group enclosure) (<-chan syscall.WaitStatus, error) {
	program, err := findProgram(request.Argv[0], request.Environment, commandControlled)
	if err != nil {
		return nil, err
	}
	process := &syscall.SysProcAttr{Setsid: true}
	if r.user != ownUser {
		process.Credential = &syscall.Credential{Uid: uint32(r.user), Gid: uint32(r.user)}
	}
	group.admit(process)
	return r.spawner.spawn(program, request.Argv, &syscall.ProcAttr{Dir: request.Directory, Env: request.Environment, Files: pipes.commandFDs(), Sys: process})
}

func describeStartFailure(program string, err error) (uint8, string) {
	switch {
	case errors.Is(err, errNotOnPath):
		return exitNotFound, fmt.Sprintf("glovebox: %q: command not found in the image\n", program)
	case errors.Is(err, syscall.ENOENT):
		return exitNotFound, fmt.Sprintf("glovebox: %q: no such file, or its interpreter is missing\n", program)
	default:
		return exitCannotExecute, fmt.Sprintf("glovebox: %q: cannot execute: %v\n", program, err)
	}
}

// supervise returns when the command must end: its first process has exited,
// the node asked for a kill, or it breached a limit.
func supervise(ctx context.Context, exited <-chan syscall.WaitStatus, group enclosure) (guestwire.Result, error) {
	meter := time.NewTimer(meterInterval)
	defer meter.Stop()
	killed := guestwire.Result{ExitCode: exitSignalled + uint8(syscall.SIGKILL)}
	for {
		select {
		case <-ctx.Done():
			return killed, nil
		case <-meter.C:
			var err error
			if killed.Breach, err = group.breach(); err != nil || killed.Breach != "" {
				return killed, err
			}
			meter.Reset(group.nextReading())
		case status := <-exited:
			result := guestwire.Result{ExitCode: uint8(status.ExitStatus())}
			if status.Signaled() {
				result.ExitCode = exitSignalled + uint8(status.Signal())
			}
			var err error
			result.Breach, err = group.refusal()
			return result, err
		}
	}
}
