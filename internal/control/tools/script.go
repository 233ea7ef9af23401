package tools

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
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
	// resumedWith is the one of them that the request gave, if any.
	resumedWith string
}

// findJournal returns the journal of the same script's suspended run, or a new one.
func (a *command) findJournal(ctx context.Context, c *call) (journal, error) {
	// A repeat of the request finds what its first attempt did, though the journal may have gone.
	if first, err := c.loadBridge(ctx, c.box.ID, c.Operation.ID()); err == nil {
		return journal{id: first.JournalID, script: first.Script, approvalIDs: []string{first.resumedWith}}, nil
	} else if !errors.Is(err, fault.NotFound) {
		return journal{}, err
	}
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

var scriptName = regexp.MustCompile(`[^\s'";&|()<>=]+\.(py|sh|js|mjs|cjs|ts|rb|pl|R)\b`)

// sourceOf guesses which file a command runs: the first word that is named like a
// script, or else its program or first operand. Later operands may be its output.
func sourceOf(argv []string) string {
	if strings.HasPrefix(argv[0], sandbox.WorkspaceRoot+"/") {
		return argv[0]
	}
	operands := slices.DeleteFunc(slices.Clone(argv[1:]), func(argument string) bool { return strings.HasPrefix(argument, "-") })
	for _, operand := range operands {
		// A shell's command line holds several words.
		if name := scriptName.FindString(operand); name != "" && slices.Contains([]string{"sh", "bash"}, path.Base(argv[0])) && argv[1] == "-c" {
			return name
		} else if name != "" && strings.HasSuffix(operand, name) && !strings.Contains(operand, "\n") {
			return operand
		}
	}
	return append(operands, "")[0]
}

// sourceDigest returns that of the workspace's file that the command runs, if there is one.
func (a *command) sourceDigest(ctx context.Context) (string, error) {
	source := sourceOf(a.prepared.Argv())
	if !path.IsAbs(source) {
		source = path.Join(sandbox.WorkspaceRoot, a.WorkingDirectory, source)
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
		SandboxID: c.box.ID, CommandID: c.Operation.ID(), Place: placeOf(c.box), Script: j.script, JournalID: j.id, CreatedAt: store.Now(),
		Terms: string(encode(terms{caller.Tenant, caller.Owner, caller.Delegate, caller.KeyID, caller.Scopes, *c.Bridge, j.resumedWith})),
	})
}
