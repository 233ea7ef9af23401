package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// The exit codes that a shell gives, and so that callers expect.
const (
	exitCannotExecute = 126
	exitNotFound      = 127
	exitSignalled     = 128
)

// runner runs commands and processes on one platform.
type runner struct {
	platform
	spawner *spawner
	meter   *meter
}

func newRunner(p platform) *runner {
	return &runner{platform: p, spawner: newSpawner(), meter: &meter{limits: p.limits}}
}

// expect uses the time before the first request, which meets any error again.
func (r *runner) expect(syscalls []string) { _ = r.spawner.confine(syscalls, r.platform) }

func (r *runner) rest(last guestwire.Request) {
	// Only there does an enclosure cost enough to matter.
	if _, onGVisor := r.limits.(*gvisorLimits); onGVisor {
		r.meter.anticipate(last.Bundle)
	}
}

// running is a job that has its streams and its enclosure.
type running struct {
	*runner
	job
	pipes *stdio
	seat  *seat
}

func (r *runner) run(ctx context.Context, j job) (guestwire.Result, error) {
	if err := r.spawner.confine(j.Bundle.Syscalls, r.platform); err != nil {
		return guestwire.Result{}, err
	}
	if j.Rehearsal {
		j.Argv, j.Directory = []string{ownProgram, rehearsalCommand}, "/"
	}
	// The node has checked a command's. Later, ENOENT could as well mean the program.
	if j.Background != nil {
		if info, err := os.Stat(j.Directory); err != nil || !info.IsDir() {
			return guestwire.Result{NoDirectory: true}, nil
		}
	}
	seat, err := r.meter.enter(j.Request)
	if err != nil {
		return guestwire.Result{}, err
	}
	pipes, err := openStdio(r.user, j, func() bool { return r.meter.spares(seat) })
	if err != nil && j.Background != nil {
		// The sandbox's processes may have used up its terminals, which must not end it.
		code, message := describeStartFailure(j.Argv[0], fmt.Errorf("opening its streams: %s", err.Error()))
		return guestwire.Result{ExitCode: code}, errors.Join(r.meter.leave(seat), j.out.SendRaw(guestwire.FrameStderr, []byte(message)))
	} else if err != nil {
		return guestwire.Result{}, errors.Join(err, r.meter.leave(seat))
	}
	defer pipes.finish()
	result, err := running{r, j, pipes, seat}.toEnd(ctx)
	// Before the deferred drain, so that no process is left to write more.
	return result, errors.Join(err, r.meter.leave(seat))
}

func (r running) toEnd(ctx context.Context) (guestwire.Result, error) {
	program, err := r.start()
	if err != nil {
		code, message := describeStartFailure(r.Argv[0], err)
		r.pipes.report(message)
		return r.exited(code)
	}
	r.pipes.closeCommandEnds()
	if r.Background != nil {
		return r.superviseProcess(ctx, program)
	}
	return r.supervise(ctx, program)
}

func (r running) start() (_ child, err error) {
	program, argv := ownProgram, r.Argv
	if r.Background != nil && r.Background.FileTool {
		argv = append([]string{guestName, fileToolCommand}, argv[1:]...)
	} else if program, err = findProgram(argv[0], r.Environment, commandControlled); err != nil {
		return child{}, err
	}
	process := &syscall.SysProcAttr{Setsid: true, Setctty: r.pipes.terminal != nil}
	if r.user != ownUser {
		process.Credential = &syscall.Credential{Uid: uint32(r.user), Gid: uint32(r.user)}
	}
	return r.seat.spawn(r.spawner, program, argv, &syscall.ProcAttr{Dir: r.Directory, Env: r.Environment, Files: r.pipes.commandFDs(), Sys: process})
}

func describeStartFailure(program string, err error) (uint8, string) {
	switch {
	case errors.Is(err, errNotOnPath):
		return exitNotFound, fmt.Sprintf("glovebox: %.4096q: command not found in the image\n", program)
	case errors.Is(err, syscall.ENOENT):
		return exitNotFound, fmt.Sprintf("glovebox: %.4096q: no such file, or its interpreter is missing\n", program)
	default:
		return exitCannotExecute, fmt.Sprintf("glovebox: %.4096q: cannot execute: %v\n", program, err)
	}
}

// killed is the result of what the guest has killed.
func killed(v verdict) (guestwire.Result, error) {
	return guestwire.Result{ExitCode: exitSignalled + uint8(syscall.SIGKILL), Breach: v.breach}, v.err
}

func (r running) exited(code uint8) (guestwire.Result, error) {
	v := r.meter.settle(r.seat, code != 0)
	return guestwire.Result{ExitCode: code, Breach: v.breach}, v.err
}

// supervise returns when the program has exited, the node asked for a kill, or it
// breached a limit.
func (r running) supervise(ctx context.Context, program child) (guestwire.Result, error) {
	select {
	case <-ctx.Done():
		return killed(verdict{})
	case <-r.seat.condemned:
		return killed(r.seat.verdict)
	case status := <-program.exited:
		if status.Signaled() {
			return r.exited(exitSignalled + uint8(status.Signal()))
		}
		return r.exited(uint8(status.ExitStatus()))
	}
}
