package store

import (
	"context"
	"time"
)

// A Cached is a blob that a tenant's builds may use again.
type Cached struct {
	Tenant, Key, Blob string
	Size              int64
	// KeepUntil spares it from eviction.
	UsedAt, KeepUntil time.Time
}

func (c *Cached) columns() []any {
	return []any{&c.Tenant, &c.Key, &c.Blob, &c.Size, micros{&c.UsedAt}, micros{&c.KeepUntil}}
}

const cacheColumns = "tenant, key, blob, size, used_at, keep_until"

// Cached finds an entry.
func (s *Store) Cached(_ context.Context, tenant, key string) (Cached, error) {
	return one(s.readers, (*Cached).columns, "SELECT "+cacheColumns+" FROM cache WHERE tenant = $1 AND key = $2", tenant, key)
}

// PutCached stores an entry, in place of any with its key.
func (s *Store) PutCached(ctx context.Context, c Cached) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("INSERT INTO cache ("+cacheColumns+`) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (tenant, key) DO UPDATE SET blob = $3, size = $4, used_at = $5, keep_until = $6`, c.columns()...)
		return err
	})
}

// DropCached removes an entry, if it is there.
func (s *Store) DropCached(ctx context.Context, tenant, key string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec("DELETE FROM cache WHERE tenant = $1 AND key = $2", tenant, key)
		return err
	})
}

// A Spare is what may be evicted: an entry of the cache, or with Build a ready one that has no tag.
type Spare struct {
	Cached
	Build string
	// Own is the room that it takes beside its blob.
	Own int64
}

// Spares lists them, the one that was used last first. A blob that a tagged build has too is of size 0.
func (s *Store) Spares(context.Context) ([]Spare, error) {
	return all(s.readers, func(c *Spare) []any { return append(c.columns(), &c.Build, &c.Own) }, "SELECT "+cacheColumns+`, '', 0 FROM cache UNION ALL
		SELECT tenant, '', image, CASE WHEN image IN (SELECT image FROM builds JOIN tags ON build = id) THEN 0 ELSE size END, used_at, 0, id,
			CAST((SELECT COALESCE(SUM(size), 0) FROM warm WHERE build = id) + (SELECT 256 * COUNT(*) FROM build_logs WHERE build = id) AS BIGINT)
		FROM builds WHERE state = 'ready' AND id NOT IN (SELECT build FROM tags) ORDER BY 5 DESC`)
}

// DropBuild removes a build that has no tag, and returns its captures.
func (s *Store) DropBuild(ctx context.Context, id string) (captures []string, _ error) {
	err := s.writeVital(ctx, func(tx *statements) (err error) {
		// The lock makes a tag that is being set either seen or refused.
		if _, err = all(tx, itself[string], "SELECT id FROM builds WHERE id = $1"+tx.forDelete(), id); err == nil {
			captures, err = all(tx, itself[string], "SELECT capture FROM warm WHERE build = $1", id)
		}
		if err != nil {
			return err
		}
		return tx.change(ErrReference, "DELETE FROM builds WHERE id = $1 AND id NOT IN (SELECT build FROM tags)", id)
	})
	return captures, err
}

// DropAttempts removes the builds that never became ready and are older than a time, or
// than so many of their tenant's, and the templates that then have none.
func (s *Store) DropAttempts(ctx context.Context, before time.Time, keep int) error {
	return s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec(`DELETE FROM builds WHERE state NOT IN ('ready', 'building') AND created_at < $1 OR id IN (SELECT id FROM
			(SELECT id, ROW_NUMBER() OVER (PARTITION BY tenant ORDER BY ended_at DESC, created_at DESC) AS age FROM builds WHERE state IN ('failed', 'cancelled')) AS failures
			WHERE age > $2)`, before.UnixMicro(), keep)
		if err == nil {
			_, err = tx.exec(`DELETE FROM templates WHERE created_at < $1
				AND NOT EXISTS (SELECT 1 FROM builds WHERE builds.tenant = templates.tenant AND builds.name = templates.name)`, before.UnixMicro())
		}
		return err
	})
}

// BlobsInUse returns those that a build, the cache, a job, a snapshot or a live sandbox refers to.
func (s *Store) BlobsInUse(context.Context) ([]string, error) {
	return all(s.readers, itself[string], `SELECT image FROM builds WHERE image <> '' UNION SELECT blob FROM cache UNION SELECT blob FROM artifacts UNION SELECT blob FROM holds
		UNION SELECT image FROM snapshots UNION SELECT image FROM sandboxes WHERE state <> 'ended' UNION `+selectJobBlobs)
}

// CachedBlobs returns those that the cache has.
func (s *Store) CachedBlobs(context.Context) ([]string, error) {
	return all(s.readers, itself[string], "SELECT DISTINCT blob FROM cache")
}
