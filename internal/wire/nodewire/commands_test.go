package nodewire

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func TestContractThroughTheClient(t *testing.T) {
	t.Parallel()
	sandboxtest.TestEnvironment(t, func(t *testing.T) sandboxtest.EnvironmentFixture {
		t.Parallel()
		node := fake.NewNode()
		return sandboxtest.EnvironmentFixture{Node: connectTo(t, node).Client, Script: node.Script, Spec: func() sandbox.Spec {
			return sandbox.Spec{
				EnvironmentID: rand.Text(), TenantID: "tenant", RunID: "run", ImageDigest: sandbox.HostImage,
				OnQuota: sandbox.QuotaKill, Filter: sandbox.DefaultFilter(),
				Limits: sandbox.Limits{
					CPUMillicores: 1000, MemoryBytes: 64 << 20, PIDsMax: 32, WorkspaceBytes: 16 << 20, InodesMax: 100, TemporaryBytes: 1 << 20,
					WallClockSeconds: 60, FilesChangedMax: 10, StartBudgetSeconds: 60, LifetimeSeconds: 3600,
				},
			}
		}}
	})
}

func TestAttachmentEndsWithItsContextAlone(t *testing.T) {
	causes := make(chan error, 1)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	_, err := connectTo(t, sleepingNode(causes)).Start(ctx, sandbox.Handle{}, someCommand)
	must(t, err)
	leave()
	if cause := <-causes; !errors.Is(cause, sandbox.ErrDetached) {
		t.Errorf("the node saw %v", cause)
	}
}

// deafClient can't get a cancellation through.
type deafClient struct{ *Client }

func (deafClient) Cancel(context.Context, sandbox.Handle, string) error { return sandbox.ErrNoAnswer }

func TestExecuteLeavesWhenItCannotCancel(t *testing.T) {
	c := connectTo(t, sleepingNode(make(chan error, 1)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := sandbox.Execute(ctx, deafClient{c.Client}, sandbox.Handle{}, someCommand, func(sandbox.Event) { cancel() })
	if !errors.Is(err, sandbox.ErrNoAnswer) {
		t.Errorf("got %#v", err)
	}
}

func TestEndedContextOnTheNodeIsNoRefusal(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	for sent, want := range map[error]error{context.DeadlineExceeded: context.DeadlineExceeded, context.Canceled: sandbox.ErrNoAnswer} {
		if err := connectTo(t, failingNode(sent)).Destroy(ctx, sandbox.Handle{}); !errors.Is(err, want) {
			t.Errorf("%v came back as %#v, want %v", sent, err, want)
		}
	}
}
