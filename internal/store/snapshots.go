package store

import (
	"context"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
)

// A Snapshot is a sandbox's files, or its files and memory, at one instant.
type Snapshot struct {
	ID, Tenant, Name string
	// Ready is false while it is being taken, and always for that of a fork.
	Ready bool
	// Node took it, and Machine was that one's. In a cluster it is in the bucket once it is ready.
	Node, Machine string
	// Sandbox is what it was taken of, and Parent that sandbox's snapshot before.
	Sandbox, Parent string
	Capture         string
	Memory          bool
	Size            int64

	// Lineage is its sandbox's, and Ancestry begins with that.
	Lineage  string
	Ancestry Ancestry

	Image, Build string
	Contract     contract.Contract
	Setup        Setup

	CreatedAt, ExpiresAt time.Time
}

const snapshotColumns = "id, tenant, name, ready, node, sandbox, parent, capture, memory, size, image, build, contract, setup, created_at, expires_at, lineage, ancestry, machine"

func (s *Snapshot) columns() []any {
	return []any{
		&s.ID, &s.Tenant, &s.Name, &s.Ready, &s.Node, &s.Sandbox, &s.Parent, &s.Capture, &s.Memory, &s.Size,
		&s.Image, &s.Build, document{&s.Contract}, document{&s.Setup}, micros{&s.CreatedAt}, micros{&s.ExpiresAt}, &s.Lineage, document{&s.Ancestry}, &s.Machine,
	}
}

const selectSnapshots = "SELECT " + snapshotColumns + " FROM snapshots WHERE ready "

// AddSnapshot records the intent to take one.
func (s *Store) AddSnapshot(ctx context.Context, snap Snapshot) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("INSERT INTO snapshots ("+snapshotColumns+") VALUES ("+placeholders(1, len(snap.columns()))+")", snap.columns()...)
		return err
	})
}

// FinishSnapshot makes a snapshot ready, with its name, size and expiry, and
// makes it its sandbox's parent. Any other that had the name loses it, and its
// ID is returned.
func (s *Store) FinishSnapshot(ctx context.Context, snap Snapshot, epoch int64, e Event, admit Admission) (renamed []string, err error) {
	for err = ErrExists; err == ErrExists; { // another took the name meanwhile
		err = s.writeSynced(ctx, func(tx *statements) (err error) {
			// A new revision would make a pause or a delete that is under way start again, for nothing.
			if _, err = tx.exec("UPDATE sandboxes SET parent = CASE WHEN epoch = $3 THEN $2 ELSE parent END WHERE id = $1", snap.Sandbox, snap.ID, epoch); err == nil {
				renamed, err = all(tx, itself[string], "UPDATE snapshots SET name = '' WHERE tenant = $1 AND name = $2 AND name <> '' RETURNING id", snap.Tenant, snap.Name)
			}
			if err == nil {
				err = tx.change(ErrStale, "UPDATE snapshots SET ready = TRUE, name = $2, size = $3, expires_at = $4 WHERE id = $1", snap.ID, snap.Name, snap.Size, micros{&snap.ExpiresAt})
			}
			if err == nil {
				err = admit.check(tx, snap.Tenant)
			}
			r := run{tx, err}
			if r.openSpan(snap.ID, Span{Tenant: snap.Tenant, Lineage: snap.Lineage, Sandbox: snap.Sandbox, Saved: snap.Size}); r.err != nil {
				return r.err
			}
			return appendUnlessSealed(tx, snap.Sandbox, e)
		})
	}
	return renamed, err
}

// Snapshot finds a ready snapshot of a tenant's by its ID or name.
func (s *Store) Snapshot(_ context.Context, tenant, idOrName string) (Snapshot, error) {
	snap, err := one(s.readers, (*Snapshot).columns, selectSnapshots+"AND tenant = $1 AND id = $2", tenant, idOrName)
	if err != ErrNotFound {
		return snap, err
	}
	return one(s.readers, (*Snapshot).columns, selectSnapshots+"AND tenant = $1 AND name = $2 AND name <> ''", tenant, idOrName)
}

// A SnapshotFilter picks a page of a tenant's snapshots that have not expired, newest first.
type SnapshotFilter struct {
	Sandbox, Name, Lineage string
	// NamePrefix has no character that LIKE reads.
	NamePrefix string
	// After is the last of the page before. Only its CreatedAt and ID are read.
	After *Snapshot
	Limit int
}

// Snapshots lists a tenant's snapshots.
func (s *Store) Snapshots(_ context.Context, tenant string, f SnapshotFilter) ([]Snapshot, error) {
	var q query
	q.add(selectSnapshots+"AND tenant = $%d AND (expires_at = 0 OR expires_at > $%d)", tenant, Now().UnixMicro())
	q.below(f.Lineage)
	q.equal("sandbox", f.Sandbox)
	q.equal("name", f.Name)
	if f.NamePrefix != "" {
		q.add(" AND name LIKE $%d", f.NamePrefix+"%")
	}
	if f.After != nil {
		q.add(" AND (created_at, id) < ($%d, $%d)", micros{&f.After.CreatedAt}, f.After.ID)
	}
	q.add(" ORDER BY created_at DESC, id DESC LIMIT $%d", f.Limit)
	return all(s.readers, (*Snapshot).columns, q.text.String(), q.args...)
}

// deleteSnapshots returns the captures of those that it deleted.
func (s *Store) deleteSnapshots(ctx context.Context, where string, args ...any) (captures []string, err error) {
	// Most often there are none, and a write is not needed.
	if captures, err = all(s.readers, itself[string], "SELECT capture FROM snapshots WHERE "+where+" LIMIT 1", args...); len(captures) == 0 {
		return nil, err
	}
	err = s.writeVital(ctx, func(tx *statements) (err error) {
		_, err = tx.exec("UPDATE spans SET ended = "+placeholders(len(args)+1, 1)+" WHERE ended = 0 AND subject IN (SELECT id FROM snapshots WHERE "+where+")", append(args, Now().UnixMicro())...)
		if err != nil {
			return err
		}
		captures, err = all(tx, itself[string], "DELETE FROM snapshots WHERE "+where+" RETURNING capture", args...)
		return err
	})
	return captures, err
}

// DeleteSnapshot returns its capture, unless it was gone already.
func (s *Store) DeleteSnapshot(ctx context.Context, id string) ([]string, error) {
	return s.deleteSnapshots(ctx, "id = $1", id)
}

// ExpireSnapshots deletes the snapshots of a node, or with "" of any, whose time is up, and returns their captures.
func (s *Store) ExpireSnapshots(ctx context.Context, node string) ([]string, error) {
	return s.deleteSnapshots(ctx, "expires_at <> 0 AND expires_at <= $1 AND $2 IN (node, '')", Now().UnixMicro(), node)
}

// DropUnready deletes the snapshots and volumes that a node's last server had
// not finished, and returns the snapshots' captures.
func (s *Store) DropUnready(ctx context.Context, node string) ([]string, error) {
	err := s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec("DELETE FROM volumes WHERE node = $1 AND quota = ''", node)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.deleteSnapshots(ctx, "NOT ready AND node = $1", node)
}
