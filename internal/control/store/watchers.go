package store

import "context"

// Watcher is a watch of a directory, with what its caller has last been told. It goes when its sandbox ends.
type Watcher struct {
	SandboxID, ID string
	Path          string
	Recursive     bool
	// Version counts the changes of Snapshot.
	Version  int64
	Snapshot string
}

// AddWatcher stores a watcher, unless its sandbox has ended or has so many already. Call it under [SandboxLock].
func (q Queries) AddWatcher(ctx context.Context, w Watcher, most int) (bool, error) {
	room, err := all(ctx, q, column[string], `SELECT id FROM sandboxes
		WHERE id = $1 AND ended_at = 0 AND (SELECT COUNT(*) FROM watchers WHERE sandbox_id = $1) < $2`, w.SandboxID, most)
	if err != nil || len(room) == 0 {
		return false, err
	}
	return q.changeOne(ctx, `INSERT INTO watchers (sandbox_id, id, path, deep, version, snapshot) VALUES ($1, $2, $3, $4, $5, $6)`,
		w.SandboxID, w.ID, w.Path, w.Recursive, w.Version, w.Snapshot)
}

// Watcher returns one of a sandbox's.
func (q Queries) Watcher(ctx context.Context, sandboxID, id string) (Watcher, error) {
	return one(ctx, q, func(w *Watcher) []any {
		return []any{&w.SandboxID, &w.ID, &w.Path, &w.Recursive, &w.Version, &w.Snapshot}
	}, `SELECT sandbox_id, id, path, deep, version, snapshot FROM watchers WHERE sandbox_id = $1 AND id = $2`, sandboxID, id)
}

// AdvanceWatcher replaces a watcher's snapshot, unless another has since it was read.
func (q Queries) AdvanceWatcher(ctx context.Context, w Watcher, snapshot string) (bool, error) {
	return q.changeOne(ctx, `UPDATE watchers SET snapshot = $4, version = version + 1 WHERE sandbox_id = $1 AND id = $2 AND version = $3`,
		w.SandboxID, w.ID, w.Version, snapshot)
}

// DeleteWatcher succeeds if there is none.
func (q Queries) DeleteWatcher(ctx context.Context, sandboxID, id string) error {
	return q.do(ctx, `DELETE FROM watchers WHERE sandbox_id = $1 AND id = $2`, sandboxID, id)
}
