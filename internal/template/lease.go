package template

import (
	"context"
	"errors"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
)

// A Lease keeps the blobs that it finds or makes from being swept, until Close.
// It is also the way to one tenant's cache. It is not safe for concurrent use.
type Lease struct {
	// Spare is how long the entries that it touches are safe from eviction.
	Spare time.Duration

	service    *Service
	id, tenant string
	held       []string
}

// Lease starts one. The caller has authorised the use of the tenant's cache.
func (s *Service) Lease(tenant string) *Lease {
	return &Lease{service: s, id: ident.New(), tenant: tenant}
}

// Close lets go.
func (l *Lease) Close() {
	s, held := l.service, l.held
	if l.held = nil; len(held) == 0 {
		return
	} else if s.Blobs.Shared() {
		_ = s.Store.LetGo(context.Background(), s.Replica, l.id) // or else it expires
		return
	}
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	for _, id := range held {
		if s.held[id]--; s.held[id] == 0 {
			delete(s.held, id)
		}
	}
}

// hold comes before the blob is looked for or stored. Other replicas sweep too, so in a cluster it is a record.
func (l *Lease) hold(ctx context.Context, id string) error {
	s := l.service
	if l.held = append(l.held, id); s.Blobs.Shared() {
		return s.Store.HoldBlob(ctx, s.Replica, l.id, id)
	}
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	if s.held == nil {
		s.held = map[string]int{}
	}
	s.held[id]++
	return nil
}

// Hold reports whether a blob is still there.
func (l *Lease) Hold(ctx context.Context, id string) (bool, error) {
	if err := l.hold(ctx, id); err != nil {
		return false, err
	}
	return l.service.Blobs.Has(ctx, id)
}

// Commit makes a draft a blob.
func (l *Lease) Commit(ctx context.Context, draft *blob.Draft) (id string, size int64, err error) {
	if id, size, err = draft.Sum(); err == nil {
		err = l.hold(ctx, id)
	}
	if err == nil {
		err = draft.Commit(ctx, id)
	}
	return id, size, err
}

// Lend gives a draft an ID, as blob.Draft does.
func (l *Lease) Lend(ctx context.Context, draft *blob.Draft) (string, error) {
	return draft.Lend(ctx, func(id string) error { return l.hold(ctx, id) })
}

// Find returns an entry of the cache, or one with no Blob.
func (l *Lease) Find(ctx context.Context, key string) (store.Cached, error) {
	c, err := l.service.Store.Cached(ctx, l.tenant, key)
	if errors.Is(err, store.ErrNotFound) {
		return store.Cached{}, nil
	} else if err != nil {
		return c, err
	} else if there, err := l.Hold(ctx, c.Blob); !there {
		return store.Cached{}, err
	}
	return c, l.Put(ctx, key, c)
}

// Put gives an entry's blob a key.
func (l *Lease) Put(ctx context.Context, key string, c store.Cached) error {
	c.Tenant, c.Key, c.UsedAt = l.tenant, key, store.Now()
	if until := c.UsedAt.Add(l.Spare); until.After(c.KeepUntil) {
		c.KeepUntil = until
	}
	return l.service.Store.PutCached(ctx, c)
}

// Drop forgets an entry that is not what its key says.
func (l *Lease) Drop(ctx context.Context, key string) error {
	return l.service.Store.DropCached(ctx, l.tenant, key)
}
