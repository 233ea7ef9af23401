package node

import (
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestCallsCountInAResultsSize(t *testing.T) {
	e := newExecution(newCommand("true"), nil)
	before := e.size(sandbox.Result{})
	e.recordCall(sandbox.BridgeCall{Arguments: make([]byte, 50_000)})
	if grown := e.size(sandbox.Result{}) - before; grown < 50_000 {
		t.Errorf("the size grew by %d", grown)
	}
}
