//go:build linux

package crashes

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// excesses each run into one limit. All are bounded, in case that limit doesn't hold.
var excesses = []struct{ killedBy, script string }{
	{"TIMEOUT", "timeout 20 sh -c 'while :; do :; done'"},
	{"MEMORY", `python3 -c 'b"x" * (512 << 20)'`},
	{"PIDS", "for i in $(seq 200); do sleep 20 & done; wait"},
	{"DISK", "head -c 128M /dev/zero > full"},
	{"DISK", "seq 5000 | xargs touch"},
	{"OUTPUT_LIMIT", "yes | head -c 64M"},
}

// greed is the tenant that hits every limit.
type greed struct {
	// hit holds the script of each excess that has been stopped, and the name of each other limit.
	hit  sync.Map
	next int
}

func (g *greed) hasHitAll() bool {
	count := 0
	for range g.hit.Range {
		count++
	}
	const quotaAndEgress = 2
	return count == len(excesses)+quotaAndEgress
}

func (g *greed) step(w *worker, ctx context.Context) error {
	// It must not have the machine to itself.
	defer time.Sleep(300 * time.Millisecond)
	if g.next = (g.next + 1) % (len(excesses) + 1); g.next == len(excesses) {
		return g.exhaustQuota(w, ctx)
	}
	excess := excesses[g.next]
	box, err := w.create(ctx, nil)
	if err != nil {
		return err
	}
	command := map[string]any{"shell": excess.script}
	if excess.killedBy == "TIMEOUT" {
		command["timeout_seconds"] = 1
	}
	result, err := w.execute(ctx, box, command)
	switch got := result.Get("killed_by"); {
	case err != nil:
		return err
	case got == excess.killedBy:
		g.hit.Store(excess.script, true)
	// The host's disk may be the one that is full.
	case result != "" && got != "DISK":
		return fmt.Errorf("%s: want %s, got %.500s", excess.script, excess.killedBy, result)
	}
	return w.delete(ctx, box)
}

func (g *greed) exhaustQuota(w *worker, ctx context.Context) error {
	var boxes []string
	for {
		reply, err := w.send(ctx, "POST /v1/sandboxes", nil, http.StatusCreated, http.StatusTooManyRequests)
		if err != nil {
			return err
		} else if reply.Status == http.StatusTooManyRequests {
			g.hit.Store("quota", true)
			break
		}
		w.sandboxes = append(w.sandboxes, reply.Body.Get("id"))
		// Those that a fault has ended no longer count.
		if boxes = append(boxes, "/v1/sandboxes/"+reply.Body.Get("id")); len(boxes) > 4*sandboxQuota {
			return fmt.Errorf("it has %d sandboxes, past its quota of %d", len(boxes), sandboxQuota)
		}
	}
	for i, box := range boxes {
		if i == 0 {
			result, err := w.execute(ctx, box, map[string]any{"python": "import urllib.request as r; r.urlopen('http://unlisted.example.com')", "network": true})
			if err != nil {
				return err
			} else if strings.Contains(result.Get("egress_refusals"), "host_not_allowed") {
				g.hit.Store("egress", true)
			}
		}
		if err := w.delete(ctx, box); err != nil {
			return err
		}
	}
	return nil
}
