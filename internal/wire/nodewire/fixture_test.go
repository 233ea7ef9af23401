package nodewire

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stubNode does what a test tells it to. Any other call panics. A command's
// context ends with [sandbox.ErrDetached], unless it is cancelled.
type stubNode struct {
	sandbox.Node
	files   sandbox.Workspace
	destroy func(context.Context, sandbox.Handle) error
	execute func(context.Context, sandbox.Command, sandbox.Sink) (sandbox.Result, error)
}

func (n stubNode) Workspace(sandbox.Handle) sandbox.Workspace { return n.files }

func (n stubNode) Destroy(ctx context.Context, handle sandbox.Handle) error {
	return n.destroy(ctx, handle)
}

// stubCommands holds the way to cancel each command that a stubNode runs, by its id.
var stubCommands sync.Map

func (n stubNode) Start(ctx context.Context, _ sandbox.Handle, command sandbox.Command) (sandbox.Attachment, error) {
	running, end := context.WithCancelCause(context.WithoutCancel(ctx))
	stubCommands.Store(command.ID, end)
	context.AfterFunc(ctx, func() { end(sandbox.ErrDetached) })
	return sandbox.Attachment{Wait: func(sink sandbox.Sink) (sandbox.Result, error) { return n.execute(running, command, sink) }}, nil
}

func (stubNode) Cancel(_ context.Context, _ sandbox.Handle, commandID string) error {
	end, _ := stubCommands.Load(commandID)
	end.(context.CancelCauseFunc)(nil)
	return nil
}

// connection is a client and a server, on the two ends of a socket pair.
type connection struct {
	*Client
	// conn is control's end.
	conn net.Conn
	// stop is the node's signal to shut down, and stopping is closed when it does.
	stop     context.CancelFunc
	stopping chan struct{}
	// served waits for ServePrivate to return.
	served func() error
}

var errShutDown = errors.New("the result of shutting down")

func connectTo(t *testing.T, node sandbox.Node) *connection {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	must(t, err)
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		ends[i], err = net.FileConn(file)
		must(t, errors.Join(err, file.Close()))
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	c := &connection{
		Client: DialPrivate(ends[0]), conn: ends[0], stop: stop, stopping: make(chan struct{}),
		served: sync.OnceValue(func() error { return <-served }),
	}
	go func() {
		served <- ServePrivate(ctx, ends[1], node, func() error { close(c.stopping); return errShutDown })
	}()
	t.Cleanup(func() {
		defer stop()
		// The end of the socket alone must shut the node down.
		c.conn.Close()
		if err := c.served(); !errors.Is(err, errShutDown) {
			t.Errorf("ServePrivate returned %v", err)
		}
	})
	return c
}

// connectToFiles returns both sides of one workspace.
func connectToFiles(t *testing.T) (remote sandbox.Workspace, local *fake.Workspace) {
	local = fake.NewWorkspace()
	return connectTo(t, stubNode{files: local}).Workspace(sandbox.Handle{}), local
}

var (
	someCommand = sandbox.Command{ID: "id", Argv: []string{"true"}, MaximumOutputBytes: 100}
	anySize     = sandbox.WriteOptions{MaxBytes: 1 << 30}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, class sandbox.Code, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %#v, want %s with %q", err, class, text)
	}
}
