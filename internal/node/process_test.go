package node

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func (p *mockProcess) begin() {
	p.accept()
	p.send(guestwire.FrameStarted, guestwire.Started{Identity: p.request.Identity, PID: 2})
}

func daemon(p *mockProcess) {
	if p.begin(); p.awaitKill() {
		p.exit(137)
	}
}

func (b box) trySpawn(p program) (string, error) {
	id := rand.Text()
	b.install(id, p)
	_, err := b.node.LaunchProcess(b.Context(), b.handle, sandbox.Process{ID: id, Argv: []string{id}})
	return id, err
}

func (b box) spawn(p program) string {
	b.Helper()
	id, err := b.trySpawn(p)
	b.must(err)
	return id
}

// awaitProcess gives the end of a process the form of a command's.
func (b box) awaitProcess(id string) (got reply) {
	output, err := b.node.ReadProcess(b.Context(), b.handle, id, sandbox.ProcessRead{Wait: sandbox.MaxProcessWait, UntilEnd: true})
	if end := output.Info.End; end != nil {
		got.ExitCode, got.KilledBy = end.ExitCode, end.KilledBy
	}
	got.err = err
	return got
}

func (b box) killProcess(id string) {
	b.must(b.node.SignalProcess(b.Context(), b.handle, id, sandbox.SignalKill))
}

func TestAllThatLoseAGuestGetOneVerdict(t *testing.T) {
	t.Run("a limit of the host", func(t *testing.T) {
		b := newBox(t)
		first, second, command := b.spawn(daemon), b.spawn(daemon), b.start(t.Context(), newCommand("sleep"))
		b.machine.breach(driver.Breaches{OOMKills: 1})
		b.machine.crash()
		for _, got := range []reply{b.awaitProcess(first), b.awaitProcess(second), <-command} {
			b.wantKilled(got, sandbox.KilledMemory)
		}
		b.killProcess(b.spawn(daemon))
		if b.wantUsable(true); b.machine.now().boots != 2 {
			t.Errorf("it has booted %d times", b.machine.now().boots)
		}
		// The guest that a process has booted is watched like any other.
		b.machine.crash()
		b.wantEnded()
	})
	t.Run("a kill that is ignored", func(t *testing.T) {
		t.Parallel()
		b := newBox(t)
		bystander, command := b.spawn(daemon), b.start(t.Context(), newCommand("sleep"))
		b.killProcess(b.spawn(func(p *mockProcess) { p.begin(); <-p.halted }))
		b.wantKilled(b.awaitProcess(bystander), sandbox.KilledCancelled)
		b.wantKilled(<-command, sandbox.KilledCancelled)
		b.wantUsable(true)
	})
	t.Run("a crash", func(t *testing.T) {
		b := newBox(t)
		id := b.spawn(daemon)
		b.machine.crash()
		b.wantError(b.awaitProcess(id).err, sandbox.ErrGone)
		b.wantEnded()
	})
}

func TestAGuestThatLiesAboutAProcessEndsItsSandbox(t *testing.T) {
	exited := func(p *mockProcess) { p.send(guestwire.FrameExited, guestwire.Result{Identity: p.request.Identity}) }
	for name, lie := range map[string]program{
		"another's start": func(p *mockProcess) { p.accept(); p.send(guestwire.FrameStarted, guestwire.Started{PID: 2}) },
		"no pid": func(p *mockProcess) {
			p.accept()
			p.send(guestwire.FrameStarted, guestwire.Started{Identity: p.request.Identity})
		},
		"two starts": func(p *mockProcess) {
			p.begin()
			p.send(guestwire.FrameStarted, guestwire.Started{Identity: p.request.Identity, PID: 3})
		},
		"an early exit":    func(p *mockProcess) { p.accept(); exited(p) },
		"two exits":        func(p *mockProcess) { p.begin(); exited(p); exited(p) },
		"an unasked frame": func(p *mockProcess) { p.begin(); p.send(guestwire.FrameChannel, "x") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			if _, err := b.trySpawn(func(p *mockProcess) { lie(p); <-p.halted }); err != nil && !errors.Is(err, sandbox.ErrGone) {
				t.Error(err)
			}
			b.wantEnded()
		})
	}
}

func TestAPromptKillLeavesTheOthersThrottled(t *testing.T) {
	b := newBox(t)
	throttled := make(chan bool, 2)
	witness := func(p *mockProcess) {
		if p.begin(); p.awaitKill() {
			throttled <- p.machine.now().throttled
			p.exit(137)
		}
	}
	first, second := b.spawn(witness), b.spawn(witness)
	b.killProcess(first)
	b.killProcess(second)
	if besideAnother, alone := <-throttled, <-throttled; !besideAnother || alone {
		t.Errorf("throttled beside another: %t; alone: %t", besideAnother, alone)
	}
	b.wantUsable(false)
}

func TestProcessesAreCapped(t *testing.T) {
	b := newBox(t)
	quick := func(p *mockProcess) { p.begin(); p.exit(0) }
	oldest := b.spawn(quick)
	b.wantExit(b.awaitProcess(oldest), 0)
	b.install(string(sandbox.KindFileTool), quick)
	for range sandbox.MaxEndedProcesses {
		tool, err := b.node.LaunchProcess(t.Context(), b.handle, sandbox.Process{ID: rand.Text(), Kind: sandbox.KindFileTool})
		b.must(err)
		b.wantExit(b.awaitProcess(tool.ID), 0)
	}
	b.wantExit(b.awaitProcess(oldest), 0)
	for range sandbox.MaxEndedProcesses {
		b.wantExit(b.awaitProcess(b.spawn(quick)), 0)
	}
	b.wantError(b.awaitProcess(oldest).err, sandbox.ErrNotFound)
	_, err := b.node.LaunchProcess(t.Context(), b.handle, sandbox.Process{ID: oldest, Argv: []string{oldest}})
	b.wantError(err, sandbox.ErrRejected)

	var last string
	for range sandbox.MaxLiveProcesses {
		last = b.spawn(daemon)
	}
	_, err = b.trySpawn(daemon)
	b.wantError(err, sandbox.ErrConflict)
	b.wantUsable(false)
	b.killProcess(last)
	b.spawn(daemon)

	b.must(b.destroy())
	if kept := b.node.results.bytes; kept != 0 {
		t.Errorf("the node still keeps %d bytes", kept)
	}
}

func TestProcessesAndAFullDisk(t *testing.T) {
	b := newBox(t)
	bystander := b.spawn(daemon)
	filler := func(code uint8) program {
		return func(p *mockProcess) { p.begin(); p.machine.exhaust(sandbox.DiskBytes); p.exit(code) }
	}
	b.wantKilled(b.awaitProcess(b.spawn(filler(1))), sandbox.KilledDisk)
	// One that began on a full volume has failed of something else.
	b.wantExit(b.awaitProcess(b.spawn(filler(1))), 1)
	b.machine.exhaust()
	b.wantExit(b.awaitProcess(b.spawn(filler(0))), 0)
	output, err := b.node.ReadProcess(t.Context(), b.handle, bystander, sandbox.ProcessRead{Wait: 3 * backgroundRest})
	if err != nil || !output.Info.Alive() {
		t.Fatalf("the bystander is %+v, %v", output.Info, err)
	}
	b.machine.exhaust(sandbox.DiskHost)
	b.wantKilled(b.awaitProcess(bystander), sandbox.KilledDisk)
}

func TestAWaitingExclusiveCommandKeepsProcessesOut(t *testing.T) {
	b := newBox(t)
	sleeper, approved := newCommand("sleep"), newCommand("true")
	approved.Approved = true
	running := b.start(t.Context(), sleeper)
	waiting := b.enqueue(t.Context(), approved)
	_, err := b.trySpawn(daemon)
	b.wantError(err, sandbox.ErrConflict)
	b.must(b.node.Cancel(t.Context(), b.handle, sleeper.ID))
	<-running
	b.wantExit(<-waiting, 0)
	b.spawn(daemon)
	// Its repeat runs nothing, and so needs no grant.
	b.wantExit(b.execute(t.Context(), approved, nil), 0)
}

func TestAStarvedGuestIsLetOffItsQuotaToStartAJob(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	await := func(m *stubMachine, throttled bool) bool {
		for deadline := time.Now().Add(guestwire.AcceptWindow); m.now().throttled != throttled; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				return false
			}
		}
		return true
	}
	b.spawn(daemon)
	b.spawn(func(p *mockProcess) {
		if await(p.machine, false) {
			daemon(p)
		}
	})
	if !await(b.machine, true) {
		t.Error("the throttle stays off after the start")
	}
	b.wantUsable(false)
}

func TestAVolumeIsToldWhetherAProcessHasRun(t *testing.T) {
	b := newBox(t)
	wantNext := func(undisturbed bool) {
		t.Helper()
		if b.wantExit(b.run("true"), 0); b.machine.now().undisturbed != undisturbed {
			t.Errorf("undisturbed is not %t", undisturbed)
		}
	}
	wantNext(true)
	id := b.spawn(daemon)
	wantNext(false)
	wantNext(false)
	b.killProcess(id)
	b.awaitProcess(id)
	wantNext(false)
	wantNext(true)
	b.awaitProcess(b.spawn(func(p *mockProcess) { p.begin(); p.exit(0) }))
	wantNext(false)
}
