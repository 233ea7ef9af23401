// Package node is the execution service. It implements the ports of package
// sandbox over each [driver.Driver], and holds all that is the same for every
// driver: admission, lifecycle, queues, deadlines, output caps and kill reasons.
//
// Each sandbox is an instance, with one goroutine that starts its machine, runs its
// commands and removes it. Each background process has a goroutine too, as has each
// context while it has cells to run. They share the machine under one lock, and the
// instance's waits for them all before the removal.
package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/pool"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/spool"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// memoryOfEndings is how long the id of a sandbox that has ended stays refused,
// so that a late retry of its provision doesn't bring it back.
const memoryOfEndings = 10 * time.Minute

var errDraining = sandbox.ErrUnavailable.Errorf("the node is shutting down")

// Config is what a node is made of.
type Config struct {
	// Drivers begins with the default.
	Drivers []driver.Driver
	Images  sandbox.Images
	// Ceilings are the operator's, on each sandbox's limits.
	Ceilings   sandbox.Limits
	Capacity   sandbox.Capacity
	Pool       sandbox.Pool
	Host       Host
	Production sandbox.Production
	// Egress is the operator's list, of which each sandbox gets a part.
	Egress        egress.Policy
	EgressOptions egress.Options
	// Log is the operator's, and may name host paths.
	Log *slog.Logger
}

// Node implements [sandbox.Node].
type Node struct {
	sandbox.Images

	config    Config
	admission *admission
	pool      *pool.Pool
	results   *retention
	audit     *spool.Spool
	metrics   *metrics

	mu        sync.Mutex
	draining  bool
	instances map[string]*instance
	// ended holds the error for each sandbox that was lately removed.
	ended map[string]error
	// volumeHolders and volumeLocks are by the id of a persistent volume. A lock
	// is closed when it is given up.
	volumeHolders map[string]*instance
	volumeLocks   map[string]chan struct{}
}

var _ sandbox.Node = (*Node)(nil)

// New returns a node. Call [Node.Shutdown] to end it.
func New(config Config) *Node {
	admission := newAdmission(config.Capacity, config.Host)
	n := &Node{
		Images:        config.Images,
		config:        config,
		admission:     admission,
		results:       newRetention(retainedBytes),
		instances:     map[string]*instance{},
		ended:         map[string]error{},
		audit:         spool.New(),
		volumeHolders: map[string]*instance{},
		volumeLocks:   map[string]chan struct{}{},
	}
	n.metrics = newMetrics(n)
	n.pool = pool.New(pool.Config{
		Pool: config.Pool, Admit: admission.admit, Boots: max(2, runtime.GOMAXPROCS(0)/2), Log: config.Log,
		RemovalFailed: func(err error, failures int) { n.reportFailedRemoval(config.Log, err, failures) },
	})
	return n
}

// Describe implements [sandbox.Node].
func (n *Node) Describe(_ context.Context, mechanism sandbox.Mechanism) (sandbox.Description, error) {
	chosen, err := n.driverOf(mechanism)
	if err != nil {
		return sandbox.Description{}, err
	}
	return chosen.Describe(), nil
}

func (n *Node) driverOf(mechanism sandbox.Mechanism) (driver.Driver, error) {
	var offered []sandbox.Mechanism
	for _, d := range n.config.Drivers {
		if offered = append(offered, d.Describe().Mechanism); mechanism == "" || mechanism == offered[len(offered)-1] {
			return d, nil
		}
	}
	return nil, mechanism.NotOffered(offered...)
}

// Provision implements [sandbox.Environment]. If ctx ends, the sandbox goes on
// starting, for the caller to provision again or to destroy.
func (n *Node) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Handle, error) {
	telemetry.Note(ctx, "sandbox_id", spec.EnvironmentID)
	chosen, err := n.driverOf(spec.Mechanism)
	if err == nil {
		err = n.check(spec, chosen)
	}
	if err != nil {
		return sandbox.Handle{}, err
	}
	syscalls, err := spec.Filter.Allowed()
	if err != nil {
		return sandbox.Handle{}, err
	}
	var s *instance
	if err := n.makingRoom(ctx, func() (err error) {
		s, err = n.findOrAdmit(spec, chosen, syscalls)
		return err
	}); err != nil {
		return sandbox.Handle{}, err
	}
	select {
	case <-s.started:
	case <-ctx.Done():
		return sandbox.Handle{}, ctx.Err()
	}
	if ended := s.ending(); ended != nil && ended.reason == sandbox.KilledShutdown {
		return sandbox.Handle{}, errDraining
	}
	if s.startErr != nil {
		return sandbox.Handle{}, s.startErr
	}
	if err := s.gone(); err != nil {
		return sandbox.Handle{}, err
	}
	s.log.DebugContext(ctx, "provisioned", "pool_hit", s.poolHit)
	telemetry.Note(ctx, "pool_hit", strconv.FormatBool(s.poolHit))
	handle := s.handle
	handle.VolumeReused, handle.PoolHit = s.volumeReused, s.poolHit
	return handle, nil
}

func (n *Node) check(spec sandbox.Spec, chosen driver.Driver) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	if err := spec.Limits.Validate(n.config.Ceilings); err != nil {
		return err
	}
	if err := n.checkEgress(spec); err != nil {
		return err
	}
	return n.config.Production.Check(chosen.Describe(), spec.ImageDigest)
}

func (n *Node) findOrAdmit(spec sandbox.Spec, chosen driver.Driver, syscalls []string) (*instance, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.instances[spec.EnvironmentID]; s != nil {
		if !reflect.DeepEqual(s.spec, canonical(spec)) {
			return nil, sandbox.ErrRejected.Errorf("the sandbox %s exists, with a different spec; mint a new environment_id", spec.EnvironmentID)
		}
		return s, nil
	}
	if err := n.ended[spec.EnvironmentID]; err != nil {
		return nil, err
	}
	if n.draining {
		return nil, errDraining
	}
	if err := n.checkVolumeLocked(spec.VolumeID, nil); err != nil {
		return nil, err
	}
	s := newInstance(n, canonical(spec), chosen, syscalls)
	if err := s.admit(); err != nil {
		return nil, err
	}
	n.instances[spec.EnvironmentID] = s
	if spec.VolumeID != "" {
		n.volumeHolders[spec.VolumeID] = s
	}
	go s.serve()
	return s, nil
}

// canonical returns a copy that shares nothing with the caller's, and in which
// no map is nil.
func canonical(spec sandbox.Spec) sandbox.Spec {
	spec.Environment = maps.Collect(maps.All(spec.Environment))
	spec.Filter.Exceptions = maps.Collect(maps.All(spec.Filter.Exceptions))
	spec.Filter.Groups = slices.Clone(spec.Filter.Groups)
	var destinations []egress.Destination
	for _, d := range spec.Egress.Destinations {
		destinations = append(destinations, egress.Destination{Host: d.Host, Ports: slices.Clone(d.Ports)})
	}
	spec.Egress.Destinations = destinations
	return spec
}

// find returns the sandbox that a handle names, which may be ending.
func (n *Node) find(handle sandbox.Handle) (*instance, error) {
	n.mu.Lock()
	s, ended := n.instances[handle.EnvironmentID], n.ended[handle.EnvironmentID]
	n.mu.Unlock()
	switch {
	case s == nil && ended != nil:
		return nil, ended
	case s == nil:
		return nil, sandbox.ErrGone.Errorf("the sandbox %.140q is gone, or never existed", handle.EnvironmentID)
	case s.handle.TenantID != handle.TenantID:
		return nil, s.suspectEscape("a handle named another tenant")
	case !handle.ExpiresAt.IsZero() && handle.ExpiresAt.UnixMicro() != s.handle.ExpiresAt.UnixMicro():
		// A provision that was held up across a restart has made a new sandbox under
		// the old id. It has neither the files nor the memory of which commands have run.
		return nil, sandbox.ErrGone.Errorf("the sandbox %s ended when its node restarted", handle.EnvironmentID)
	}
	return s, nil
}

// findLive is find for a sandbox that is starting or live.
func (n *Node) findLive(handle sandbox.Handle) (*instance, error) {
	s, err := n.find(handle)
	if err != nil {
		return nil, err
	}
	return s, s.gone()
}

// use runs a call on a sandbox that has started, which is not idle meanwhile.
func (n *Node) use(ctx context.Context, handle sandbox.Handle, call func(*instance) error) error {
	s, err := n.find(handle)
	if err != nil {
		return err
	}
	done, err := s.activity.begin()
	if err != nil {
		return err
	}
	defer done()
	if err := s.awaitStart(ctx); err != nil {
		return err
	}
	err = call(s)
	if gone := s.gone(); err != nil && gone != nil && !errors.Is(err, sandbox.ErrEscapeSuspected) {
		return gone
	}
	return err
}

// forget drops a removed sandbox. One that never started may be tried again.
func (n *Node) forget(s *instance) {
	id := s.handle.EnvironmentID
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.instances, id)
	if n.volumeHolders[s.spec.VolumeID] == s {
		delete(n.volumeHolders, s.spec.VolumeID)
	}
	if errors.Is(s.startErr, sandbox.ErrUnavailable) || errors.Is(s.startErr, sandbox.ErrRejected) {
		return
	}
	n.ended[id] = s.gone()
	time.AfterFunc(memoryOfEndings, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.ended, id)
	})
}

// Destroy implements [sandbox.Environment]. The sandbox counts against capacity
// until its removal has succeeded, and the node keeps trying.
func (n *Node) Destroy(ctx context.Context, handle sandbox.Handle) error {
	s, err := n.find(handle)
	if errors.Is(err, sandbox.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	s.end(sandbox.KilledCancelled, "was destroyed")
	return s.awaitStop(ctx)
}

func (n *Node) isDraining() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.draining
}

// Shutdown admits no more sandboxes, and ends those that there are. Their
// commands get SERVICE_SHUTDOWN.
func (n *Node) Shutdown(ctx context.Context) error {
	n.mu.Lock()
	n.draining = true
	instances := slices.Collect(maps.Values(n.instances))
	n.mu.Unlock()
	for _, s := range instances {
		s.end(sandbox.KilledShutdown, "ended when its node shut down")
	}
	n.pool.Drop(func(pool.Shape) bool { return true })
	var errs []error
	for _, s := range instances {
		errs = append(errs, s.awaitRemoval(ctx))
	}
	return errors.Join(append(errs, n.pool.Close())...)
}
