package sandboxes

import (
	"cmp"
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// conclude does what follows from a result. Each hold on the command does so, as
// any of the others may have died, and all of it takes effect once. No failure
// here may keep the result from its caller.
func (e *Execution) conclude(result sandbox.Result) Result {
	ctx, cancel := cleanup(e.ctx)
	defer cancel()
	s, record := e.service, e.box.Record
	var collectErr, endErr error
	if record.HasEgress && result.KilledBy != sandbox.KilledShutdown {
		collectErr = s.config.Trail.Collect(ctx, record.NodeID, e.box.node)
	}
	details := map[string]any{"exit_code": result.ExitCode, "duration_ms": result.Duration.Milliseconds(), "files_changed": len(result.FilesChanged)}
	if len(result.FilesChanged) > 0 {
		details["changes"] = auditedChanges(result.FilesChanged)
	}
	if result.KilledBy != "" {
		details["killed_by"] = result.KilledBy
	}
	if cell := result.Cell; cell != nil {
		delete(details, "files_changed")
		details["context_id"], details["state_lost"] = cell.ContextID, cell.Lost
	}
	e.recordEnd(details)
	reset, resetErr := e.takeReset(ctx)
	if result.ProcessesReset {
		reset = worseReset(reset, ResetProcesses)
	}
	switch result.KilledBy {
	case sandbox.KilledExpired:
		_, endErr = s.endIf(ctx, record, because(EndExpired))
	case sandbox.KilledShutdown:
		_, endErr = s.endIf(ctx, record, because(EndShutdown))
	}
	if err := cmp.Or(collectErr, resetErr, endErr); err != nil {
		s.config.Log.WarnContext(ctx, "can't record all that follows from a command", "sandbox", record.ID, "command", e.CommandID, "error", err)
	}
	return Result{Result: result, Reset: reset}
}

// An event names only the first few of a command's changed files.
const (
	maxAuditedChanges     = 20
	maxAuditedChangeBytes = 4 << 10
)

func auditedChanges(changes []sandbox.FileChange) []map[string]any {
	first, room := []map[string]any{}, maxAuditedChangeBytes
	for _, change := range changes[:min(len(changes), maxAuditedChanges)] {
		if room -= len(change.Path); room >= 0 {
			first = append(first, map[string]any{"path": change.Path, "change": change.Change})
		}
	}
	return first
}

func (e *Execution) recordEnd(details map[string]any) {
	event := e.event(audit.Of(e.box.Record, "finished", details))
	event.Once = "finished/" + e.CommandID
	e.service.config.Trail.Record(event)
}

// takeReset returns what the conversation has lost, if this is the result to say so.
func (e *Execution) takeReset(ctx context.Context) (reset string, err error) {
	record := e.box.Record
	if record.Reset != "" && record.ResetCommandID == "" {
		err = e.service.Change(ctx, itself(record.Tenant), func(c *Change) (err error) {
			if record, err = c.Sandbox(ctx, record.ID); err != nil || record.ResetCommandID != "" {
				return err
			}
			record.ResetCommandID = e.CommandID
			if err := c.SaveSandbox(ctx, record); err != nil || record.State == store.Ended {
				return err
			}
			return c.editConversation(ctx, record, func(conversation *store.Conversation) error {
				conversation.Reset = ""
				return nil
			})
		})
	}
	// If in doubt, a loss is better told twice than never.
	if err != nil || record.ResetCommandID == e.CommandID {
		return e.box.Reset, err
	}
	return "", nil
}
