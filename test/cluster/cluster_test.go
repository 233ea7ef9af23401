//go:build linux

package cluster

import (
	"crypto/rand"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const settings = "auth_mode: token\nimage: test\nshutdown_grace: 100ms\n"

// TestCluster runs its cases in turn on one cluster, each as a tenant of its own.
// The reapers keep their default interval, so they cover for nothing here.
func TestCluster(t *testing.T) {
	shared := cluster.Start(t, "", "")
	// With API keys, the host image is refused.
	archive := shared.WriteFile(t, "image.tar", string(smallImage(t, "the operator's")))
	for _, replica := range shared.Replicas {
		if outcome := product.Finish(t, replica.Command(t, "image", "import", "--name", "test", archive)); outcome.ExitCode != 0 {
			t.Fatalf("importing the operator's image: %+v", outcome)
		}
	}
	shared.Configure(t, settings)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *tenant)
	}{
		{"a tenant's quota is exact", testTenantQuota},
		{"an owner's quota is exact", testOwnerQuota},
		{"no configuration names a deleted revision", testDanglingNames},
		{"one key runs once", testOneKeyRunsOnce},
		{"a conversation gets one sandbox", testRacingFirstUses},
		{"a command is reached through the other replica", testCommandAcrossReplicas},
		{"a command outlives its replica", testCommandOutlivesReplica},
		{"a process is reached through the other replica", testProcessAcrossReplicas},
		{"an image boots through the other replica", testImageAcrossReplicas},
		{"the database stops and returns", testDatabaseOutage},
		{"placement uses both nodes", testPlacementSpreads},
		{"placement passes over a full node", testFullNode},
		{"placement passes over a stopped node", testStoppedNode},
		{"placement keeps to pools", testPools},
		{"a volume pins its node", testVolumePinsNode},
		{"a node's restart frees quota", testNodeRestart},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := &tenant{Cluster: shared, name: strings.ToLower(rand.Text())}
			admin := shared.Replicas[0].NewKey(t, c.name, "--scope", "admin")
			c.a, c.b = admin, admin.Via(shared.Replicas[1])
			test.run(t, c)
			c.deleteAll(t)
		})
	}
}

// tenant is an administrator, who calls the two replicas as a and b.
type tenant struct {
	*cluster.Cluster
	name string
	a, b *product.Caller
}

// via takes the replicas in turn.
func (c *tenant) via(i int) *product.Caller { return []*product.Caller{c.a, c.b}[i%2] }

// configure adds to the replicas' settings, until the function that it returns is called.
func (c *tenant) configure(t *testing.T, more string) (restore func()) {
	t.Helper()
	c.Configure(t, settings+more)
	return func() { c.Configure(t, settings) }
}

func (c *tenant) live(t *testing.T) []string {
	t.Helper()
	return c.a.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id")
}

func (c *tenant) deleteAll(t *testing.T) {
	t.Helper()
	ids := c.live(t)
	race(t, len(ids), func(i int) call { return call{c.via(i), "DELETE /v1/sandboxes/" + ids[i], nil} })
	if left := slices.Concat(c.live(t), c.onNode(t, 0), c.onNode(t, 1)); len(left) > 0 {
		t.Errorf("deleting every sandbox left %q", left)
	}
}

func (c *tenant) onNode(t *testing.T, node int) []string {
	t.Helper()
	ids, err := c.Nodes[node].Sandboxes(t.Context())
	must(t, err)
	return ids
}

// nodeOf asks the nodes which of them has the sandbox with an id or a path.
func (c *tenant) nodeOf(t *testing.T, box string) int {
	t.Helper()
	for node := range c.Nodes {
		if slices.Contains(c.onNode(t, node), path.Base(box)) {
			return node
		}
	}
	t.Fatalf("no node has %s", box)
	return 0
}

// addConfiguration publishes a class, and returns a request for a sandbox of it.
func (c *tenant) addConfiguration(t *testing.T, id string, class map[string]string) map[string]string {
	t.Helper()
	class["name"] = id
	c.a.Expect(t, http.StatusCreated, "POST /v1/classes", class)
	c.a.Expect(t, http.StatusCreated, "POST /v1/configurations", map[string]string{"id": id, "class": id, "policy": "default"})
	return map[string]string{"configuration_id": id}
}

type call struct {
	caller  *product.Caller
	request string
	body    any
}

// race makes calls at once, and returns their replies in order.
func race(t *testing.T, count int, nth func(int) call) []product.Reply {
	t.Helper()
	replies, start := make([]product.Reply, count), make(chan struct{})
	var racing sync.WaitGroup
	for i := range count {
		c := nth(i)
		racing.Go(func() {
			<-start
			var err error
			if replies[i], err = c.caller.Try(t.Context(), c.request, c.body); err != nil {
				t.Errorf("%s: %v", c.request, err)
			}
		})
	}
	close(start)
	racing.Wait()
	return replies
}

func shell(script string) map[string]string { return map[string]string{"shell": script} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !product.Eventually(condition) {
		t.Fatalf("gave up waiting until %s", what)
	}
}
