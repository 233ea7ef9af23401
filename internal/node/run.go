package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/bridge"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// run runs a command whose turn has come. The output is the execution's to keep.
func (s *instance) run(e *execution, command sandbox.Command) (sandbox.Result, error) {
	network, err := s.newGrant(command)
	if err != nil {
		return sandbox.Result{}, sandbox.AsError("narrowing the egress", err)
	}
	job, g, timeout, err := s.prepare(command)
	if ended := s.ending(); ended != nil && !errors.Is(err, sandbox.ErrEscapeSuspected) {
		return ended.outcome()
	} else if err != nil {
		return sandbox.Result{}, sandbox.AsError("preparing the command", err)
	}
	result := sandbox.Result{Timeout: timeout, ProcessesReset: s.rebooted.Swap(false)}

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
	outcome, err := s.supervise(g, e.killSwitch, job, e.record, e.calls.StartTimeout(timeout, command.RunDeadline))
	e.calls.Close()
	result.Duration = time.Since(began)
	stopPolling()
	if err != nil {
		return sandbox.Result{}, err
	}
	result.EgressRefusals = network.refusalsSoFar()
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
	s.processes.settle()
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

func (s *instance) prepare(command sandbox.Command) (job guestlink.Job, g *boot, timeout time.Duration, err error) {
	if err := s.verifyVolume(); err != nil {
		return job, nil, 0, err
	}
	if err := s.checkDirectory(command.WorkingDirectory); err != nil {
		return job, nil, 0, err
	}
	if job, g, err = s.newJob(command.Argv, absolute(command.WorkingDirectory), command.Environment, command.Network); err != nil {
		return job, nil, 0, err
	}
	job.Stdin = command.Stdin
	if err := s.volume.BeginCommand(s.life, !s.processes.stirred()); err != nil {
		return job, nil, 0, err
	}
	// Last, because booting and hashing use up time before the run's deadline.
	timeout, err = command.EffectiveTimeout(s.spec.Limits, time.Now())
	return job, g, timeout, err
}

// newJob returns what a command and a process have in common, and a guest to run it.
func (s *instance) newJob(argv []string, directory string, environment map[string]string, network bool) (job guestlink.Job, g *boot, err error) {
	variables := maps.Clone(s.spec.Environment)
	maps.Copy(variables, environment)
	variables["PWD"] = directory
	delete(variables, guestwire.BridgeSocketVariable)
	delete(variables, guestwire.BridgeTokenVariable)
	if err := sandbox.ValidateEnvironment(variables); err != nil {
		return job, nil, err
	}
	job = guestlink.Job{SandboxID: s.handle.EnvironmentID, Argv: argv, Directory: directory, Limits: s.spec.Limits, Syscalls: s.syscalls}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		job.Environment = append(job.Environment, name+"="+variables[name])
	}
	if g, err = s.revive(); err == nil && network && g.NoLoopback() {
		err = sandbox.ErrRejected.Errorf("this sandbox has no network namespace, and so no egress; the operator must let its pod add CAP_SYS_ADMIN")
	}
	return job, g, err
}

func (s *instance) verifyVolume() error {
	// A volume also goes when its sandbox ends.
	if err := s.volume.Verify(); err != nil && s.gone() == nil {
		return s.suspectEscape("the workspace's device or inode changed")
	}
	return nil
}

// checkDirectory is here because the guest, told only ENOENT, could not tell a
// missing directory from a missing program. It leaves an absolute path to the guest.
func (s *instance) checkDirectory(path string) error {
	if path == "" || path == "." || path[0] == '/' {
		return nil
	}
	info, err := s.volume.Stat(s.life, path)
	switch {
	case errors.Is(err, sandbox.ErrNotFound):
		return sandbox.ErrNotFound.Errorf("the working directory %.200q does not exist; create it first", path)
	case err == nil && info.Kind != sandbox.KindDirectory:
		return sandbox.ErrConflict.Errorf("the working directory %.200q is a %s, not a directory", path, info.Kind)
	}
	return err
}

// absolute returns a working directory as the sandbox sees it.
func absolute(path string) string {
	switch {
	case path == "" || path == ".":
		return sandbox.WorkspaceRoot
	case path[0] == '/':
		return path
	}
	return sandbox.WorkspaceRoot + "/" + path
}
