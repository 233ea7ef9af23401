//go:build linux

package sandboxes

import (
	"context"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func (f *fixture) scripted(script fake.Script) (Sandbox, Address, Command) {
	box := f.new(Request{})
	f.nodes[box.NodeID].Script([]string{"job"}, script)
	return box, Address{SandboxID: box.ID}, Command{Argv: []string{"job"}, Network: script.Egress != nil}
}

func TestExecution(t *testing.T) {
	inChat := Address{ConversationID: "chat", ConfigurationID: "assistant"}
	lose := func(f *fixture) {
		box, err := f.Get(f.ctx, ann, inChat)
		f.must(err)
		f.must(f.nodes[box.NodeID].Reap(f.ctx, box.ID))
	}
	suite(t, map[string]func(*fixture){
		"a lost connection to the node loses and repeats nothing": func(f *fixture) {
			box, address, command := f.scripted(fake.Script{Stdout: []byte("out"), Stderr: []byte("err")})
			f.nodes[box.NodeID].cutAfter = 1
			execution, err := f.Run(f.ctx, ann, idempotency.Once(), address, command)
			f.must(err)
			defer execution.Close()
			var seen string
			result, err := execution.Wait(func(event sandbox.Event) { seen += string(event.Data) })
			if f.must(err); seen != "outerr" || string(result.Stdout) != "out" || len(f.nodes[box.NodeID].Commands()) != 1 {
				f.Errorf("saw %q, and %+v", seen, result)
			}
		},

		"a replica that shuts down names the command, and doesn't kill it": func(f *fixture) {
			box, address, command := f.scripted(fake.Script{Hang: true})
			ctx, hangUp := context.WithCancel(f.ctx)
			execution, err := f.Run(ctx, ann, idempotency.Once(), address, command)
			f.must(err)
			f.Detach()
			hangUp()
			_, err = execution.Wait(nil)
			f.fails(err, fault.Unavailable)
			execution.Close()

			other := New(f.config)
			execution, err = other.Attach(f.ctx, ann, address, execution.CommandID)
			if f.must(err); execution.Finished() {
				f.Error("it was killed")
			}
			f.must(other.Destroy(f.ctx, ann, address))
			if result, err := execution.Wait(nil); result.KilledBy != sandbox.KilledCancelled {
				f.Error(result, err)
			}
			execution.Close()
			if got := f.trail(box.ID); !slices.Contains([]string{"command.started sandbox.ended command.finished", "sandbox.ended command.started command.finished"}, got) {
				f.Error(got)
			}
		},

		"output past the replica's budget ends the hold, and not the command": func(f *fixture) {
			f.output = budget.New(4)
			_, address, command := f.scripted(fake.Script{Stdout: []byte("out")})
			read := func() (*Execution, error) {
				execution, err := f.Run(f.ctx, ann, f.repeatable(), address, command)
				f.must(err)
				f.Cleanup(execution.Close)
				_, err = execution.Wait(nil)
				return execution, err
			}
			first, err := read()
			f.must(err)
			_, err = read()
			f.fails(err, fault.Unavailable)
			first.Close()
			_, err = read()
			f.must(err)
		},

		"a repeat never runs in the conversation's next sandbox": func(f *fixture) {
			execution, err := f.Run(f.ctx, ann, f.repeatable(), inChat, Command{Argv: []string{"true"}})
			f.must(err)
			execution.Close()
			lose(f)
			f.run(inChat, "other")
			_, err = f.Run(f.ctx, ann, f.repeatable(), inChat, Command{Argv: []string{"true"}})
			f.fails(err, codeGone)
		},

		"a loss is told once, and the worse of two": func(f *fixture) {
			expect := func(want string) {
				f.Helper()
				if got := f.run(inChat, "true").Reset; got != want {
					f.Errorf("reset is %q, want %q", got, want)
				}
			}
			expect("")
			lose(f)
			expect(ResetProcesses)
			expect("")

			f.must(f.Destroy(f.ctx, ann, inChat))
			f.new(chat)
			lose(f)
			expect(ResetWorkspace)
			lose(f)
			expect(ResetProcesses)

			// The node's disk was replaced.
			box, err := f.Get(f.ctx, ann, inChat)
			f.must(err)
			lose(f)
			f.must(f.nodes[box.NodeID].DeleteVolume(f.ctx, box.VolumeID))
			expect(ResetWorkspace)

			f.must(f.DeleteConversation(f.ctx, ann, "chat"))
			expect("")
		},

		"each decision is in the trail once, by the time of the result": func(f *fixture) {
			box, address, command := f.scripted(fake.Script{Egress: []sandbox.EgressDecision{{Host: "a.example", Port: 443, Outcome: egress.Refused}}})
			var replicas errgroup.Group
			for range 4 {
				replicas.Go(func() error {
					execution, err := f.Run(f.ctx, ann, f.repeatable(), address, command)
					if err != nil {
						return err
					}
					defer execution.Close()
					_, err = execution.Wait(nil)
					return err
				})
			}
			f.must(replicas.Wait())
			if got := f.trail(box.ID); got != "command.started egress command.finished" && got != "egress command.started command.finished" {
				f.Error(got)
			}
		},

		"a node's restart leaves a gap in the trail": func(f *fixture) {
			box := f.new(Request{})
			f.reap()
			f.nodes[box.NodeID].Node = fake.NewNode()
			f.reap()
			if got := f.trail(box.ID); got != "sandbox.ended audit.gap" {
				f.Error(got)
			}
		},

		"a bad command starts no sandbox": func(f *fixture) {
			for _, command := range []Command{
				{},
				{Argv: []string{"./x.sh"}},
				{Argv: []string{"a\x00"}},
				{Argv: []string{"a"}, Shell: new("b")},
				{Shell: new("a"), Python: new("b")},
				{Shell: new("a"), WorkingDirectory: "../x"},
				{Shell: new("a"), TimeoutSeconds: new(int64(0))},
				{Shell: new("a"), Environment: map[string]string{"AWS_KEY": "x"}},
			} {
				_, err := f.Run(f.ctx, ann, idempotency.Once(), inChat, command)
				f.fails(err, fault.ToolInvalid)
			}
			f.holds(0, 0)
		},
	})
}
