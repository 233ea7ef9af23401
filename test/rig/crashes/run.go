//go:build linux

package crashes

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const workerCount = 4

// tally is what the killer and the workers know of each other.
type tally struct {
	// These count the steps that workers have finished, and what has been acknowledged.
	steps, commands, sandboxes atomic.Int64

	mu sync.Mutex
	// kills holds the role of each victim so far.
	kills []string
	// down says that the last victim has yet to be restarted.
	down bool
	// refused counts, by the victim's role, the requests that failed while it was down.
	refused map[string]int
	// cut counts those that were sent before a kill and
	// failed after it. cutCommands is the part of them that were commands.
	cut, cutCommands map[string]int
}

func newTally() *tally {
	return &tally{refused: map[string]int{}, cut: map[string]int{}, cutCommands: map[string]int{}}
}

func (t *tally) killCount() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.kills)
}

func (t *tally) strike(v victim) {
	t.mu.Lock()
	t.kills, t.down = append(t.kills, v.role), true
	t.mu.Unlock()
	v.killAndRestart()
	t.mu.Lock()
	t.down = false
	t.mu.Unlock()
}

// noteFailure takes the count of kills when the request was sent.
func (t *tally) noteFailure(killsBefore int, command bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.down {
		t.refused[t.kills[len(t.kills)-1]]++
	}
	if len(t.kills) == killsBefore+1 {
		role := t.kills[killsBefore]
		if t.cut[role]++; command {
			t.cutCommands[role]++
		}
	}
}

func (t *tally) bothRolesCutCommands() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cutCommands["control"] > 0 && t.cutCommands["node"] > 0
}

// Run runs the workload through at least a number of kills, and checks what is
// there afterwards. Then it deletes everything, and checks that nothing is.
func (s *Service) Run(tb testing.TB, seed uint64, kills int) {
	tb.Helper()
	idle := s.census()
	t := newTally()
	workers := s.newWorkers(t, seed, briefSteps, make([]http.Header, workerCount)...)
	random := rand.New(rand.NewPCG(seed, 0))
	whileWorking(tb, workers, func() {
		for !tb.Failed() && (t.killCount() < kills || !t.bothRolesCutCommands()) {
			if t.killCount() > 5*kills {
				tb.Fatal("the kills interrupt no commands, so the test shows nothing")
			}
			s.strikeEach(tb, t, random, workerCount)
		}
	})
	tb.Logf("%d steps and %d kills, which cut %v requests, of them %v commands", t.steps.Load(), len(t.kills), t.cut, t.cutCommands)
	s.checkRecords(tb, workers)
	s.checkCensusSees(tb, idle)
	s.deleteEverything(tb, workers)
	s.checkNothingLeft(tb, idle)
}

// newWorkers returns one for each credential.
func (s *Service) newWorkers(t *tally, seed uint64, steps []step, credentials ...http.Header) (workers []*worker) {
	for i, header := range credentials {
		workers = append(workers, &worker{
			name: fmt.Sprint("worker-", i), random: rand.New(rand.NewPCG(seed, uint64(i+1))), steps: steps, artifacts: map[string]string{},
			replicas: s.replicas, header: header, tally: t, next: i,
		})
	}
	return workers
}

// whileWorking keeps the workers going until meanwhile returns.
func whileWorking(tb testing.TB, workers []*worker, meanwhile func()) {
	var working sync.WaitGroup
	// A step that has begun runs to its end, so that the fate of each request is known.
	going, stop := context.WithCancel(tb.Context())
	for _, w := range workers {
		working.Go(func() {
			for ; going.Err() == nil; w.tally.steps.Add(1) {
				if err := w.step(tb.Context()); err != nil {
					tb.Errorf("%s: %v", w.name, err)
					stop()
				}
			}
		})
	}
	func() {
		defer working.Wait()
		defer stop()
		meanwhile()
	}()
	if tb.Failed() {
		tb.FailNow()
	}
}

// strikeEach brings on each of the service's faults once, so many steps apart.
func (s *Service) strikeEach(tb testing.TB, t *tally, random *rand.Rand, stepsApart int64) {
	for _, i := range random.Perm(len(s.victims)) {
		enough := t.steps.Load() + stepsApart
		t.await(tb, func() bool { return t.steps.Load() >= enough })
		time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
		t.strike(s.victims[i])
	}
}

// strikeUntilNoticed repeats, a few times at most, a fault that fell between requests.
func (t *tally) strikeUntilNoticed(tb testing.TB, v victim) {
	for range 8 {
		enough := t.steps.Load() + 2*workerCount
		if t.await(tb, func() bool { return t.steps.Load() >= enough }); t.noticed(v.role) {
			return
		}
		t.strike(v)
	}
}

func (t *tally) noticed(role string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cut[role]+t.refused[role] > 0
}

// await waits for a condition, for as long as the workers make progress.
func (t *tally) await(tb testing.TB, condition func() bool) {
	for !condition() && !tb.Failed() {
		if before := t.steps.Load(); !product.Eventually(func() bool { return t.steps.Load() > before || tb.Failed() }) {
			tb.Fatal("the workers have stopped making progress")
		}
	}
}
