package store

import (
	"context"
	"errors"
)

// owned lists every table that has rows of a tenant's, with how they are picked, in an order in which they can be deleted.
var owned = func() (tables [][2]string) {
	for _, name := range []string{"deliveries", "events", "approvals", "findings", "receipts", "artifacts", "readings", "traces", "amounts", "decisions", "traffic", "tasks", "mounts", "setups", "sandbox_labels"} {
		tables = append(tables, [2]string{name, "sandbox IN (SELECT id FROM sandboxes WHERE tenant = $1)"})
	}
	for _, name := range []string{"build_logs", "warm"} {
		tables = append(tables, [2]string{name, "build IN (SELECT id FROM builds WHERE tenant = $1)"})
	}
	for _, name := range []string{"trial_files", "trials", "job_environments", "job_tasks"} {
		tables = append(tables, [2]string{name, "job IN (SELECT id FROM jobs WHERE tenant = $1)"})
	}
	for _, name := range []string{"jobs", "sandboxes", "spans", "copies", "snapshots", "volumes", "tags", "builds", "templates", "cache", "secrets", "refusals", "contracts", "webhooks", "sign_ins", "api_keys", "halts"} {
		tables = append(tables, [2]string{name, "tenant = $1"})
	}
	return append(tables, [2]string{"tenants", "id = $1"})
}()

// Stored is what a tenant's records name outside the database.
type Stored struct {
	Captures, Disks, Blobs []string
	// Nodes are the machines that have any of it.
	Nodes []string
}

func stored(s *statements, tenant string) (found Stored, err error) {
	for list, query := range map[*[]string]string{
		&found.Captures: `SELECT capture FROM snapshots WHERE tenant = $1 UNION SELECT capture FROM warm JOIN builds ON id = build WHERE tenant = $1
			UNION SELECT capture FROM sandboxes WHERE tenant = $1 AND capture <> '' UNION SELECT capture FROM copies WHERE tenant = $1`,
		&found.Disks: "SELECT disk FROM volumes WHERE tenant = $1 AND disk <> '' UNION SELECT disk FROM sandboxes WHERE tenant = $1 AND disk <> ''",
		&found.Blobs: `SELECT image FROM builds WHERE tenant = $1 AND image <> '' UNION SELECT blob FROM cache WHERE tenant = $1
			UNION SELECT blob FROM artifacts WHERE tenant = $1 UNION SELECT image FROM sandboxes WHERE tenant = $1 UNION SELECT image FROM snapshots WHERE tenant = $1
			UNION SELECT blob FROM jobs WHERE tenant = $1 UNION SELECT f.blob FROM trial_files AS f JOIN jobs ON id = job WHERE tenant = $1 AND f.blob <> ''`,
		&found.Nodes: `SELECT node FROM snapshots WHERE tenant = $1 UNION SELECT node FROM volumes WHERE tenant = $1
			UNION SELECT node FROM sandboxes WHERE tenant = $1 AND state <> 'ended' UNION SELECT node FROM builds WHERE tenant = $1 AND node <> ''
			UNION SELECT node FROM jobs WHERE tenant = $1`,
	} {
		if *list, err = all(s, itself[string], query, tenant); err != nil {
			return found, err
		}
	}
	return found, nil
}

// Stored returns a tenant's.
func (s *Store) Stored(_ context.Context, tenant string) (Stored, error) {
	return stored(s.readers, tenant)
}

// EraseTenant deletes every row of a tenant's but its own and its halts, and returns their numbers by table,
// and what they named. It is ErrReference while one of its sandboxes has not ended.
func (s *Store) EraseTenant(ctx context.Context, tenant string) (rows map[string]int64, named Stored, err error) {
	err = s.writeVital(ctx, func(tx *statements) error {
		r := run{tx: tx}
		if _, r.err = one(tx, itself[int], "SELECT 1 FROM tenants WHERE id = $1"+tx.forDelete(), tenant); r.err == nil {
			r.err = atMost(tx, 0, "SELECT COUNT(*) FROM sandboxes WHERE tenant = $1 AND state <> 'ended'", tenant)
		}
		if errors.Is(r.err, ErrTooMany) {
			return ErrReference
		} else if r.err == nil {
			named, r.err = stored(tx, tenant)
		}
		rows = map[string]int64{}
		for _, table := range owned[:len(owned)-2] {
			if n := r.exec("DELETE FROM "+table[0]+" WHERE "+table[1], tenant); n > 0 {
				rows[table[0]] = n
			}
		}
		return r.err
	})
	return rows, named, err
}

// DropTenant deletes the rest. It is ErrReference if the tenant has got something since.
func (s *Store) DropTenant(ctx context.Context, tenant string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		r := run{tx: tx}
		for _, table := range owned[len(owned)-2:] {
			r.exec("DELETE FROM "+table[0]+" WHERE "+table[1], tenant)
		}
		return r.err
	})
}

// Purge leaves no copy of a deleted row where the database can reach. It says what it has done, which may be nothing.
func (s *Store) Purge(ctx context.Context) (string, error) {
	done, err := s.purge(ctx)
	if err != nil {
		return "", err
	}
	return done, s.sync()
}

// Remains returns the tables that have a row of a tenant's.
func (s *Store) Remains(_ context.Context, tenant string) (tables []string, _ error) {
	for _, table := range owned {
		if _, err := one(s.readers, itself[int], "SELECT 1 FROM "+table[0]+" WHERE "+table[1]+" LIMIT 1", tenant); err == nil {
			tables = append(tables, table[0])
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return tables, nil
}
