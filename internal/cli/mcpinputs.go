package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/client"
)

// maxInputsNamed is how many of the inputs a model is told by name.
const maxInputsNamed = 20

// inputs keeps what --in names in a conversation's workspace, over any number of sandboxes.
type inputs struct {
	paths       []string
	bounds      bounds
	spec        client.SandboxSpec
	description string

	mu sync.Mutex
	// sandboxID is that of the last sandbox that is known to have had them.
	sandboxID string
	// unfinished is set from the start of a copy until it succeeds.
	unfinished bool
}

func newInputs(paths []string, b bounds, spec client.SandboxSpec) (*inputs, error) {
	plan, err := planInputs(paths, b)
	if err != nil {
		return nil, err
	}
	for _, skipped := range plan.skipped {
		say("left out %s, which is not a file, folder or link", printable(skipped))
	}
	var names []string
	for _, entry := range plan.entries {
		if strings.Contains(entry.target, "/") {
			continue
		} else if entry.info.IsDir() {
			entry.target += "/"
		}
		names = append(names, fmt.Sprintf("%q", entry.target))
	}
	if more := len(names) - maxInputsNamed; more > 0 {
		names = append(names[:maxInputsNamed], fmt.Sprintf("and %d more", more))
	}
	description := "The user's files have been copied into the workspace: " + strings.Join(names, ", ") + "."
	return &inputs{paths: paths, bounds: b, spec: spec, description: description, unfinished: true}, nil
}

// prepare copies the inputs at first use, and again when a new sandbox has an
// empty workspace. One that has kept its files keeps the model's changes too.
func (in *inputs) prepare(ctx context.Context, c *client.Client) (copied bool, _ error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	info, err := c.CreateSandbox(ctx, in.spec)
	if err != nil || info.ID == in.sandboxID {
		return false, err
	}
	box := c.Sandbox(info.ID)
	if !in.unfinished {
		if kept, err := box.List(ctx, "."); len(kept) > 0 {
			in.sandboxID = info.ID
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	in.unfinished = true
	// The files may have changed since the start.
	plan, err := planInputs(in.paths, in.bounds)
	if err == nil {
		err = plan.send(ctx, remoteFiles{box})
	}
	if err != nil {
		return false, fmt.Errorf("nothing has run, because the user's files are not in the workspace. Tell the user: %w", err)
	}
	in.sandboxID, in.unfinished = info.ID, false
	return true, nil
}
