package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/tcp"
)

// migrationLock is any number that no other program in the database locks.
const migrationLock = 0x666f726b70656e

const maxConnections = 16

type postgresEngine struct{ db *sql.DB }

// errURL does not quote it, since it could have the password.
var errURL = errors.New("the database's URL cannot be read; write it like postgres://USER@HOST:5432/NAME")

// watch has both ends give a connection up once the other's machine is silent, or else locks and requests would wait
// for many minutes. After one that could not be made, the next fail at once for a while, so that no queue builds up.
func watch(config *pgx.ConnConfig) {
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	for name, value := range map[string]string{"tcp_keepalives_idle": "10", "tcp_keepalives_interval": "3", "tcp_keepalives_count": "3", "tcp_user_timeout": "20000"} {
		config.RuntimeParams[name] = cmp.Or(config.RuntimeParams[name], value)
	}
	var timedOut sync.Map // by address, when
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if at, ok := timedOut.Load(address); ok && time.Since(at.(time.Time)) < 2*time.Second {
			return nil, os.ErrDeadlineExceeded
		}
		conn, err := tcp.Dialer(10*time.Second).DialContext(ctx, network, address)
		if os.IsTimeout(err) {
			timedOut.Store(address, time.Now())
		}
		return conn, err
	}
}

// NewPool returns connections to a PostgreSQL database, for tables that are not the store's.
func NewPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errURL
	}
	watch(config.ConnConfig)
	return pgxpool.NewWithConfig(ctx, config)
}

func openPostgres(ctx context.Context, url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errURL
	}
	watch(config)
	config.RuntimeParams["statement_timeout"] = cmp.Or(config.RuntimeParams["statement_timeout"], "60s")
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxLifetime(time.Minute) // after a failover, one to what is now a standby must not stay
	e := postgresEngine{db}
	// Servers that start together take turns.
	err = e.transact(ctx, false, func(tx *statements) error {
		if _, err := tx.exec("SELECT pg_advisory_xact_lock($1)", int64(migrationLock)); err != nil {
			return err
		}
		return migrate(ctx, goose.DialectPostgres, db)
	})
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open database %s on %s: %w", config.Database, config.Host, err)
	}
	return &Store{engine: e, readers: &statements{db: db, direct: postgresReader{db}}}, nil
}

func (e postgresEngine) close() error { return e.db.Close() }

func (postgresEngine) purge(context.Context) (string, error) { return "", nil }

// sync has nothing to do: every commit is synced.
func (postgresEngine) sync() error { return nil }

func (e postgresEngine) transact(ctx context.Context, _ bool, f func(*statements) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		tx, err := e.db.Begin()
		if brokenConnection(err) && tries < maxConnections {
			continue
		} else if err != nil {
			return translate(err)
		}
		if err = f(&statements{direct: tx}); err == nil {
			return translate(tx.Commit())
		}
		if _ = tx.Rollback(); err != errDeadlock || tries >= maxConnections {
			return err
		}
	}
}

// A postgresReader asks again on another connection, since all of the pool's may be from before a restart.
type postgresReader struct{ *sql.DB }

func (r postgresReader) Query(query string, args ...any) (*sql.Rows, error) {
	for tries := 0; ; tries++ {
		if rows, err := r.DB.Query(query, args...); !brokenConnection(err) || tries == maxConnections {
			return rows, err
		}
	}
}

// brokenConnection reports whether err is from one that was open, and is no more.
func brokenConnection(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	_, cut := errors.AsType[net.Error](err)
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	return !refused && (cut || ok && strings.HasPrefix(e.Code, "57P") || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn))
}

var errDeadlock = fault.Unavailable.Retryf(time.Second, "the database met a deadlock; try again")

func translatePostgres(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case refused || brokenConnection(err):
		return fault.Unavailable.Retryf(2*time.Second, "the database does not answer: %w", err)
	case !ok:
		return err
	case e.Code == "23505":
		return ErrExists
	case e.Code == "23503":
		return ErrReference
	case e.Code == "40P01":
		return errDeadlock
	case e.Code == "57014" || e.Code == "25006" || e.Code == "53300": // too slow, read-only, or out of connections
		return fault.Unavailable.Retryf(2*time.Second, "the database cannot do that just now: %w", err)
	case e.Code == "22021": // text that it cannot hold, and so does not have
		return ErrNotFound
	case e.Code == "53100":
		return fault.DiskFull.Errorf("the database's disk is full; free space there")
	}
	return fmt.Errorf("database: %w", err)
}
