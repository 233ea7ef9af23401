//go:build linux

package product

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var pooled = flag.Bool("pooled", false, "give tests only sandboxes that waited in a node's pool")

// Client is the RPC client of a real glovebox-node.
type Client struct {
	sandbox.Node
	// Digest is the image that new sandboxes boot.
	Digest sandbox.Digest
	// Pod is for a node on Kubernetes.
	Pod sandbox.Pod

	granted egress.Policy
}

// Node is a glovebox-node that is the test's child, as it would be control's.
type Node struct {
	*Client
	Description sandbox.Description
	// Stop ends the node before its test does.
	Stop func() error

	id    string
	child *embedded.Node
	// Log returns what the node has logged. It is whole once the node has stopped.
	Log func() string
}

// InstalledNode returns a node that runs on when the test ends, for sandboxes that are granted so much.
func InstalledNode(client *Client, granted egress.Policy, log func() string) *Node {
	client.granted = granted
	return &Node{Client: client, Stop: func() error { return nil }, Log: log}
}

// JudgeFunc implements [sandbox.Judge].
type JudgeFunc func(sandboxIDs []string) (condemned []string, err error)

// Judge calls f.
func (f JudgeFunc) Judge(_ context.Context, sandboxIDs []string) ([]string, error) {
	return f(sandboxIDs)
}

// StartNode starts a node with root, under the default settings and the changes,
// until the test ends. It takes over the persistent volumes of one that has ended.
// So that its processes are all the test's sandboxes', it has no pool unless the
// flag -pooled or the changes give it one.
func (i *Installation) StartNode(tb testing.TB, image sandbox.Digest, changes ...func(*config.Settings)) *Node {
	tb.Helper()
	settings := config.Default()
	for _, change := range changes {
		change(settings)
	}
	if !*pooled && settings.Pool == config.Default().Pool {
		settings.Pool.Size = 0
	}
	i.starting.Lock()
	defer i.starting.Unlock()
	log := new(nodeLog)
	n := &Node{id: strings.ToLower(rand.Text()), Log: log.String}
	if ended := slices.IndexFunc(i.embedded, func(other *Node) bool { return isClosed(other.child.Done()) }); ended >= 0 {
		n.id = i.embedded[ended].id
		i.embedded = slices.Delete(i.embedded, ended, ended+1)
	}
	forNode := settings.ForNode(i.DataDir)
	forNode.NodeID = cmp.Or(settings.Node.ID, n.id)
	var err error
	n.child, err = embedded.StartSupervised(tb.Context(), i.Programs, forNode, JudgeFunc(func([]string) ([]string, error) { return nil, nil }), log)
	must(tb, err)
	i.embedded = append(i.embedded, n)
	n.Client, n.Description = &Client{Node: n.child, Digest: image, granted: settings.GrantedEgress()}, n.child.Description
	var once sync.Once
	n.Stop = func() (err error) {
		once.Do(func() { err = n.child.Close() })
		return err
	}
	tb.Cleanup(func() {
		err := n.Stop()
		if tb.Failed() || err != nil {
			tb.Logf("the node's log:\n%.20000s", n.Log())
		}
		must(tb, err)
	})
	return n
}

// Pid returns the node's process id.
func (n *Node) Pid() int { return n.child.Pid() }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Allowing is the change of settings that --allow makes, for each HOST:PORT.
func Allowing(tb testing.TB, destinations ...string) func(*config.Settings) {
	return func(settings *config.Settings) {
		for _, text := range destinations {
			destination, err := egress.ParseDestination(text)
			must(tb, err)
			settings.Allow(destination)
		}
	}
}

type nodeLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *nodeLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *nodeLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

// Spec returns the spec of a new sandbox, with limits low enough that a
// workload which fills them can't trouble the machine.
func (n *Client) Spec(tb testing.TB) sandbox.Spec {
	tb.Helper()
	spec := sandbox.Spec{
		EnvironmentID: rand.Text(), TenantID: "tenant-a", RunID: rand.Text(), LeaseEpoch: 1, ImageDigest: n.Digest,
		Limits: config.Default().Limits, OnQuota: sandbox.QuotaKill, Filter: sandbox.DefaultFilter(), Egress: n.granted, Pod: n.Pod,
	}
	spec.Limits.MemoryBytes, spec.Limits.TemporaryBytes = 256<<20, 64<<20
	spec.Limits.WorkspaceBytes, spec.Limits.InodesMax = 64<<20, 5000
	spec.Limits.WallClockSeconds = 120
	image, err := n.Image(tb.Context(), n.Digest)
	must(tb, err)
	spec.Environment, err = environment.NewBuilder().Build(spec.EnvironmentID, image, nil)
	must(tb, err)
	return spec
}

// Sandbox is a live sandbox.
type Sandbox struct {
	sandbox.Workspace
	Handle sandbox.Handle
	node   *Client
}

// NewSandbox provisions a sandbox from [Client.Spec] and the changes, until the test ends.
func (n *Client) NewSandbox(tb testing.TB, changes ...func(*sandbox.Spec)) *Sandbox {
	tb.Helper()
	if *pooled {
		return n.NewPooledSandbox(tb, changes...)
	}
	box, _ := n.provision(tb, changes)
	return box
}

// NewPooledSandbox returns one that waited in the pool, unless it is persistent and so can't have.
func (n *Client) NewPooledSandbox(tb testing.TB, changes ...func(*sandbox.Spec)) *Sandbox {
	tb.Helper()
	for pause := 250 * time.Millisecond; pause < time.Minute; pause *= 2 {
		box, spec := n.provision(tb, changes)
		if box.Handle.PoolHit || spec.VolumeID != "" {
			return box
		}
		must(tb, n.Destroy(tb.Context(), box.Handle))
		time.Sleep(pause)
	}
	tb.Fatal("the pool never has a spare")
	return nil
}

func (n *Client) provision(tb testing.TB, changes []func(*sandbox.Spec)) (*Sandbox, sandbox.Spec) {
	tb.Helper()
	spec := n.Spec(tb)
	for _, change := range changes {
		change(&spec)
	}
	handle, err := n.Provision(tb.Context(), spec)
	must(tb, err)
	// A test may have killed the node. What a failure here leaves, the installation finds.
	tb.Cleanup(func() { _ = n.Destroy(context.Background(), handle) })
	return &Sandbox{Workspace: n.Workspace(handle), Handle: handle, node: n}, spec
}

// Command returns a command with a new id and the default cap on output.
func Command(argv ...string) sandbox.Command {
	return sandbox.Command{ID: rand.Text(), Argv: argv, MaximumOutputBytes: 4 << 20}
}

// Online is [Command] for one that asks for the network.
func Online(argv ...string) sandbox.Command {
	command := Command(argv...)
	command.Network = true
	return command
}

// Execute runs a command, and fails the test unless there is a result.
func (s *Sandbox) Execute(tb testing.TB, command sandbox.Command) sandbox.Result {
	tb.Helper()
	result, err := s.node.Execute(tb.Context(), s.Handle, command, nil)
	if err != nil {
		tb.Fatalf("%q: %v", command.Argv, err)
	}
	return result
}

// Interrupt calls act in the middle of a long command, and returns the command's error.
func (s *Sandbox) Interrupt(tb testing.TB, act func()) error {
	tb.Helper()
	begun, ended := make(chan struct{}), make(chan error, 1)
	announce := sync.OnceFunc(func() { close(begun) })
	go func() {
		_, err := s.node.Execute(tb.Context(), s.Handle, Command("sh", "-c", "echo begun; sleep 100"), func(sandbox.Event) { announce() })
		ended <- err
	}()
	select {
	case <-begun:
		act()
	case err := <-ended:
		tb.Fatalf("the command ended before it began: %v", err)
	}
	return <-ended
}

// Shell runs a script with sh.
func (s *Sandbox) Shell(tb testing.TB, script string) sandbox.Result {
	tb.Helper()
	return s.Execute(tb, Command("sh", "-c", script))
}

// Output returns the stdout of a command that must exit with 0.
func (s *Sandbox) Output(tb testing.TB, argv ...string) string {
	tb.Helper()
	result := s.Execute(tb, Command(argv...))
	if result.ExitCode == nil || *result.ExitCode != 0 {
		tb.Fatalf("%.200q: %s", argv, Describe(result))
	}
	return string(result.Stdout)
}

// Put writes a file in the workspace.
func (s *Sandbox) Put(tb testing.TB, path, content string) {
	tb.Helper()
	_, err := s.Write(tb.Context(), path, bytes.NewBufferString(content), sandbox.WriteOptions{MaxBytes: int64(len(content))})
	must(tb, err)
}

// Get reads a file in the workspace.
func (s *Sandbox) Get(tb testing.TB, path string) string {
	tb.Helper()
	var content bytes.Buffer
	_, err := s.Read(tb.Context(), path, &content, 64<<20)
	must(tb, err)
	return content.String()
}

// Describe puts a result in a test's message.
func Describe(result sandbox.Result) string {
	ending := "killed by " + string(result.KilledBy)
	if result.ExitCode != nil {
		ending = fmt.Sprint("exit code ", *result.ExitCode)
	}
	return fmt.Sprintf("%s, stdout %.2000q, stderr %.2000q", ending, result.Stdout, result.Stderr)
}
