package node

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Bounds on the commands of one sandbox.
const (
	maxWaitingCommands = 64
	maxCommands        = 1_000_000
)

// Execute implements [sandbox.Environment].
func (n *Node) Execute(ctx context.Context, handle sandbox.Handle, command sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
	s, err := n.find(handle)
	if err != nil {
		return sandbox.Result{}, err
	}
	if err := command.Validate(); err != nil {
		return sandbox.Result{}, err
	}
	if command.Network {
		return sandbox.Result{}, sandbox.ErrRejected.Errorf("the command asks for the network, and this sandbox has no egress")
	}
	if err := s.gone(); err != nil {
		return sandbox.Result{}, err
	}
	e, err := s.commands.submit(command)
	if err != nil {
		return sandbox.Result{}, err
	}
	return e.follow(ctx, sink)
}

// commandQueue holds a sandbox's commands, and sees that each id runs at most once.
type commandQueue struct {
	waiting   chan *execution
	admission *admission
	results   *retention

	mu     sync.Mutex
	closed error
	// known holds the commands that are waiting, running or still have a result.
	known map[string]*execution
	// spent holds every id ever accepted, hashed so that each costs little.
	spent map[[16]byte]struct{}
	// retained holds the claim of each finished command on the node's memory.
	retained map[string]*claim
}

func newCommandQueue(admission *admission, results *retention) *commandQueue {
	return &commandQueue{
		waiting:   make(chan *execution, maxWaitingCommands),
		admission: admission,
		results:   results,
		known:     map[string]*execution{},
		spent:     map[[16]byte]struct{}{},
		retained:  map[string]*claim{},
	}
}

// submit queues a command, or returns the execution that its id already has.
func (q *commandQueue) submit(command sandbox.Command) (*execution, error) {
	sum := sha256.Sum256([]byte(command.ID))
	id := [16]byte(sum[:])

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed != nil {
		return nil, q.closed
	}
	if e := q.known[command.ID]; e != nil {
		if !slices.Equal(e.argv, command.Argv) {
			return nil, sandbox.ErrRejected.Errorf("the command id %s belongs to a different command; mint a new one", command.ID)
		}
		return e, nil
	}
	if _, spent := q.spent[id]; spent {
		return nil, sandbox.ErrRejected.Errorf("the command %s has run already, and its result is no longer kept", command.ID)
	}
	if len(q.spent) >= maxCommands {
		return nil, sandbox.ErrRejected.Errorf("the sandbox has run %d commands, which is its limit; start a new one", maxCommands)
	}
	if len(q.waiting) == cap(q.waiting) {
		return nil, sandbox.ErrUnavailable.Errorf("%d commands are waiting for this sandbox; try again when some have run", maxWaitingCommands)
	}
	releaseInput, err := q.admission.admitInput(len(command.Stdin))
	if err != nil {
		return nil, err
	}
	// The closure must not hold the command, with its stdin.
	commandID := command.ID
	e := newExecution(command, func(size int64) {
		releaseInput()
		q.retain(commandID, size)
	})
	q.known[command.ID], q.spent[id] = e, struct{}{}
	q.waiting <- e
	return e, nil
}

// retain keeps a finished command's result for as long as the node has room.
func (q *commandQueue) retain(id string, size int64) {
	q.mu.Lock()
	if q.closed == nil {
		q.retained[id] = q.results.keep(size, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			delete(q.known, id)
			delete(q.retained, id)
		})
	}
	q.mu.Unlock()
	q.results.trim()
}

// close fails the waiting commands, and all later ones, with err.
func (q *commandQueue) close(err error) {
	q.mu.Lock()
	q.closed = err
	retained := q.retained
	q.known, q.spent, q.retained = nil, nil, nil
	q.mu.Unlock()
	for _, claim := range retained {
		q.results.drop(claim)
	}
	for len(q.waiting) > 0 {
		e := <-q.waiting
		if _, ok := e.claim(); ok {
			e.finish(sandbox.Result{}, err)
		}
	}
}
