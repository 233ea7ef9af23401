//go:build linux

package crashes

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const workerCount = 4

// tally is what the killer and the workers know of each other.
type tally struct {
	// steps counts those that workers have finished.
	steps atomic.Int64

	mu sync.Mutex
	// kills holds the role of each victim so far.
	kills []string
	// cut counts, by the victim's role, the requests that were sent before a kill and
	// failed after it. cutCommands is the part of them that were commands.
	cut, cutCommands map[string]int
}

func (t *tally) killCount() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.kills)
}

func (t *tally) noteKill(role string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kills = append(t.kills, role)
}

// noteFailure takes the count of kills when the request was sent.
func (t *tally) noteFailure(killsBefore int, command bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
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
	t := &tally{cut: map[string]int{}, cutCommands: map[string]int{}}
	workers := make([]*worker, workerCount)
	for i := range workers {
		workers[i] = &worker{
			name: fmt.Sprint("worker-", i), random: rand.New(rand.NewPCG(seed, uint64(i+1))),
			replicas: s.replicas, tally: t, next: i,
		}
	}
	s.workAndKill(tb, workers, t, rand.New(rand.NewPCG(seed, 0)), kills)
	if tb.Failed() {
		tb.FailNow()
	}
	tb.Logf("%d steps and %d kills, which cut %v requests, of them %v commands", t.steps.Load(), len(t.kills), t.cut, t.cutCommands)
	s.checkRecords(tb, workers)
	s.checkCensusSees(tb, idle)
	s.deleteEverything(tb, workers)
	s.checkNothingLeft(tb, idle)
}

func (s *Service) workAndKill(tb testing.TB, workers []*worker, t *tally, random *rand.Rand, kills int) {
	var working sync.WaitGroup
	defer working.Wait()
	// A step that has begun runs to its end, so that the fate of each request is known.
	going, stop := context.WithCancel(tb.Context())
	defer stop()
	for _, w := range workers {
		working.Go(func() {
			for ; going.Err() == nil; t.steps.Add(1) {
				if err := w.step(tb.Context()); err != nil {
					tb.Errorf("%s: %v", w.name, err)
					stop()
				}
			}
		})
	}
	for !tb.Failed() && (t.killCount() < kills || !t.bothRolesCutCommands()) {
		if t.killCount() > 5*kills {
			tb.Fatal("the kills interrupt no commands, so the test shows nothing")
		}
		for _, i := range random.Perm(len(s.victims)) {
			enough := t.steps.Load() + workerCount
			if !product.Eventually(func() bool { return t.steps.Load() >= enough || tb.Failed() }) {
				tb.Fatal("the workers have stopped making progress")
			}
			time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
			t.noteKill(s.victims[i].role)
			s.victims[i].killAndRestart()
		}
	}
}
