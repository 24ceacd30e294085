package store

import (
	"context"
	"errors"
	"time"
)

// A Copy is a capture, in a cluster's bucket, of the disk of a workspace or a volume.
type Copy struct {
	Capture, Tenant string
	// Subject is the sandbox or the volume.
	Subject string
	Ready   bool
	// AsOf is the last time at which the disk is known to have had no more.
	AsOf time.Time
}

const (
	copyColumns = "capture, tenant, subject, ready, as_of"
	insertCopy  = "INSERT INTO copies (" + copyColumns + ") VALUES ($1, $2, $3, $4, $5)"
)

func (c *Copy) columns() []any {
	return []any{&c.Capture, &c.Tenant, &c.Subject, &c.Ready, micros{&c.AsOf}}
}

// AddCopy records the intent to make one.
func (s *Store) AddCopy(ctx context.Context, c Copy) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec(insertCopy, c.columns()...)
		return err
	})
}

// Copies returns those of a subject, the one that is ready first.
func (s *Store) Copies(_ context.Context, subject string) ([]Copy, error) {
	return all(s.readers, (*Copy).columns, "SELECT "+copyColumns+" FROM copies WHERE subject = $1 ORDER BY ready DESC", subject)
}

// LastCopy returns the one that is ready, or the zero value.
func (s *Store) LastCopy(ctx context.Context, subject string) (Copy, error) {
	list, err := s.Copies(ctx, subject)
	if len(list) == 0 || !list[0].Ready {
		return Copy{}, err
	}
	return list[0], err
}

// never is later than any time.
var never = time.UnixMicro(1 << 62)

// settleCopy needs the subject's row to be locked. It makes a copy the one that is ready, in place of those that began before a time.
func settleCopy(tx *statements, c Copy, before time.Time) error {
	r := run{tx, tx.change(ErrStale, "UPDATE copies SET ready = TRUE, as_of = $2 WHERE capture = $1", c.Capture, micros{&c.AsOf})}
	r.exec("DELETE FROM copies WHERE subject = $1 AND capture <> $2 AND (ready OR as_of < $3)", c.Subject, c.Capture, micros{&before})
	return r.err
}

// FinishCopy makes a copy of a disk its subject's own. It is ErrStale if that has another disk by now, or a newer copy.
func (s *Store) FinishCopy(ctx context.Context, c Copy, disk string) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := one(tx, itself[int], "SELECT 1 FROM sandboxes WHERE id = $1 AND disk = $2 AND state <> 'ending'"+tx.forUpdate(""), c.Subject, disk)
		if errors.Is(err, ErrNotFound) {
			_, err = one(tx, itself[int], "SELECT 1 FROM volumes WHERE id = $1 AND disk = $2 AND step = ''"+tx.forUpdate(""), c.Subject, disk)
		}
		if errors.Is(err, ErrNotFound) {
			return ErrStale
		} else if err != nil {
			return err
		}
		return settleCopy(tx, c, c.AsOf)
	})
}

func (s *Store) deleteCopies(ctx context.Context, where, value string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec("DELETE FROM copies WHERE "+where, value)
		return err
	})
}

// AbandonCopy deletes one unless it is ready.
func (s *Store) AbandonCopy(ctx context.Context, capture string) error {
	return s.deleteCopies(ctx, "capture = $1 AND NOT ready", capture)
}

// DropCopies deletes those of a subject.
func (s *Store) DropCopies(ctx context.Context, subject string) error {
	return s.deleteCopies(ctx, "subject = $1", subject)
}

// A DueDisk is one that has gone uncopied for too long.
type DueDisk struct{ Tenant, Subject, Disk string }

// DueDisks returns those of a node whose last copy, or else whose beginning, is from before a time.
func (s *Store) DueDisks(_ context.Context, node string, before time.Time) ([]DueDisk, error) {
	const due = " AND node = $1 AND COALESCE((SELECT MAX(as_of) FROM copies WHERE subject = id AND ready), created_at) < $2"
	return all(s.readers, func(d *DueDisk) []any { return []any{&d.Tenant, &d.Subject, &d.Disk} },
		"SELECT tenant, id, disk FROM sandboxes WHERE disk <> '' AND state IN ('running', 'paused', 'stopped')"+due+
			" UNION ALL SELECT tenant, id, disk FROM volumes WHERE quota <> '' AND step = ''"+due, node, micros{&before})
}

// DropAbandoned deletes what a replica that died had begun: copies and holds after a week, and volumes after ten minutes.
func (s *Store) DropAbandoned(ctx context.Context) error {
	week, minutes := Now().Add(-7*24*time.Hour), Now().Add(-10*time.Minute)
	return s.writeVital(ctx, func(tx *statements) error {
		r := run{tx: tx}
		r.exec("DELETE FROM copies WHERE NOT ready AND as_of < $1", micros{&week})
		r.exec("DELETE FROM holds WHERE since < $1", micros{&week})
		r.exec("DELETE FROM volumes WHERE quota = '' AND created_at < $1", micros{&minutes})
		return r.err
	})
}
