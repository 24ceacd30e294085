package store

import (
	"context"
	"errors"
	"time"
)

// A Volume is a disk that outlives the sandboxes that mount it.
type Volume struct {
	ID, Tenant, Name, Node string
	Size                   int64
	// Disk is its ID on Node. Both are empty while it is in a cluster's bucket alone.
	Disk string
	// Step is Leaving or Arriving while it is being moved.
	Step string
	// Quota is how its size is held. It is empty until the disk is made.
	Quota     string
	CreatedAt time.Time
}

// The steps of a volume's move.
const (
	Leaving  = "leaving"
	Arriving = "arriving"
)

const volumeColumns = "id, tenant, name, node, size, quota, created_at, disk, step"

func (v *Volume) columns() []any {
	return []any{&v.ID, &v.Tenant, &v.Name, &v.Node, &v.Size, &v.Quota, micros{&v.CreatedAt}, &v.Disk, &v.Step}
}

const selectVolumes = "SELECT " + volumeColumns + " FROM volumes WHERE quota <> '' "

// AddVolume records the intent to make one. It is ErrExists if the name is taken and, with reserve, ErrFull if its node takes nothing new.
func (s *Store) AddVolume(ctx context.Context, v Volume, admit Admission, reserve bool) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("INSERT INTO volumes ("+volumeColumns+") VALUES ("+placeholders(1, 9)+")", v.columns()...)
		if err == nil {
			err = admit.check(tx, v.Tenant)
		}
		if err == nil && reserve {
			_, err = lockOpenNode(tx, v.Node)
		}
		return err
	})
}

// FinishVolume makes a volume ready.
func (s *Store) FinishVolume(ctx context.Context, v Volume) error {
	return s.writeSynced(ctx, func(tx *statements) error {
		r := run{tx, tx.change(ErrStale, "UPDATE volumes SET quota = $2 WHERE id = $1", v.ID, v.Quota)}
		r.openSpan(v.ID, Span{Tenant: v.Tenant, Volume: v.Size})
		return r.err
	})
}

// Volume finds a ready volume of any tenant.
func (s *Store) Volume(_ context.Context, id string) (Volume, error) {
	return one(s.readers, (*Volume).columns, selectVolumes+"AND id = $1", id)
}

// VolumeByName finds a ready volume of a tenant's.
func (s *Store) VolumeByName(_ context.Context, tenant, name string) (Volume, error) {
	return one(s.readers, (*Volume).columns, selectVolumes+"AND tenant = $1 AND name = $2", tenant, name)
}

// Volumes lists a tenant's volumes by name.
func (s *Store) Volumes(_ context.Context, tenant string) ([]Volume, error) {
	return all(s.readers, (*Volume).columns, selectVolumes+"AND tenant = $1 ORDER BY name", tenant)
}

// VolumeUsers returns the IDs of some of the sandboxes that mount a volume.
func (s *Store) VolumeUsers(_ context.Context, id string) ([]string, error) {
	return all(s.readers, itself[string], "SELECT sandbox FROM mounts WHERE volume = $1 ORDER BY sandbox LIMIT 5", id)
}

// VolumesOn lists those of a node.
func (s *Store) VolumesOn(_ context.Context, node string) ([]Volume, error) {
	return all(s.readers, (*Volume).columns, selectVolumes+"AND node = $1", node)
}

// awakeUsers counts the sandboxes that have a volume, or are about to.
const awakeUsers = "SELECT COUNT(*) FROM mounts JOIN sandboxes ON id = sandbox WHERE volume = $1 AND " + awake

// VolumeInUse reports whether a sandbox that is awake mounts one.
func (s *Store) VolumeInUse(_ context.Context, id string) (bool, error) {
	n, err := one(s.readers, itself[int64], awakeUsers, id)
	return n > 0, err
}

// MoveVolume takes a step of a volume's move, and makes any copy its only one. It is ErrStale if the volume is no
// longer as it was, ErrMoved if it is to leave and is in use, and ErrFull if it is to arrive where nothing new may.
func (s *Store) MoveVolume(ctx context.Context, was, next Volume, copied Copy) error {
	return s.write(ctx, func(tx *statements) error { return moveVolume(tx, was, next, copied) })
}

func moveVolume(tx *statements, was, next Volume, copied Copy) (err error) {
	if next.Step == Arriving {
		_, err = lockOpenNode(tx, next.Node)
	}
	if err == nil {
		err = tx.change(ErrStale, "UPDATE volumes SET node = $4, disk = $5, step = $6, quota = $7 WHERE id = $1 AND disk = $2 AND step = $3",
			was.ID, was.Disk, was.Step, next.Node, next.Disk, next.Step, next.Quota)
	}
	if err == nil && next.Step == Leaving {
		err = atMost(tx, 0, awakeUsers, was.ID)
	}
	if err == nil && copied.Capture != "" {
		err = settleCopy(tx, copied, never)
	}
	if errors.Is(err, ErrTooMany) {
		return ErrMoved
	}
	return err
}

// RecoverVolume is MoveVolume for one that is taken from its node, which must still be lost. Each sandbox that mounts it gets an event.
func (s *Store) RecoverVolume(ctx context.Context, was, next Volume, copied Copy, e Event) error {
	return s.write(ctx, func(tx *statements) error {
		users, err := all(tx, itself[string], "SELECT id FROM sandboxes WHERE id IN (SELECT sandbox FROM mounts WHERE volume = $1) ORDER BY id"+tx.forUpdate(""), was.ID)
		for i := 0; i < len(users) && err == nil; i++ {
			err = appendUnlessSealed(tx, users[i], e)
		}
		if err == nil {
			err = checkLost(tx, was.Node)
		}
		if err != nil {
			return err
		}
		return moveVolume(tx, was, next, copied)
	})
}

// DeleteVolume returns it as it last was, and the captures of its copies. It is ErrReference while a sandbox mounts it.
func (s *Store) DeleteVolume(ctx context.Context, id string) (v Volume, copies []string, _ error) {
	err := s.writeVital(ctx, func(tx *statements) error {
		r := run{tx: tx}
		if v, r.err = one(tx, (*Volume).columns, "DELETE FROM volumes WHERE id = $1 RETURNING "+volumeColumns, id); r.err == nil {
			copies, r.err = all(tx, itself[string], "DELETE FROM copies WHERE subject = $1 RETURNING capture", id)
		}
		r.closeSpan(id)
		return r.err
	})
	return v, copies, err
}
