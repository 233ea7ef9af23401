//go:build linux

package cluster

import (
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
)

// manyTries is enough that a fair choice of two is all but sure to go each way.
const manyTries = 30

// untilBothNodes creates and deletes sandboxes until each node has had one.
func (c *tenant) untilBothNodes(t *testing.T, create func() (path string)) {
	t.Helper()
	used := map[int]bool{}
	for try := 0; len(used) < len(c.Nodes); try++ {
		if try == manyTries {
			t.Fatalf("%d sandboxes all went to one node", try)
		}
		box := create()
		used[c.nodeOf(t, box)] = true
		c.b.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	}
}

func testPlacementSpreads(t *testing.T, c *tenant) {
	c.untilBothNodes(t, func() string { return c.a.Create(t, "{}") })
}

func testFullNode(t *testing.T, c *tenant) {
	small := c.Nodes[0]
	restart := func(settings string) {
		small.Options.Settings = settings
		small.Restart(t)
	}
	restart("capacity: {sandboxes: 1}")
	defer restart("")
	for try := 0; !strings.Contains(c.Replicas[0].Log(), "the node is full"); try++ {
		if try == manyTries {
			t.Fatal("the small node never refused a sandbox")
		}
		c.a.Shell(t, c.a.Create(t, "{}"), "true").Has(t, "exit_code", "0")
	}
	if held := c.onNode(t, 0); len(held) != 1 {
		t.Errorf("a node with room for one has %q", held)
	}
	c.deleteAll(t)
}

func testStoppedNode(t *testing.T, c *tenant) {
	defer c.Nodes[0].Restart(t)
	defer c.Nodes[1].Restart(t)
	c.Nodes[0].Kill()
	// At once, before the replicas have noticed and put it last.
	wantOne(t, race(t, 10, func(i int) call { return call{c.via(i), "POST /v1/sandboxes", "{}"} }), http.StatusCreated, "state")
	if held := c.onNode(t, 1); len(held) != 10 {
		t.Errorf("the other node has %d sandboxes of 10", len(held))
	}
	must(t, c.Nodes[1].Stop())
	c.a.Expect(t, http.StatusServiceUnavailable, "POST /v1/sandboxes", "{}").Has(t, "error.code", "ExecutionUnavailable")
}

func testPools(t *testing.T, c *tenant) {
	c.Nodes[1].Remote.Pool = "special"
	defer c.configure(t, "")()
	defer func() { c.Nodes[1].Remote.Pool = config.DefaultPool }()
	special := c.addConfiguration(t, "special", map[string]string{"node_pool": "special"})
	for i := range 4 {
		if usual, other := c.nodeOf(t, c.via(i).Create(t, "{}")), c.nodeOf(t, c.via(i).Create(t, special)); usual != 0 || other != 1 {
			t.Fatalf("the default pool used the node %d, and the special one the node %d", usual, other)
		}
	}
	must(t, c.Nodes[1].Stop())
	defer c.Nodes[1].Restart(t)
	c.a.Expect(t, http.StatusServiceUnavailable, "POST /v1/sandboxes", special)
}

func testVolumePinsNode(t *testing.T, c *tenant) {
	const conversation = "/v1/conversations/kept"
	c.a.Expect(t, http.StatusOK, "PUT "+conversation+"/files?path=note&configuration_id=assistant", "kept")
	home := c.nodeOf(t, c.a.Expect(t, http.StatusOK, "GET "+conversation+"/sandbox", nil).Get("id"))
	for i := range 5 {
		c.Nodes[home].Restart(t)
		result := c.via(i).Shell(t, conversation, "cat note")
		result.Has(t, "stdout", "kept", "reset", "processes")
		if node := c.nodeOf(t, result.Get("sandbox_id")); node != home {
			t.Fatalf("the conversation moved from the node %d to %d", home, node)
		}
	}

	// Waiting is better than an empty workspace elsewhere, even with no live record to route by.
	c.Nodes[home].Restart(t)
	eventually(t, "the record has ended", func() bool { return len(c.live(t)) == 0 })
	must(t, c.Nodes[home].Stop())
	reply := c.b.Do(t, "POST "+conversation+"/commands", shell("cat note"))
	c.Nodes[home].Restart(t)
	if reply.Status != http.StatusServiceUnavailable {
		t.Errorf("without its node, the conversation got %d: %s", reply.Status, reply.Body)
	}
	c.a.Shell(t, conversation, "cat note").Has(t, "stdout", "kept")
}

func testNodeRestart(t *testing.T, c *tenant) {
	defer c.configure(t, "quota: {sandboxes_per_tenant: 1}")()
	box := c.a.Create(t, "{}")
	c.b.Expect(t, http.StatusTooManyRequests, "POST /v1/sandboxes", "{}")
	node := c.Nodes[c.nodeOf(t, box)]
	node.Kill()
	node.Restart(t)
	// Reading a record doesn't call its node: only the reaper's first pass can tell.
	eventually(t, "the record is lost", func() bool { return c.b.Expect(t, http.StatusOK, "GET "+box, nil).Get("end_reason") == "lost" })
	c.a.Expect(t, http.StatusGone, "POST "+box+"/commands", shell("true"))
	c.b.Create(t, "{}")
}
