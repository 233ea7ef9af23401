package node

import (
	"context"
	"maps"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// defaultTerminal is a type that every image with terminfo knows, and every emulator speaks.
const defaultTerminal = "xterm-256color"

// A talker changes a process's job so that the node itself can talk to it. It returns what is to get the output.
type talker func(*process, *boot, *guestlink.Job) (output func(sandbox.Stream, []byte))

// startProcess returns a process once it has started. Only an interpreter has a talker.
func (s *instance) startProcess(ctx context.Context, spec sandbox.Process, talk talker) (*process, error) {
	p, isNew, err := s.processes.admit(spec)
	if err != nil {
		return nil, err
	}
	if isNew {
		go s.runProcess(p, spec, talk)
	}
	return p, p.awaitStart(ctx)
}

func (s *instance) runProcess(p *process, spec sandbox.Process, talk talker) {
	defer s.processes.running.Done()
	outcome, err := s.superviseProcess(p, spec, talk)
	if err == nil && outcome.NoDirectory {
		err = sandbox.ErrNotFound.Errorf("the working directory %.200q does not exist, or is not a directory; create it first", spec.WorkingDirectory)
	}
	// Before anyone can see its end, and then ask for an exclusive command.
	s.processes.retire(p, err == nil || p.controls != nil)
	if err == nil {
		s.endProcess(p, outcome, false)
	} else {
		p.err = sandbox.AsError("starting the process", err)
	}
	s.audit.EndCommand(p.id)
	p.finish()
}

func (s *instance) endProcess(p *process, outcome guestlink.Outcome, lingering bool) {
	if end := p.end(outcome, lingering); end != nil {
		s.audit.EndProcess(p.id, *end)
		// An interpreter's kill is counted with its cell.
		if p.describe().Kind == sandbox.KindProgram {
			s.node.metrics.countKill(end.KilledBy)
		}
	}
}

func (s *instance) superviseProcess(p *process, spec sandbox.Process, talk talker) (guestlink.Outcome, error) {
	job, g, err := s.prepareProcess(spec)
	if err != nil {
		return guestlink.Outcome{}, err
	}
	timedOut, err := processTimer(spec)
	if err != nil {
		return guestlink.Outcome{}, err
	}
	defer timedOut.Stop()
	defer s.guardDisk()()
	job.Background = &guestlink.Background{Terminal: spec.Terminal, Stdin: spec.Stdin, FileTool: spec.Kind == sandbox.KindFileTool, Started: p.begin}
	output, explain := p.record, func(outcome guestlink.Outcome) guestlink.Outcome { return outcome }
	if spec.Kind == sandbox.KindProgram {
		// Nothing tells which process has filled a volume, so none is killed for it.
		// But one that then fails has most likely failed of that.
		disk := watchDisk(s.volume, s.spec.OnQuota, s.log)
		explain = func(outcome guestlink.Outcome) guestlink.Outcome {
			if outcome.KilledBy == "" && outcome.ExitCode != 0 && disk.filled() {
				outcome.KilledBy = sandbox.KilledDisk
			}
			return outcome
		}
		job.Background.Exited = func(outcome guestlink.Outcome) {
			// The timeout is the program's, and a daemon that it has left is meant to last.
			if timedOut.Stop(); !spec.RunDeadline.IsZero() {
				timedOut.Reset(time.Until(spec.RunDeadline))
			}
			s.endProcess(p, explain(outcome), true)
		}
	} else if talk != nil {
		output = talk(p, g, &job)
	}
	outcome, err := s.supervise(g, p.killSwitch, job, output, timedOut.C)
	if err != nil {
		return outcome, err
	}
	return explain(outcome), nil
}

func (s *instance) prepareProcess(spec sandbox.Process) (job guestlink.Job, g *boot, err error) {
	if err := s.verifyVolume(); err != nil {
		return job, nil, err
	}
	if err := s.checkDirectory(spec.WorkingDirectory); err != nil {
		return job, nil, err
	}
	argv := spec.Argv
	if spec.Kind == sandbox.KindFileTool {
		argv = append([]string{string(spec.Kind)}, argv...)
	}
	environment := map[string]string{}
	if spec.Terminal != nil && s.spec.Environment["TERM"] == "" {
		environment["TERM"] = defaultTerminal
	}
	maps.Copy(environment, spec.Environment)
	if job, g, err = s.newJob(argv, absolute(spec.WorkingDirectory), environment, spec.Network); err != nil || !spec.Network {
		return job, g, err
	}
	network, err := s.newGrant(sandbox.Command{ID: spec.ID, Destinations: spec.Destinations})
	job.Proxy = network.serve
	return job, g, err
}

// processTimer returns a timer that fires at the process's timeout, if it has one.
func processTimer(spec sandbox.Process) (*time.Timer, error) {
	timeout := spec.Timeout
	if !spec.RunDeadline.IsZero() {
		left := time.Until(spec.RunDeadline)
		if left < sandbox.MinTimeToDeadline {
			return nil, sandbox.ErrRejected.Errorf("the run's deadline is under %s away, too close to start a process", sandbox.MinTimeToDeadline)
		}
		if timeout == 0 || left < timeout {
			timeout = left
		}
	}
	timer := time.NewTimer(max(timeout, 0))
	if timeout == 0 {
		timer.Stop()
	}
	return timer, nil
}
