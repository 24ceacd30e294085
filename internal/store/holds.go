package store

import "context"

// Holding a blob and removing one take turns, on the installation's row.
func lockBlobs(tx *statements) error {
	_, err := one(tx, itself[int], "SELECT 1 FROM installation"+tx.forUpdate(""))
	return err
}

// HoldBlob keeps RemoveBlob from one, until its lease is let go.
func (s *Store) HoldBlob(ctx context.Context, replica, lease, blob string) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx, lockBlobs(tx)}
		r.exec("INSERT INTO holds (lease, blob, replica, since) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", lease, blob, replica, Now().UnixMicro())
		return r.err
	})
}

// LetGo ends the holds of a replica's lease or, with none named, of all its leases.
func (s *Store) LetGo(ctx context.Context, replica, lease string) error {
	var q query
	q.add("DELETE FROM holds WHERE replica = $%d", replica)
	q.equal("lease", lease)
	return s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec(q.text.String(), q.args...)
		return err
	})
}

func blobInUse(s *statements, id string) (bool, error) {
	var q query
	q.add("SELECT FALSE")
	for _, where := range []string{
		"builds WHERE image", "sandboxes WHERE state <> 'ended' AND image", "snapshots WHERE image", "holds WHERE blob", "cache WHERE blob",
		"jobs WHERE blob", "trial_files WHERE blob <> '' AND blob", "artifacts WHERE blob",
	} {
		q.add(" OR EXISTS (SELECT 1 FROM "+where+" = $%d)", id)
	}
	return one(s, itself[bool], q.text.String(), q.args...)
}

// BlobInUse reports whether a record or a hold refers to one.
func (s *Store) BlobInUse(_ context.Context, id string) (bool, error) {
	return blobInUse(s.readers, id)
}

// RemoveBlob calls remove if nothing refers to a blob, and lets nobody hold it meanwhile.
func (s *Store) RemoveBlob(ctx context.Context, id string, remove func() error) error {
	return s.write(ctx, func(tx *statements) error {
		if err := lockBlobs(tx); err != nil {
			return err
		} else if used, err := blobInUse(tx, id); used || err != nil {
			return err
		}
		return remove()
	})
}
