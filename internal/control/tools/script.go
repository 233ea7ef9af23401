package tools

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// journal names the record of a script's calls. It outlasts its command only while
// the script is suspended, so a script that is simply run twice calls twice.
type journal struct {
	id, script string
	// approvalIDs are those that it is suspended on.
	approvalIDs []string
}

// findJournal returns the journal of the same script's suspended run, or a new one.
func (a *command) findJournal(ctx context.Context, c *call) (journal, error) {
	source, err := a.sourceDigest(ctx)
	if err != nil {
		return journal{}, err
	}
	j := journal{id: c.Operation.ID(), script: digestOf(placeOf(c.box), c.Caller.Owner, a.digest(), source)}
	suspended, err := c.config.Store.SuspendedCalls(ctx, j.script)
	for _, entry := range suspended {
		j.id, j.approvalIDs = suspended[0].JournalID, append(j.approvalIDs, entry.ApprovalID)
	}
	return j, err
}

// maxSourceBytes is past any script. A larger file is data, or a compiled program.
const maxSourceBytes = 16 << 20

// sourceDigest returns that of the workspace's file that the command runs, if it
// names one as its program or its first operand. Later operands may be its output.
func (a *command) sourceDigest(ctx context.Context) (string, error) {
	argv := a.prepared.Argv()
	source := argv[0]
	if !strings.HasPrefix(source, sandbox.WorkspaceRoot+"/") {
		i := slices.IndexFunc(argv[1:], func(argument string) bool { return !strings.HasPrefix(argument, "-") })
		if source = argv[i+1]; i < 0 {
			return "", nil
		} else if !path.IsAbs(source) {
			source = path.Join(sandbox.WorkspaceRoot, a.WorkingDirectory, source)
		}
	}
	digest, err := a.prepared.Digest(ctx, sandboxes.Relative(source), maxSourceBytes)
	for _, noScript := range []error{sandbox.ErrNotFound, sandbox.ErrConflict, sandbox.ErrTooLarge, sandbox.ErrWorkspaceEscape} {
		if errors.Is(err, noScript) {
			return "", nil
		}
	}
	return digest, err
}

// open stores the bridge of a command that is about to start.
func (j journal) open(ctx context.Context, c *call) error {
	caller := c.Caller
	return c.config.Store.AddBridge(ctx, store.Bridge{
		SandboxID: c.box.ID, CommandID: c.Operation.ID(), Script: j.script, JournalID: j.id, CreatedAt: store.Now(),
		Terms: string(encode(terms{caller.Tenant, caller.Owner, caller.Delegate, caller.KeyID, caller.Scopes, *c.Bridge})),
	})
}
