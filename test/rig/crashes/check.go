//go:build linux

package crashes

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// checkRecords finds all that was acknowledged, and nothing that a repeat has added. The workers are of one tenant.
func (s *Service) checkRecords(tb testing.TB, workers []*worker) {
	list := func(path string, places ...string) []string {
		rows, err := workers[0].list(tb.Context(), path, places...)
		must(tb, err)
		return rows
	}
	var known, configurations, policies []string
	trail := map[event]int{}
	for _, row := range list("/v1/events", "type", "details.command_id", "details.sha256") {
		fields := strings.Fields(row)
		trail[event{fields[0], "command_id", fields[1]}]++
		trail[event{fields[0], "sha256", fields[2]}]++
	}
	for _, w := range workers {
		for _, id := range w.sandboxes {
			reply, err := w.send(tb.Context(), "GET /v1/sandboxes/"+id, nil, http.StatusOK)
			if must(tb, err); slices.Contains(w.deleted, id) {
				reply.Body.Has(tb, "state", "ended")
			}
		}
		known = append(known, w.sandboxes...)
		for _, c := range w.configurations {
			configurations = append(configurations, c.id+" "+c.policy+" "+c.etag)
			policies = append(policies, strings.ReplaceAll(c.policy, "@", " ")+" "+c.policyDigest)
		}
		for _, e := range w.events {
			if trail[e] == 0 || trail[e] > 1 && e.detail == "command_id" {
				tb.Errorf("the trail has %d of %+v", trail[e], e)
			}
		}
		must(tb, w.checkConversation(tb.Context()))
		must(tb, w.checkArtifacts(tb.Context()))
	}
	wantSame(tb, list("/v1/configurations", "id", "policy", "etag"), configurations)
	wantSame(tb, list("/v1/policies", "name", "revision", "digest"), policies)
	for _, row := range list("/v1/sandboxes", "id", "conversation_id") {
		if id, standalone := strings.CutSuffix(row, " null"); standalone && !slices.Contains(known, id) {
			tb.Errorf("%s is live, and no worker was told of it", id)
		}
	}
}

// wantSame compares the rows of a list that are the workers'.
func wantSame(tb testing.TB, got, want []string) {
	tb.Helper()
	got = slices.DeleteFunc(got, func(row string) bool { return !strings.HasPrefix(row, "worker-") })
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		tb.Errorf("the catalog has\n%q\nand acknowledged\n%q", got, want)
	}
}

// deleteEverything deletes only what the workers know of.
func (s *Service) deleteEverything(tb testing.TB, workers []*worker) {
	for _, w := range workers {
		must(tb, w.endConversation(tb.Context()))
		for _, id := range w.sandboxes {
			_, err := w.send(tb.Context(), "DELETE /v1/sandboxes/"+id, nil, http.StatusNoContent)
			must(tb, err)
		}
	}
	if live, err := workers[0].list(tb.Context(), "/v1/sandboxes", "id", "state"); err != nil || len(live) > 0 {
		tb.Errorf("still live: %q, %v", live, err)
	}
}

// checkCensusSees proves, while a conversation is live, that a leak of each kind would show.
func (s *Service) checkCensusSees(tb testing.TB, idle map[string]int) {
	busy := s.census()
	for _, kind := range []string{"volume", "process", "mount", "loop", "cgroup"} {
		if busy[kind] <= idle[kind] {
			tb.Errorf("the census sees no %s of a live sandbox: it has %v, and had %v when idle", kind, busy, idle)
		}
	}
}

// checkNothingLeft looks while the nodes still run, as their shutdown would hide a leak.
func (s *Service) checkNothingLeft(tb testing.TB, idle map[string]int) {
	if !product.Eventually(func() bool { return maps.Equal(s.census(), idle) }) {
		tb.Errorf("the idle service had %v, and now has %v:\n%s", idle, s.census(), strings.Join(append(s.install.Leftovers(), s.install.Volumes()...), "\n"))
	}
	for _, node := range s.nodes {
		if ids, err := node.Sandboxes(tb.Context()); err != nil || len(ids) > 0 {
			tb.Errorf("%s still has %q, %v", node.Remote.ID, ids, err)
		}
	}
}

// census counts what the service has on the machine, by kind.
func (s *Service) census() map[string]int {
	counts := map[string]int{"volume": len(s.install.Volumes())}
	for _, line := range s.install.Leftovers() {
		kind, _, _ := strings.Cut(line, " ")
		counts[kind]++
	}
	for _, top := range s.install.Cgroups() {
		// Cgroups may go during the walk, which is no reason to stop it.
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
			if path != top && entry.IsDir() {
				counts["cgroup"]++
			}
			return nil
		})
	}
	for _, pid := range s.install.Processes("glovebox-node") {
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)) // It may just have died.
		counts["mount"] += strings.Count(string(mounts), " "+filepath.Dir(s.install.DataDir)+"/")
	}
	return counts
}
