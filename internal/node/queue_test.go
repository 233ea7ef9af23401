package node

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestQueueIsBoundedAndInOrder(t *testing.T) {
	b := newBox(t)
	ran := make(chan string, maxWaitingCommands)
	b.install("note", func(p *mockProcess) { ran <- p.request.Argv[1]; p.accept(); p.exit(0) })
	note := func(i int) sandbox.Command {
		command := newCommand("note")
		command.Argv = append(command.Argv, fmt.Sprint(i))
		return command
	}
	sleeping, wake := context.WithCancel(t.Context())
	running := b.start(sleeping, newCommand("sleep"))
	impatient, cancel := context.WithCancel(t.Context())
	cancelled := b.enqueue(impatient, note(-1))
	var waiting []<-chan reply
	for i := range maxWaitingCommands - 1 {
		waiting = append(waiting, b.enqueue(t.Context(), note(i)))
	}
	last := note(maxWaitingCommands - 1)
	b.wantError(b.execute(t.Context(), last, nil).err, sandbox.ErrUnavailable)

	// A cancelled command returns without its turn, and gives up its place.
	cancel()
	b.wantKilled(<-cancelled, sandbox.KilledCancelled)
	waiting = append(waiting, b.enqueue(t.Context(), last))

	wake()
	b.wantKilled(<-running, sandbox.KilledCancelled)
	for i, replies := range waiting {
		b.wantExit(<-replies, 0)
		if got := <-ran; got != fmt.Sprint(i) {
			t.Fatalf("command %s ran in place %d", got, i)
		}
	}
}

// testQueue is a queue without a sandbox, whose commands the test itself ends.
type testQueue struct {
	*testing.T
	*commandQueue
}

func newTestQueue(t *testing.T, results *retention) testQueue {
	q := testQueue{t, newCommandQueue(newAdmission(sandbox.Capacity{}, Host{}), results, &activity{life: context.Background()})}
	t.Cleanup(func() { q.close(&ending{gone: sandbox.ErrGone, failed: true}) })
	return q
}

// accept queues a command without attaching to it.
func (q testQueue) accept(command sandbox.Command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, err := q.acceptLocked(command, func() (terms, error) { return terms{}, nil })
	return err
}

func (q testQueue) begin(command sandbox.Command) *execution {
	q.Helper()
	if err := q.accept(command); err != nil {
		q.Fatal(err)
	}
	e := q.next()
	e.claim()
	return e
}

// complete runs a command that writes so many bytes.
func (q testQueue) complete(output int) sandbox.Command {
	q.Helper()
	command := newCommand("true")
	e := q.begin(command)
	e.record(sandbox.Stdout, make([]byte, output))
	e.finish(sandbox.Result{}, nil)
	return command
}

// keeps reports whether the command's result is kept. It must never run again.
func (q testQueue) keeps(command sandbox.Command) bool {
	q.Helper()
	err := q.accept(command)
	if q.next() != nil || err != nil && !errors.Is(err, sandbox.ErrRejected) {
		q.Fatalf("the command was queued again, or failed with %v", err)
	}
	return err == nil
}

func TestResultsAreKeptForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t, newRetention(retainedBytes))
		command := q.complete(10)
		time.Sleep(10*time.Minute - time.Second)
		if !q.keeps(command) {
			t.Error("forgotten early")
		}
		time.Sleep(2 * time.Second)
		if q.keeps(command) || q.results.bytes != 0 {
			t.Errorf("kept too long, in %d bytes", q.results.bytes)
		}
		if _, _, err := q.find(command.ID); !errors.Is(err, sandbox.ErrNotFound) || q.cancel(command.ID) != nil {
			t.Errorf("finding it gives %v, and cancelling it %v", err, q.cancel(command.ID))
		}
	})
}

func TestResultsShareOneCap(t *testing.T) {
	results := newRetention(50_000)
	a, b := newTestQueue(t, results), newTestQueue(t, results)
	oldest, older, newest := a.complete(20_000), a.complete(20_000), b.complete(20_000)
	if a.keeps(oldest) || !a.keeps(older) || !b.keeps(newest) {
		t.Error("want only the oldest result forgotten")
	}
	if huge := b.complete(60_000); b.keeps(huge) || !a.keeps(older) || !b.keeps(newest) {
		t.Error("a result that could never be kept pushed others out")
	}
}

func TestQueuedInputIsCapped(t *testing.T) {
	q, input := newTestQueue(t, newRetention(retainedBytes)), make([]byte, sandbox.MaxStdinBytes)
	submit := func() error {
		command := newCommand("cat")
		command.Stdin = input
		return q.accept(command)
	}
	for range maxQueuedInputBytes / len(input) {
		if err := submit(); err != nil {
			t.Fatal(err)
		}
	}
	if err := submit(); !errors.Is(err, sandbox.ErrUnavailable) {
		t.Errorf("past the cap: %v", err)
	}
	q.next().cancel()
	if err := submit(); err != nil {
		t.Errorf("after a command ended: %v", err)
	}
	if q.close(&ending{gone: sandbox.ErrGone, failed: true}); q.admission.inputBytes != 0 {
		t.Errorf("%d bytes are still counted", q.admission.inputBytes)
	}
}

func TestReattachWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newTestQueue(t, newRetention(retainedBytes)).begin(newCommand("sleep"))
		e.record(sandbox.Stdout, []byte("first"))
		attach := func() (detach func()) {
			ctx, cancel := context.WithCancelCause(t.Context())
			var numbers []int64
			returned := make(chan error)
			go func() {
				_, err := e.attach(ctx).Wait(func(event sandbox.Event) { numbers = append(numbers, event.Number) })
				returned <- err
			}()
			synctest.Wait()
			return func() {
				cancel(sandbox.ErrDetached)
				if err := <-returned; !errors.Is(err, context.Canceled) || fmt.Sprint(numbers) != "[1]" {
					t.Errorf("a follower saw the events %v, then %v", numbers, err)
				}
			}
		}
		wantAfter := func(wait time.Duration, want sandbox.KillReason) {
			t.Helper()
			time.Sleep(wait)
			if got := e.killReason(); got != want {
				t.Fatalf("killed by %q, want %q", got, want)
			}
		}

		attach()()
		wantAfter(29*time.Second, "")
		// One who never waits is a follower too, until its context ends.
		ctx, leave := context.WithCancel(t.Context())
		e.attach(ctx)
		wantAfter(time.Hour, "")
		leave()
		wantAfter(29*time.Second, "")
		// The window starts again, and only when the last follower leaves.
		detachOne, detachOther := attach(), attach()
		detachOne()
		wantAfter(time.Hour, "")
		detachOther()
		wantAfter(29*time.Second, "")
		wantAfter(2*time.Second, sandbox.KilledCancelled)
	})
}
