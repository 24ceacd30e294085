// Package store is the one record of tenants, keys, templates, sandboxes,
// snapshots and volumes, in SQLite or PostgreSQL. It holds no rules: callers
// decide, and the store makes each decision atomic and settles races.
//
// Every write survives the server being killed. What outlasts a power cut on
// the disk, such as a key or a paused sandbox, is synced. On SQLite the rest
// is not, since no running guest survives one.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/forkpen/forkpen/internal/ident"
)

//go:embed migrations/*.sql
var migrations embed.FS

// The ways in which a write can lose a race, or a read find nothing.
var (
	ErrNotFound = errors.New("no such record")
	ErrExists   = errors.New("a unique field is taken")
	ErrStale    = errors.New("the record has changed")
	// ErrSealed says that a sandbox has ended, and takes no more events.
	ErrSealed = errors.New("the sandbox has ended")
	// ErrReference says that a record is still referred to, or refers to one that has gone.
	ErrReference = errors.New("a reference would lead nowhere")
	// ErrTooMany says that there are as many of a thing as there may be.
	ErrTooMany = errors.New("there are too many")
)

// An engine is what differs between the databases.
type engine interface {
	// transact runs f in a transaction. If that is vital, it leads to freeing
	// space, and f may be run again. A caller always knows whether it committed.
	transact(ctx context.Context, vital bool, f func(*statements) error) error
	// sync makes every commit so far survive a power cut.
	sync() error
	// purge leaves no copy of a deleted row where the database can reach, and says what it has done.
	purge(ctx context.Context) (done string, _ error)
	close() error
}

// Store is safe for concurrent use, and on PostgreSQL for use by several processes.
type Store struct {
	engine
	readers *statements
	journal journal
}

// IsURL reports whether a database's location is that of a PostgreSQL server, and not a file.
func IsURL(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens a database, and brings its schema up to date.
func Open(ctx context.Context, location string) (*Store, error) {
	if IsURL(location) {
		return openPostgres(ctx, location)
	}
	return openSQLite(ctx, location)
}

// Schema returns the number of the format that Open brings a database to.
func Schema() int {
	files, _ := migrations.ReadDir("migrations") // they are built in, and numbered from 1
	return len(files)
}

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files)
	if err != nil {
		return err
	}
	have, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if have > known {
		return fmt.Errorf("it is in format %d, and this forkpen reads up to %d; run a newer forkpen", have, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// IgnoreStale is for a change that does as well if another has come first.
func IgnoreStale(err error) error {
	if errors.Is(err, ErrStale) {
		return nil
	}
	return err
}

// Close closes the database.
func (s *Store) Close() error {
	_ = s.FlushEvents() // on a full disk they are lost
	return s.close()
}

// Sync makes every commit so far survive a power cut.
func (s *Store) Sync() error { return s.sync() }

// Installation returns the ID that this database got when it was first asked.
func (s *Store) Installation(ctx context.Context) (string, error) {
	const query = "SELECT id FROM installation"
	id, err := one(s.readers, itself[string], query)
	if !errors.Is(err, ErrNotFound) {
		return id, err
	}
	err = s.writeSynced(ctx, func(tx *statements) (err error) {
		if _, err = tx.exec("INSERT INTO installation (one, id) VALUES (1, $1) ON CONFLICT DO NOTHING", ident.New()); err == nil {
			id, err = one(tx, itself[string], query)
		}
		return err
	})
	return id, err
}

// write runs f in a transaction.
func (s *Store) write(ctx context.Context, f func(*statements) error) error {
	return s.transact(ctx, false, f)
}

// writeVital is write for what leads to freeing space. f may be run again.
func (s *Store) writeVital(ctx context.Context, f func(*statements) error) error {
	return s.transact(ctx, true, f)
}

// writeSynced is write for what must survive a power cut.
func (s *Store) writeSynced(ctx context.Context, f func(*statements) error) error {
	if err := s.write(ctx, f); err != nil {
		return err
	}
	return s.sync()
}

func translate(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return translatePostgres(translateSQLite(err))
}
