package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// CopyTo copies every record, as of one instant, into a database that has none.
// Both have the same schema, and one of them is SQLite, which lists the tables.
func (s *Store) CopyTo(ctx context.Context, to *Store) error {
	lister := s.readers
	if lister.direct != nil {
		lister = to.readers
	}
	// In the order of their making, in which references point back.
	tables, err := all(lister, itself[string], "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid")
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(name string) bool { return !isOurs(name) })
	options := &sql.TxOptions{ReadOnly: true}
	if s.readers.direct != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	from, err := s.readers.db.BeginTx(ctx, options)
	if err != nil {
		return translate(err)
	}
	defer from.Rollback() //nolint:errcheck // it has changed nothing
	if s.readers.direct != nil {
		if _, err := from.ExecContext(ctx, "SET LOCAL statement_timeout = 0"); err != nil {
			return translate(err)
		}
	}
	return to.writeSynced(ctx, func(tx *statements) error {
		for _, table := range tables {
			if _, err := one(tx, itself[int], "SELECT 1 FROM "+table+" LIMIT 1"); err == nil {
				return ErrExists
			} else if !errors.Is(err, ErrNotFound) {
				return err
			} else if err := copyTable(ctx, from, tx, table); err != nil {
				return fmt.Errorf("copy the table %s: %w", table, err)
			}
		}
		return nil
	})
}

// isOurs reports whether a migration of ours made a table. Those of DBOS are not copied: a job starts its unfinished trials again.
func isOurs(table string) bool {
	files, _ := fs.Glob(migrations, "migrations/*")
	return slices.ContainsFunc(files, func(name string) bool {
		text, _ := migrations.ReadFile(name) // it is built in
		return strings.Contains(string(text), "CREATE TABLE "+table+" (")
	})
}

func copyTable(ctx context.Context, from *sql.Tx, to *statements, table string) error {
	rows, err := from.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return translate(err)
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	names, values := make([]string, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		names[i] = c.Name()
		switch kind := strings.ToUpper(c.DatabaseTypeName()); {
		case strings.HasPrefix(kind, "BOOL"):
			values[i] = new(bool)
		case strings.Contains(kind, "INT"):
			values[i] = new(int64)
		case kind == "TEXT":
			values[i] = new(string)
		default:
			return fmt.Errorf("its column %s is of the type %s", c.Name(), kind)
		}
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(names, ", "), placeholders(1, len(names)))
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		} else if _, err := to.exec(insert, values...); err != nil {
			return err
		}
	}
	return translate(rows.Err())
}

// A DiskRef is a disk that a record keeps.
type DiskRef struct {
	ID string
	// Sandbox has it as its durable disk. If that is empty, it is the volume Name.
	Sandbox, Name string
	// Subject is the ID of that sandbox or volume.
	Tenant, Subject string
}

// Disks returns those of a node that have been made.
func (s *Store) Disks(_ context.Context, node string) ([]DiskRef, error) {
	return all(s.readers, func(d *DiskRef) []any { return []any{&d.ID, &d.Sandbox, &d.Name, &d.Tenant, &d.Subject} },
		"SELECT disk, '', name, tenant, id FROM volumes WHERE node = $1 AND quota <> '' UNION ALL "+
			"SELECT disk, id, name, tenant, id FROM sandboxes WHERE node = $1 AND disk <> '' AND state NOT IN ('starting', 'ending', 'ended')", node)
}

// SetQuota records the kind of quota that a disk has, once it has been made again.
func (s *Store) SetQuota(ctx context.Context, disk, quota string) error {
	return s.write(ctx, func(tx *statements) error {
		_, volumeErr := tx.exec("UPDATE volumes SET quota = $1 WHERE disk = $2", quota, disk)
		_, err := tx.exec("UPDATE sandboxes SET quota = $1 WHERE disk = $2 AND disk <> ''", quota, disk)
		return errors.Join(volumeErr, err)
	})
}
