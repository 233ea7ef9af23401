package architecture

import (
	"slices"
	"strings"
	"testing"
)

// A set says whether it holds a package, named by its directory.
type set func(dir string) bool

var everything set = func(string) bool { return true }

// under holds each of the trees, and all that is below them.
func under(trees ...string) set {
	return func(dir string) bool {
		return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(dir+"/", tree+"/") })
	}
}

func union(sets ...set) set {
	return func(dir string) bool {
		return slices.ContainsFunc(sets, func(s set) bool { return s(dir) })
	}
}

func (s set) except(other set) set {
	return func(dir string) bool { return s(dir) && !other(dir) }
}

// A graph lists the packages of this module that each one imports.
type graph map[string][]string

// shortestChain returns the imports that lead from start into target, or nil.
func (g graph) shortestChain(start string, target set) []string {
	seen := map[string]bool{start: true}
	for queue := [][]string{{start}}; len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		for _, next := range g[chain[len(chain)-1]] {
			if seen[next] {
				continue
			}
			seen[next] = true
			longer := append(slices.Clone(chain), next)
			if target(next) {
				return longer
			}
			queue = append(queue, longer)
		}
	}
	return nil
}

// A search that found nothing would make every rule pass.
func TestShortestChain(t *testing.T) {
	imports := graph{"a": {"b", "c"}, "b": {"a", "c", "nodes"}, "c": {"node/image"}}
	if got, want := imports.shortestChain("a", under("node")), []string{"a", "c", "node/image"}; !slices.Equal(got, want) {
		t.Errorf("chain = %v, want %v", got, want)
	}
	if got := imports.shortestChain("c", under("a")); got != nil {
		t.Errorf("chain = %v, want none", got)
	}
}
