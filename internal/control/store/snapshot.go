package store

import (
	"context"
	"os"
)

// SnapshotSQLite copies a database, as it is at one moment, to a new file. It migrates
// nothing and holds up no writer, so a server of any release may have it open.
func SnapshotSQLite(ctx context.Context, from, to string) error {
	if err := os.WriteFile(to, nil, 0o600); err != nil {
		return err
	}
	db := connectSQLite(from, "mode=ro", 1)
	defer db.Close()
	_, err := db.ExecContext(ctx, `VACUUM INTO $1`, to)
	return err
}

// StoredArtifacts returns some of every tenant's whole artifacts, in order, from past one of them.
func (q Queries) StoredArtifacts(ctx context.Context, after Artifact) ([]Artifact, error) {
	return all(ctx, q, (*Artifact).fields, `SELECT `+artifactColumns+` FROM artifacts
		WHERE (tenant, id) > ($1, $2) AND stored ORDER BY tenant, id LIMIT 1000`, after.Tenant, after.ID)
}
