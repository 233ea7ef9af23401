package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/bridge"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// killConfirmation is how long a guest has to confirm a kill, before the node
// stops the whole sandbox from outside.
const killConfirmation = 2 * time.Second

// run runs a command whose turn has come. The output is the execution's to keep.
func (s *instance) run(e *execution, command sandbox.Command) (sandbox.Result, error) {
	network, err := s.newGrant(command)
	if err != nil {
		return sandbox.Result{}, sandbox.AsError("narrowing the egress", err)
	}
	job, timeout, err := s.prepare(command)
	if ended := s.ending(); ended != nil && !errors.Is(err, sandbox.ErrEscapeSuspected) {
		return ended.outcome()
	} else if err != nil {
		return sandbox.Result{}, sandbox.AsError("preparing the command", err)
	}
	result := sandbox.Result{Timeout: timeout, ProcessesReset: s.rebooted}
	s.rebooted = false

	if command.Network {
		job.Proxy = network.serve
		defer s.audit.EndCommand(command.ID)
	}
	if command.Bridge {
		tools := bridge.New(&e.calls, e.recordCall)
		job.Bridge, job.Environment = tools.Serve, append(job.Environment, guestwire.BridgeTokenVariable+"="+tools.Token())
	}
	disk := watchDisk(s.volume, s.spec.OnQuota, s.log)
	began := time.Now()
	stopPolling := disk.poll(func() { e.kill(sandbox.KilledDisk) })
	outcome, err := s.supervise(e, job, e.calls.StartTimeout(timeout, command.RunDeadline))
	e.calls.Close()
	result.Duration = time.Since(began)
	stopPolling()
	if err != nil {
		return sandbox.Result{}, err
	}
	result.EgressRefusals = network.refusals
	// A command that meets ENOSPC often exits before the next reading.
	if outcome.KilledBy == "" && disk.filled() {
		outcome.KilledBy = sandbox.KilledDisk
	}
	if outcome.KilledBy == "" {
		result.SetExited(outcome.ExitCode)
	} else {
		result.SetKilled(outcome.KilledBy)
	}
	if result.KilledBy == sandbox.KilledDisk {
		result.Exhausted = disk.exhausted
	}
	if err := s.verifyVolume(); err != nil {
		return sandbox.Result{}, err
	}
	// The command has run, so its result must come back even without a list.
	result.FilesChanged, result.FilesChangedTruncated, err = s.volume.EndCommand(s.life, int(s.spec.Limits.FilesChangedMax))
	if err != nil {
		result.FilesChanged, result.FilesChangedTruncated = nil, true
		if s.gone() == nil {
			s.log.Error("can't list the changed files", "error", err)
		}
	}
	return result, nil
}

func (s *instance) prepare(command sandbox.Command) (job guestlink.Job, timeout time.Duration, err error) {
	if err := s.verifyVolume(); err != nil {
		return job, 0, err
	}
	directory, err := s.workingDirectory(command.WorkingDirectory)
	if err != nil {
		return job, 0, err
	}
	variables := maps.Clone(s.spec.Environment)
	maps.Copy(variables, command.Environment)
	variables["PWD"] = directory
	delete(variables, guestwire.BridgeSocketVariable)
	delete(variables, guestwire.BridgeTokenVariable)
	if err := sandbox.ValidateEnvironment(variables); err != nil {
		return job, 0, err
	}
	job = guestlink.Job{
		SandboxID: s.handle.EnvironmentID, Argv: command.Argv, Directory: directory,
		Stdin: command.Stdin, Limits: s.spec.Limits, Syscalls: s.syscalls,
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		job.Environment = append(job.Environment, name+"="+variables[name])
	}
	if err := s.revive(); err != nil {
		return job, 0, err
	}
	if command.Network && s.link.NoLoopback() {
		return job, 0, sandbox.ErrRejected.Errorf("this sandbox has no network namespace, and so no egress; the operator must let its pod add CAP_SYS_ADMIN")
	}
	if err := s.volume.BeginCommand(s.life); err != nil {
		return job, 0, err
	}
	// Last, because booting and hashing use up time before the run's deadline.
	timeout, err = command.EffectiveTimeout(s.spec.Limits, time.Now())
	return job, timeout, err
}

func (s *instance) verifyVolume() error {
	// A volume also goes when its sandbox ends.
	if err := s.volume.Verify(); err != nil && s.gone() == nil {
		return s.suspectEscape("the workspace's device or inode changed")
	}
	return nil
}

// workingDirectory is checked here because the guest, told only ENOENT, could
// not tell a missing directory from a missing program.
func (s *instance) workingDirectory(path string) (string, error) {
	if path == "" || path == "." {
		return sandbox.WorkspaceRoot, nil
	}
	info, err := s.volume.Stat(s.life, path)
	switch {
	case errors.Is(err, sandbox.ErrNotFound):
		return "", sandbox.ErrNotFound.Errorf("the working directory %.200q does not exist; create it first", path)
	case err != nil:
		return "", err
	case info.Kind != sandbox.KindDirectory:
		return "", sandbox.ErrConflict.Errorf("the working directory %.200q is a %s, not a directory", path, info.Kind)
	}
	return sandbox.WorkspaceRoot + "/" + path, nil
}

// answer is the guest's last word on a command.
type answer struct {
	outcome guestlink.Outcome
	err     error
}

// supervise runs a job until its whole process tree has ended. Every deadline
// here is on the node's own clock.
func (s *instance) supervise(e *execution, job guestlink.Job, timedOut <-chan time.Time) (guestlink.Outcome, error) {
	// A command that was cancelled while it was being prepared must not start.
	if reason := e.killReason(); reason != "" {
		return guestlink.Outcome{KilledBy: reason}, nil
	}
	killing, askGuestToKill := context.WithCancel(context.Background())
	defer askGuestToKill()
	link, answered := s.link, make(chan answer, 1)
	s.lastUsed.Store(link)
	go func() {
		outcome, err := link.Run(killing, job, e.record)
		answered <- answer{outcome, err}
	}()

	a, ended := s.awaitEnd(e, timedOut, answered)
	if !ended {
		// A throttled guest would be slow even to kill.
		throttleErr := s.machine.Throttle(false)
		askGuestToKill()
		select {
		case a = <-answered:
		case <-time.After(killConfirmation):
			link.Close()
			<-answered
			a.err = errors.New("the kill was not confirmed in time")
		}
		a.err = errors.Join(a.err, throttleErr, s.machine.Throttle(true))
	}

	reason := e.killReason()
	if a.err == nil {
		// The host may have killed one of the sandbox's processes and spared the rest.
		if breach := s.hostBreach(); breach != "" {
			e.kill(breach)
			reason, a.err = e.killReason(), errHostLimit
		}
	}
	if a.err != nil {
		if ended := s.ending(); ended != nil && reason == "" {
			reason = ended.reason
		}
		reason, err := s.recoverFrom(a.err, reason)
		return guestlink.Outcome{KilledBy: reason}, err
	}
	if reason != "" {
		a.outcome.KilledBy = reason
	}
	return a.outcome, nil
}

// awaitEnd returns the guest's answer, or false once the command must be killed.
func (s *instance) awaitEnd(e *execution, timedOut <-chan time.Time, answered <-chan answer) (answer, bool) {
	for {
		select {
		case a := <-answered:
			return a, true
		case <-e.killed:
			return answer{}, false
		case <-timedOut:
			e.kill(sandbox.KilledTimeout)
		case <-s.life.Done():
			e.kill(s.ending().reason)
		}
	}
}
