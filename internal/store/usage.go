package store

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A Span is a time for which something held the same things, or an hour in which a sandbox used some up.
type Span struct {
	Tenant, Lineage, Sandbox string
	// Label is the value of the one that was asked for.
	Label string
	// Ended is zero if it is still open.
	Began, Ended time.Time

	// These were held. CPUMillis is 0 unless a sandbox ran.
	CPUMillis, Memory, Disk, Saved, Volume, GPUs int64
	// These were used up, as it began.
	Creations, CPUNanos, Sent, Runs int64
}

// A Reading is all the CPU time that one guest of a sandbox has used.
type Reading struct {
	Sandbox         string
	Epoch, CPUNanos int64
}

// openSpan does nothing if the subject has an open one. By default it begins now.
func (r *run) openSpan(subject string, s Span) {
	r.exec(`INSERT INTO spans (subject, tenant, lineage, sandbox, began, ended, cpu_millis, memory, disk, saved, volume, creations, gpus)
		VALUES ($1, $2, $3, $4, $5, 0, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING`,
		subject, s.Tenant, s.Lineage, s.Sandbox, cmp.Or(s.Began, Now()).UnixMicro(), s.CPUMillis, s.Memory, s.Disk, s.Saved, s.Volume, s.Creations, s.GPUs)
}

func (r *run) closeSpan(subject string) {
	r.exec("UPDATE spans SET ended = $2 WHERE subject = $1 AND ended = 0", subject, Now().UnixMicro())
}

// meter brings a sandbox's span in line with its record. A state of intent holds what the state before did.
func (r *run) meter(c Change) {
	sb := c.Sandbox
	if c.Lost {
		r.meterLoss(sb)
	}
	held := Span{Tenant: sb.Tenant, Lineage: sb.Lineage, Sandbox: sb.ID, Saved: sb.Saved}
	switch resources := sb.Contract.Resources; {
	case sb.State == Running:
		held.CPUMillis, held.Memory, held.Disk = resources.CPUMillis(), int64(resources.Memory), int64(resources.Disk)
		held.GPUs = int64(resources.GPUs.Int())
		if sb.Since.Equal(sb.StartedAt) {
			held.Creations = 1
		}
	case sb.State == Ending:
		r.closeSpan(sb.ID)
		return
	case sb.State != Paused && sb.State != Stopped:
		return
	case sb.Disk != "":
		held.Disk = int64(resources.Disk)
	}
	r.exec("UPDATE spans SET ended = $2 WHERE subject = $1 AND ended = 0 AND (cpu_millis <> $3 OR saved <> $4)", sb.ID, Now().UnixMicro(), held.CPUMillis, held.Saved)
	r.openSpan(sb.ID, held)
}

// meterLoss counts a guest until it was last seen, since nobody knows when it went. A workspace has had its disk since.
func (r *run) meterLoss(sb Sandbox) {
	if r.err != nil {
		return
	}
	seen, err := one(r.tx, itself[int64], `UPDATE spans SET ended = COALESCE((SELECT MAX(at) FROM readings WHERE sandbox = $1 AND at > spans.began), began)
		WHERE subject = $1 AND ended = 0 AND cpu_millis > 0 RETURNING ended`, sb.ID)
	if !errors.Is(err, ErrNotFound) {
		r.err = err
	}
	if err == nil && sb.Disk != "" {
		r.openSpan(sb.ID, Span{Tenant: sb.Tenant, Lineage: sb.Lineage, Sandbox: sb.ID, Began: time.UnixMicro(seen), Disk: int64(sb.Contract.Resources.Disk)})
	}
}

func (r *run) addAmount(sandbox string, used Span) {
	r.exec(`INSERT INTO amounts (sandbox, hour, tenant, lineage, cpu_nanos, sent, runs) SELECT id, $2, tenant, lineage, $3, $4, $5 FROM sandboxes WHERE id = $1
		ON CONFLICT (sandbox, hour) DO UPDATE SET cpu_nanos = amounts.cpu_nanos + $3, sent = amounts.sent + $4, runs = amounts.runs + $5`,
		sandbox, time.Now().Truncate(time.Hour).UnixMicro(), used.CPUNanos, used.Sent, used.Runs)
}

// addReading needs the sandbox's row to be locked.
func (r *run) addReading(now Reading) {
	if r.err != nil {
		return
	}
	before, err := one(r.tx, itself[int64], "SELECT cpu_nanos FROM readings WHERE sandbox = $1 AND epoch = $2", now.Sandbox, now.Epoch)
	if !errors.Is(err, ErrNotFound) {
		r.err = err
	}
	r.exec(`INSERT INTO readings (sandbox, epoch, cpu_nanos, at) VALUES ($1, $2, $3, $4) ON CONFLICT (sandbox, epoch) DO UPDATE SET cpu_nanos = $3, at = $4`,
		now.Sandbox, now.Epoch, max(now.CPUNanos, before), Now().UnixMicro())
	if now.CPUNanos > before {
		r.addAmount(now.Sandbox, Span{CPUNanos: now.CPUNanos - before})
	}
}

// AddReadings counts what each has that no earlier one did.
func (s *Store) AddReadings(ctx context.Context, list []Reading) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx: tx}
		for _, reading := range list {
			if err := lockSandbox(tx, reading.Sandbox); err == nil {
				r.addReading(reading)
			} else if !errors.Is(err, ErrNotFound) {
				return err
			}
		}
		return r.err
	})
}

// A SpanFilter picks spans. What is empty picks nothing out.
type SpanFilter struct {
	Tenant, Lineage, Sandbox string
	Labels                   map[string]string
	From, To                 time.Time
	// Label is the key whose value each span is to have.
	Label string
}

// Spans calls f for each that may lie in the filter's time.
func (s *Store) Spans(_ context.Context, filter SpanFilter, f func(Span) error) error {
	for _, table := range []struct{ name, columns, began, ended string }{
		{"spans", "began, ended, cpu_millis, memory, disk, saved, volume, creations, 0, 0, 0, gpus", "began", "ended"},
		{"amounts", "hour, hour, 0, 0, 0, 0, 0, 0, cpu_nanos, sent, runs, 0", "hour", "hour"},
	} {
		var q query
		label := "SELECT value FROM sandbox_labels WHERE sandbox_labels.sandbox = " + table.name + ".sandbox AND key = $%d"
		if q.add("SELECT tenant, lineage, sandbox, "); filter.Label == "" {
			q.add("''")
		} else {
			q.add("COALESCE(("+label+"), '')", filter.Label)
		}
		q.add(", " + table.columns + " FROM " + table.name + " WHERE TRUE")
		if filter.Sandbox != "" {
			q.add(" AND sandbox = $%d", filter.Sandbox)
		} else if filter.Tenant != "" {
			q.add(" AND tenant = $%d", filter.Tenant)
			q.below(filter.Lineage)
		}
		if !filter.From.IsZero() {
			q.add(" AND ("+table.ended+" = 0 OR "+table.ended+" >= $%d)", micros{&filter.From})
		}
		if !filter.To.IsZero() {
			q.add(" AND "+table.began+" < $%d", micros{&filter.To})
		}
		for key, value := range filter.Labels {
			q.add(" AND EXISTS ("+label+" AND value = $%d)", key, value)
		}
		err := scan(s.readers, func(s *Span) []any {
			return []any{&s.Tenant, &s.Lineage, &s.Sandbox, &s.Label, micros{&s.Began}, micros{&s.Ended}, &s.CPUMillis, &s.Memory, &s.Disk, &s.Saved, &s.Volume, &s.Creations, &s.CPUNanos, &s.Sent, &s.Runs, &s.GPUs}
		}, f, q.text.String(), q.args...)
		if err != nil {
			return err
		}
	}
	return nil
}
