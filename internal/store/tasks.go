package store

import (
	"context"
	"errors"
	"time"
)

// NextDue returns when the next task of a node's, or with "" of any, is due, or zero if there is none.
func (s *Store) NextDue(_ context.Context, node string) (time.Time, error) {
	var q query
	q.add("SELECT COALESCE(MIN(due), 0) FROM tasks WHERE TRUE")
	q.equal("node", node)
	return one(s.readers, func(t *time.Time) []any { return []any{micros{t}} }, q.text.String(), q.args...)
}

// ClaimTasks leases such tasks that are due, and returns their sandboxes' IDs. A
// task that no transition replaces within the lease is due again.
func (s *Store) ClaimTasks(ctx context.Context, node string, now time.Time, lease time.Duration, limit int) (ids []string, err error) {
	err = s.writeVital(ctx, func(tx *statements) error {
		var q query
		q.add("UPDATE tasks SET due = $%d WHERE sandbox IN (SELECT sandbox FROM tasks WHERE due <= $%d", now.Add(lease).UnixMicro(), now.UnixMicro())
		q.equal("node", node)
		q.add(" ORDER BY due LIMIT $%d"+tx.forUpdate(" SKIP LOCKED")+") RETURNING sandbox", limit)
		ids, err = all(tx, itself[string], q.text.String(), q.args...)
		return err
	})
	return ids, err
}

// Reschedule says when a sandbox's task is due, if its record is still at a revision.
func (s *Store) Reschedule(ctx context.Context, id string, revision int64, due time.Time) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := one(tx, itself[int], "SELECT 1 FROM sandboxes WHERE id = $1 AND revision = $2"+tx.forUpdate(""), id, revision)
		if errors.Is(err, ErrNotFound) {
			return ErrStale
		} else if err == nil {
			_, err = tx.exec("UPDATE tasks SET due = $2 WHERE sandbox = $1", id, micros{&due})
		}
		return err
	})
}
