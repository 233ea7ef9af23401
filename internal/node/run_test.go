package node

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func TestConfirmedKillNeedsNoReboot(t *testing.T) {
	b := newBox(t)
	b.install("test", func(p *mockProcess) {
		p.accept()
		p.print("started")
		if p.awaitKill() && !p.machine.now().throttled {
			p.print(", and killed at full speed")
		}
		// The node's reason stands, whatever the guest says.
		p.exit(0)
	})
	ctx, cancel := context.WithCancel(t.Context())
	replies := b.start(ctx, newCommand("test"))
	cancel()
	got := <-replies
	b.wantKilled(got, sandbox.KilledCancelled)
	if want := "started, and killed at full speed"; string(got.Stdout) != want {
		t.Errorf("stdout is %q, want %q", got.Stdout, want)
	}
	b.wantUsable(false)
}

func TestUnconfirmedKillReboots(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	files := b.node.Workspace(b.handle)
	b.must(files.Mkdir(t.Context(), "kept"))
	b.install("deaf", func(p *mockProcess) { p.accept(); p.print("so far"); <-p.halted })
	command := newCommand("deaf")
	command.Timeout = time.Millisecond

	got := b.execute(t.Context(), command, nil)
	b.wantKilled(got, sandbox.KilledTimeout)
	if string(got.Stdout) != "so far" || got.ProcessesReset || b.machine.now().guest != nil {
		t.Errorf("got %+v from the machine %+v; want the output so far, and a halted machine", got, b.machine.now())
	}
	b.wantUsable(true)
	b.wantUsable(false)
	if _, err := files.Stat(t.Context(), "kept"); err != nil || len(b.created()) != 1 || b.machine.now().boots != 2 {
		t.Errorf("want one machine, booted twice, with its files; got %d, %+v and %v", len(b.created()), b.machine.now(), err)
	}
}

func TestUnconfirmedKillEndsAMachineThatCannotReboot(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.bootsOnce = true
	b.install("deaf", func(p *mockProcess) { p.accept(); <-p.halted })
	command := newCommand("deaf")
	command.Timeout = time.Millisecond
	b.wantKilled(b.execute(t.Context(), command, nil), sandbox.KilledTimeout)
	b.wantEnded()
}

var hostLimits = map[sandbox.KillReason]driver.Breaches{
	sandbox.KilledMemory: {OOMKills: 1},
	sandbox.KilledPIDs:   {RefusedForks: 1},
}

func TestHostLimits(t *testing.T) {
	for reason, breach := range hostLimits {
		t.Run(string(reason)+" kills the guest", func(t *testing.T) {
			b := newBox(t)
			b.wantKilled(b.runAs(func(p *mockProcess) { p.accept(); p.machine.breach(breach); p.machine.crash() }), reason)
			b.wantUsable(true)
			// That breach doesn't excuse the next crash.
			b.wantError(b.runAs(func(p *mockProcess) { p.machine.crash() }).err, sandbox.ErrGone)
		})
		t.Run(string(reason)+" spares a guest that reports success", func(t *testing.T) {
			b := newBox(t)
			b.wantKilled(b.runAs(func(p *mockProcess) { p.accept(); p.machine.breach(breach); p.exit(0) }), reason)
			b.wantUsable(true)
		})
		t.Run(string(reason)+" kills an idle guest", func(t *testing.T) {
			b := newBox(t)
			b.machine.breach(breach)
			b.machine.crash()
			b.eventually("the machine is halted", func() bool { return b.machine.now().guest == nil })
			b.wantUsable(true)
		})
		t.Run(string(reason)+" while idle is not the next command's", func(t *testing.T) {
			b := newBox(t)
			b.machine.breach(breach)
			b.wantUsable(true)
			b.wantUsable(false)
		})
	}
}

func TestGuestReportsLimits(t *testing.T) {
	b := newBox(t)
	for breach, reason := range map[guestwire.Breach]sandbox.KillReason{guestwire.BreachMemory: sandbox.KilledMemory, guestwire.BreachPIDs: sandbox.KilledPIDs} {
		b.wantKilled(b.runAs(func(p *mockProcess) {
			p.accept()
			p.send(guestwire.FrameResult, guestwire.Result{Identity: p.request.Identity, Breach: breach})
		}), reason)
		b.wantUsable(false)
	}
}

func TestCrash(t *testing.T) {
	t.Run("in a command", func(t *testing.T) {
		b := newBox(t)
		running := b.start(t.Context(), newCommand("sleep"))
		waiting := b.enqueue(t.Context(), newCommand("true"))
		b.machine.crash()
		b.wantError((<-running).err, sandbox.ErrGone)
		b.wantError((<-waiting).err, sandbox.ErrGone)
		b.wantEnded()
	})
	t.Run("idle", func(t *testing.T) {
		b := newBox(t)
		b.machine.crash()
		b.wantEnded()
	})
}

func TestFailedRebootMayBeRetried(t *testing.T) {
	b := newBox(t)
	b.machine.breach(hostLimits[sandbox.KilledMemory])
	b.hook("guest", func(context.Context) error {
		b.machine.breach(hostLimits[sandbox.KilledPIDs])
		return errHost
	})
	command := newCommand("true")
	b.wantError(b.execute(t.Context(), command, nil).err, sandbox.ErrUnavailable)

	b.fail("guest", nil)
	got := b.execute(t.Context(), command, nil)
	b.wantExit(got, 0)
	if !got.ProcessesReset {
		t.Error("the reboot went unreported")
	}
}

func TestHostileGuestFailsClosed(t *testing.T) {
	header := func(frameType guestwire.FrameType, size uint32) []byte {
		return binary.BigEndian.AppendUint32([]byte{byte(frameType)}, size)
	}
	sends := func(raw ...byte) program {
		return func(p *mockProcess) { p.accept(); _, _ = p.conn.Write(raw); p.exit(0) }
	}
	reports := func(forge func(*guestwire.Result)) program {
		return func(p *mockProcess) {
			result := guestwire.Result{Identity: p.request.Identity}
			forge(&result)
			p.accept()
			p.send(guestwire.FrameResult, result)
		}
	}
	for name, hostile := range map[string]program{
		"unknown frame type":   sends(append(header(200, 1), 0)...),
		"empty frame":          sends(header(guestwire.FrameStdout, 0)...),
		"oversized frame":      sends(header(guestwire.FrameStdout, guestwire.MaxOutputBytes+1)...),
		"malformed result":     sends(append(header(guestwire.FrameResult, 1), 0xff)...),
		"null result":          sends(append(header(guestwire.FrameResult, 1), 0xf6)...),
		"another sandbox":      reports(func(r *guestwire.Result) { r.Identity.SandboxID = "other" }),
		"another operation":    reports(func(r *guestwire.Result) { r.Identity.OperationID = "other" }),
		"another bundle":       reports(func(r *guestwire.Result) { r.Identity.BundleDigest = "other" }),
		"the node's own kill":  reports(func(r *guestwire.Result) { r.Breach = guestwire.Breach(sandbox.KilledTimeout) }),
		"accepts another":      func(p *mockProcess) { p.send(guestwire.FrameAccepted, guestwire.Identity{}); p.exit(0) },
		"accepts twice":        func(p *mockProcess) { p.accept(); p.accept(); p.exit(0) },
		"output first":         func(p *mockProcess) { p.print("early"); p.accept(); p.exit(0) },
		"result first":         func(p *mockProcess) { p.exit(0) },
		"no result":            func(p *mockProcess) { p.accept() },
		"a request of its own": func(p *mockProcess) { p.accept(); p.send(guestwire.FrameRequest, p.request); p.exit(0) },
		"refusal":              func(p *mockProcess) { p.send(guestwire.FrameRefusal, guestwire.Refusal{Reason: hostPath}) },
		"noise on the pipe": func(p *mockProcess) {
			_, _ = p.machine.now().guest.Write([]byte(strings.Repeat("\xff", 12)))
			<-p.halted
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.wantError(b.runAs(hostile).err, sandbox.ErrGone)
			b.wantEnded()
		})
	}
}

func TestEndlessOutputStaysCapped(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.install("yes", func(p *mockProcess) {
		p.accept()
		for p.print(strings.Repeat("y", 30_000)) {
			time.Sleep(time.Millisecond)
		}
	})
	streamed := 0
	got := b.execute(t.Context(), newCommand("yes"), func(event sandbox.Event) { streamed += len(event.Data) })
	b.wantKilled(got, sandbox.KilledOutputLimit)
	if len(got.Stdout) != outputCap || streamed != outputCap || !got.StdoutTruncated || got.StderrTruncated {
		t.Errorf("kept %d bytes and streamed %d, truncated %t and %t", len(got.Stdout), streamed, got.StdoutTruncated, got.StderrTruncated)
	}
	b.wantUsable(true)
}

func TestSlowSinkDoesNotDelayAKill(t *testing.T) {
	b := newBox(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b.wantKilled(b.execute(ctx, newCommand("sleep"), func(sandbox.Event) {
		cancel()
		b.wantUsable(false)
	}), sandbox.KilledCancelled)
}

func TestCancelWhilePreparing(t *testing.T) {
	b := newBox(t)
	b.install("test", func(*mockProcess) { t.Error("the command was started") })
	command := newCommand("test")
	b.hook("BeginCommand", func(ctx context.Context) error { return b.node.Cancel(ctx, b.handle, command.ID) })
	b.wantKilled(b.execute(t.Context(), command, nil), sandbox.KilledCancelled)
}

func TestPreparingCountsAgainstTheRunDeadline(t *testing.T) {
	b := newBox(t)
	command := newCommand("true")
	command.RunDeadline = time.Now().Add(sandbox.MinTimeToDeadline + 100*time.Millisecond)
	b.hook("BeginCommand", func(context.Context) error { time.Sleep(101 * time.Millisecond); return nil })
	b.wantError(b.execute(t.Context(), command, nil).err, sandbox.ErrRejected)
}

func TestRequestCarriesTheSpec(t *testing.T) {
	spec := newSpec()
	spec.Environment = map[string]string{"A": "spec", "B": "spec"}
	b := newFixture(t).provision(spec)
	spec.Environment["A"] = "changed afterwards"
	b.must(b.node.Workspace(b.handle).Mkdir(t.Context(), "sub"))
	requests := make(chan guestwire.Request, 1)
	b.install("test", func(p *mockProcess) { requests <- p.request; p.accept(); p.exit(3) })
	command := newCommand("test")
	command.WorkingDirectory, command.Environment = "sub", map[string]string{"B": "command", "PWD": "/"}
	b.wantExit(b.execute(t.Context(), command, nil), 3)

	got := <-requests
	if want := []string{"A=spec", "B=command", "PWD=/workspace/sub"}; !slices.Equal(got.Environment, want) || got.Directory != "/workspace/sub" {
		t.Errorf("runs in %s with %q, want %q", got.Directory, got.Environment, want)
	}
	allowed, _ := spec.Filter.Allowed()
	if got.Identity.SandboxID != spec.EnvironmentID || got.Bundle.MemoryBytes != 64<<20 || got.Bundle.PIDsMax != 32 || !slices.Equal(got.Bundle.Syscalls, allowed) {
		t.Errorf("the request is %+v", got)
	}
}

func TestVolumeFaults(t *testing.T) {
	b := newBox(t)
	b.fail("BeginCommand", errHost)
	b.wantError(b.run("true").err, sandbox.ErrUnavailable)

	b.fail("BeginCommand", nil)
	b.fail("EndCommand", errors.New(hostPath))
	got := b.run("true")
	b.wantExit(got, 0)
	if !got.FilesChangedTruncated {
		t.Error("a list that could not be made passes for an empty one")
	}
}
