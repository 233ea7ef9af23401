package guest

import (
	"context"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// superviseLingerer supervises a program whose children never end, up to the news of its start.
func superviseLingerer(ctx context.Context, t *testing.T, limits *stubLimits, exited <-chan syscall.WaitStatus) (_ *guestwire.Stream, returned <-chan struct{}) {
	node, guest := net.Pipe()
	j := job{Background: &guestwire.Background{Linger: true}, out: guestwire.NewStream(guest)}
	r := running{runner: &runner{spawner: &spawner{}, meter: &meter{limits: limits}}, job: j, pipes: &stdio{}}
	var leave func()
	r.seat, leave = enter(t, r.meter, j.Background)
	t.Cleanup(func() { node.Close() })
	done := make(chan struct{})
	go func() {
		if _, err := r.superviseProcess(ctx, child{exited: exited}); err != nil {
			t.Error(err)
		}
		leave()
		close(done)
		r.pipes.finish()
		guest.Close()
	}()
	stream := guestwire.NewStream(node)
	if err := stream.Expect(guestwire.FrameStarted, new(guestwire.Started)); err != nil {
		t.Fatal(err)
	}
	return stream, done
}

func TestAKilledProgramIsNotSaidToHaveExited(t *testing.T) {
	// A select decides, at random.
	for range 30 {
		synctest.Test(t, func(t *testing.T) {
			killed, kill := context.WithCancel(t.Context())
			kill()
			stream, _ := superviseLingerer(killed, t, &stubLimits{}, nil)
			if frame, err := stream.Receive(); err == nil {
				t.Errorf("the guest sent a frame of type %d", frame.Type)
			}
		})
	}
}

func TestASlowReaderDoesNotSaveChildrenFromALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, exited := &stubLimits{}, make(chan syscall.WaitStatus, 1)
		exited <- 0
		stream, returned := superviseLingerer(t.Context(), t, limits, exited)
		time.Sleep(time.Minute)
		limits.over.Store(true)
		select {
		case <-returned:
		case <-time.After(time.Minute):
			t.Error("the children live on")
		}
		if err := stream.Expect(guestwire.FrameExited, new(guestwire.Result)); err != nil {
			t.Error(err)
		}
		<-returned
	})
}
