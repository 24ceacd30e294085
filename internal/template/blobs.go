package template

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// A tenant's builds that never became ready are kept, with their logs, for so long and up to so many.
const keepAttempts, maxAttempts = 7 * 24 * time.Hour, 200

// Release says that a sandbox no longer needs an image, whose build may be gone.
func (s *Service) Release(ctx context.Context, image string) {
	if _, err := s.Store.BuildWithImage(ctx, image); errors.Is(err, store.ErrNotFound) && !blob.IsLent(image) {
		if !s.Blobs.Shared() {
			s.sweep(ctx)
		} else if used, err := s.Store.BlobInUse(ctx, image); !used && err == nil {
			_ = s.removeShared(ctx, image) // or else a sweep does
		}
	}
}

// Uses returns the room that each stored image takes, and the cache.
func (s *Service) Uses(ctx context.Context) (map[store.Holder]int64, error) {
	sizes, listErr := s.Blobs.List(ctx)
	cached, err := s.Store.CachedBlobs(ctx)
	artifacts, artifactsErr := s.Store.ArtifactBlobs(ctx)
	ofJobs, jobsErr := s.Store.JobBlobs(ctx)
	slices.Sort(artifacts)
	slices.Sort(ofJobs)
	uses := map[store.Holder]int64{}
	for id, size := range sizes {
		b, _ := s.Store.BuildWithImage(ctx, id)
		holder := store.Holder{Kind: "template", Tenant: b.Tenant, ID: id, Name: b.Name}
		if slices.Contains(cached, id) {
			holder = store.Holder{Kind: "cache"}
		} else if _, is := slices.BinarySearch(artifacts, id); is {
			holder = store.Holder{Kind: "artifacts"}
		} else if _, is := slices.BinarySearch(ofJobs, id); is {
			holder = store.Holder{Kind: "jobs"}
		}
		uses[holder] += size
	}
	return uses, errors.Join(listErr, artifactsErr, jobsErr, err)
}

// Pin says whether Sweep is to leave every blob.
func (s *Service) Pin(on bool) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.pinned = on
}

// sweep is Sweep for a caller that has done what it was asked. The collector tries again.
func (s *Service) sweep(ctx context.Context) {
	if err := s.Sweep(ctx); err != nil {
		s.Log.Warn("remove unused images", "err", err)
	}
}

// Sweep removes the blobs that no record or lease refers to.
func (s *Service) Sweep(ctx context.Context) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	if s.pinned {
		return nil
	}
	list, err := s.Store.BlobsInUse(ctx)
	var stored map[string]int64
	if slices.Sort(list); err == nil {
		stored, err = s.Blobs.List(ctx)
	}
	for id := range stored {
		if _, used := slices.BinarySearch(list, id); used || s.held[id] > 0 {
			continue
		} else if s.Blobs.Shared() {
			err = errors.Join(err, s.removeShared(ctx, id))
		} else {
			err = errors.Join(err, s.Store.Sync(), s.Blobs.Remove(ctx, id))
		}
	}
	return err
}

// removeShared looks again, since another replica may have come to need the blob.
func (s *Service) removeShared(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return s.Store.RemoveBlob(ctx, id, func() error { return s.Blobs.Remove(ctx, id) })
}

// Evict brings the cache and the untagged builds within the budget: of those that
// fit, it keeps what was used last. It returns the captures that those had, and leaves blobs to Sweep.
func (s *Service) Evict(ctx context.Context) (captures []string, _ error) {
	captures, err := s.evict(ctx, s.Budget, func(c store.Spare) bool { return c.KeepUntil.Before(time.Now()) })
	return captures, errors.Join(err, s.Store.DropAttempts(ctx, time.Now().Add(-keepAttempts), maxAttempts))
}

// Prune evicts all that it can of p's, and for the operator of the built-in templates' too.
func (s *Service) Prune(ctx context.Context, p tenant.Principal) (captures []string, _ error) {
	if err := tenant.Authorize(p, tenant.Share, p.Tenant); err != nil {
		return nil, err
	}
	return s.evict(ctx, -1, func(c store.Spare) bool { return tenant.Authorize(p, tenant.Share, c.Tenant) == nil })
}

// Shrink is Evict with no budget, for one tenant.
func (s *Service) Shrink(ctx context.Context, tenantID string) (captures []string, _ error) {
	return s.evict(ctx, -1, func(c store.Spare) bool { return c.Tenant == tenantID && c.KeepUntil.Before(time.Now()) })
}

func (s *Service) evict(ctx context.Context, budget int64, may func(store.Spare) bool) (captures []string, _ error) {
	spares, err := s.Store.Spares(ctx)
	kept := map[string]bool{}
	for _, c := range spares {
		size := c.Own
		if !kept[c.Blob] {
			size += c.Size
		}
		switch {
		case !may(c): // and nothing else goes in its place
		case size <= budget:
			budget, kept[c.Blob] = budget-size, true
		case c.Build == "":
			err = errors.Join(err, s.Store.DropCached(ctx, c.Tenant, c.Key))
		default:
			// One that has just been given a tag stays.
			if had, failure := s.Store.DropBuild(ctx, c.Build); !errors.Is(failure, store.ErrReference) {
				captures, err = append(captures, had...), errors.Join(err, failure)
			}
		}
	}
	return captures, err
}

// BaseFile returns a file of the base template's, or "" if there is none.
func (s *Service) BaseFile(name string) string {
	b, err := s.Store.ReadyBuild(context.Background(), tenant.BuiltIn, Base, contract.DefaultTag)
	if err != nil {
		return ""
	}
	f, err := s.Blobs.Open(context.Background(), b.Image)
	if err != nil {
		return ""
	}
	defer f.Close()
	root, err := erofs.Open(f)
	if err != nil {
		return ""
	}
	data, _ := fs.ReadFile(root, name)
	return string(data)
}
