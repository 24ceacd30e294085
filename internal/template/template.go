// Package template keeps what sandboxes start from: templates, their builds and
// tags, and the blobs behind them. Package build makes them.
//
// A tag moves only to a build whose image is whole and synced, so a build that
// fails leaves the earlier one in place.
package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// The built-in templates. Base is what sandboxes start from by default.
const (
	Base        = "base"
	Interpreter = "code-interpreter-v1"
	Dev         = "dev"
	Docker      = "docker"
	Browser     = "browser"
	Desktop     = "desktop"
)

// BuiltIns are every tenant's to use, and are built on first use.
var BuiltIns = []string{Base, Interpreter, Dev, Docker, Browser, Desktop}

// Service is safe for concurrent use.
type Service struct {
	Store *store.Store
	Blobs *blob.Store
	// Replica names this server in a cluster.
	Replica string
	Log     *slog.Logger
	// Budget bounds the cache and the builds that have no tag, together.
	Budget int64
	// OnDemand starts building a built-in template, and returns what a create is to be told.
	OnDemand func(name string) error

	// sweeping guards held and pinned, and is held for all of a sweep.
	sweeping sync.Mutex
	held     map[string]int
	pinned   bool
}

// Owned reads a reference to a template that p may do action to. Its Tenant is set.
func Owned(p tenant.Principal, action tenant.Action, text string) (contract.TemplateRef, error) {
	ref, err := read(p, text)
	if err != nil {
		return ref, err
	}
	if err = tenant.Authorize(p, action, ref.Tenant); errors.Is(err, tenant.ErrHidden) {
		err = notFound(text)
	}
	return ref, err
}

func read(p tenant.Principal, text string) (contract.TemplateRef, error) {
	ref, err := contract.ParseTemplate(text)
	if ref.Tenant = cmp.Or(ref.Tenant, p.Tenant); ref.Tenant == p.Tenant && slices.Contains(BuiltIns, ref.Name) {
		ref.Tenant = tenant.BuiltIn
	}
	return ref, cmp.Or(tenant.Authorize(p, tenant.Read, p.Tenant), err)
}

func notFound(text string) error {
	return fault.NotFound.Errorf("there is no template %q; `forkpen template ls` lists them, `forkpen template build` makes one, and --image takes an OCI image", text)
}

func orNotFound(err error, text string) error {
	if errors.Is(err, store.ErrNotFound) {
		return notFound(text)
	}
	return err
}

// Get finds the ready build that a reference names. For a built-in template
// that is not built yet, it has only its Tenant and its Name.
func (s *Service) Get(ctx context.Context, p tenant.Principal, text string) (store.Build, error) {
	ref, err := read(p, text)
	if err != nil {
		return store.Build{}, err
	}
	if tenant.Authorize(p, tenant.Read, ref.Tenant) != nil {
		if t, err := s.Store.Template(ctx, ref.Tenant, ref.Name); !t.Public {
			return store.Build{}, orNotFound(cmp.Or(err, store.ErrNotFound), text)
		}
	}
	tag := cmp.Or(ref.Tag, contract.DefaultTag)
	b, err := s.Store.ReadyBuild(ctx, ref.Tenant, ref.Name, tag)
	switch {
	case !errors.Is(err, store.ErrNotFound):
		return b, err
	case ref.Tenant == tenant.BuiltIn && tag == contract.DefaultTag && slices.Contains(BuiltIns, ref.Name):
		return store.Build{Tenant: ref.Tenant, Name: ref.Name}, nil
	}
	if _, err := s.Store.Template(ctx, ref.Tenant, ref.Name); err != nil {
		return b, orNotFound(err, text)
	}
	return b, fault.NotFound.Errorf("template %q has no ready build with the tag or ID %q; `forkpen template history %[1]s` lists its builds", ref.Name, tag)
}

// Resolve is Get for a build that is to be started from. A built-in template
// that is not built yet starts building, and is fault.Building.
func (s *Service) Resolve(ctx context.Context, p tenant.Principal, text string) (store.Build, error) {
	b, err := s.Get(ctx, p, text)
	if err == nil && b.ID == "" {
		err = s.OnDemand(b.Name)
	} else if err == nil && time.Since(b.UsedAt) > time.Minute {
		_ = s.Store.TouchBuild(ctx, b.ID) // it only orders evictions
	}
	return b, err
}

// A History is a template with its tags, and its builds, newest first.
type History struct {
	store.Template
	Tags   []store.Tag
	Builds []store.Build
}

// TagsOf returns the tags that a build has now.
func (h History) TagsOf(build string) (tags []string) {
	for _, tag := range h.Tags {
		if tag.Build == build {
			tags = append(tags, tag.Tag)
		}
	}
	return tags
}

// History describes one of p's templates, or a built-in one.
func (s *Service) History(ctx context.Context, p tenant.Principal, text string) (History, error) {
	ref, err := Owned(p, tenant.Read, text)
	if err != nil {
		return History{}, err
	}
	t, err := s.Store.Template(ctx, ref.Tenant, ref.Name)
	if errors.Is(err, store.ErrNotFound) && slices.Contains(BuiltIns, ref.Name) {
		return History{Template: store.Template{Tenant: ref.Tenant, Name: ref.Name}}, nil
	} else if err != nil {
		return History{}, orNotFound(err, text)
	}
	h := History{Template: t}
	if h.Tags, err = s.Store.Tags(ctx, t.Tenant, t.Name); err == nil {
		h.Builds, err = s.Store.Builds(ctx, t.Tenant, t.Name)
	}
	return h, err
}

// Spawns counts the sandboxes that a template's owner has made from it, and says when the last was.
func (s *Service) Spawns(ctx context.Context, p tenant.Principal, h History) (int64, time.Time, error) {
	if err := tenant.Authorize(p, tenant.Read, h.Tenant); err != nil || h.Tenant == tenant.BuiltIn {
		return 0, time.Time{}, err
	}
	return s.Store.Spawns(ctx, h.Tenant, h.Name)
}

// List returns the built-in templates and then p's own.
func (s *Service) List(ctx context.Context, p tenant.Principal) (list []History, _ error) {
	own, err := s.Store.Templates(ctx, p.Tenant)
	names := slices.Clone(BuiltIns)
	for _, t := range own {
		names = append(names, t.Name)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		var h History
		if h, err = s.History(ctx, p, names[i]); err == nil {
			list = append(list, h)
		} else if fault.NotFound.Has(err) {
			err = nil // deleted meanwhile
		}
	}
	return list, err
}

// MaxTags bounds those of one request.
const MaxTags = 100

// CheckTags returns tags, each once.
func CheckTags(tags []string) ([]string, error) {
	if len(tags) > MaxTags {
		return nil, fault.TooLarge.Errorf("a request may have %d tags", MaxTags)
	}
	for _, tag := range tags {
		if err := contract.CheckTag(tag); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tags))), nil
}

// Tag moves tags to the build that a reference names.
func (s *Service) Tag(ctx context.Context, p tenant.Principal, text string, tags []string) (store.Build, error) {
	_, ownErr := Owned(p, tenant.Share, text)
	tags, tagsErr := CheckTags(tags)
	b, err := s.Get(ctx, p, text)
	if err = cmp.Or(ownErr, tagsErr, err); err != nil {
		return b, err
	} else if len(tags) == 0 {
		return b, fault.Invalid.Errorf("name a tag to give it")
	}
	if err = s.Store.SetTags(ctx, b, tags); errors.Is(err, store.ErrReference) {
		err = notFound(text)
	}
	return b, err
}

// Untag takes tags away. Their builds stay, until they are evicted.
func (s *Service) Untag(ctx context.Context, p tenant.Principal, text string, tags []string) error {
	ref, ownErr := Owned(p, tenant.Share, text)
	tags, err := CheckTags(tags)
	if err = cmp.Or(ownErr, err); err != nil {
		return err
	} else if slices.Contains(tags, contract.DefaultTag) || len(tags) == 0 {
		return fault.Invalid.Errorf("name tags other than %q, which can only be moved, or deleted with its template", contract.DefaultTag)
	}
	if err = s.Store.DeleteTags(ctx, ref.Tenant, ref.Name, tags); errors.Is(err, store.ErrNotFound) {
		err = fault.NotFound.Errorf("template %q does not have all of the tags %s; `forkpen template ls` lists them", ref.Name, fmt.Sprint(tags))
	}
	return err
}

// SetPublic says whether other tenants may start from a template, as TENANT/NAME.
func (s *Service) SetPublic(ctx context.Context, p tenant.Principal, text string, public bool) (contract.TemplateRef, error) {
	ref, err := Owned(p, tenant.Share, text)
	if err == nil {
		err = s.Store.SetPublic(ctx, ref.Tenant, ref.Name, public)
	}
	return ref, orNotFound(err, text)
}

// Delete removes a template with all its builds, and returns the captures that
// they had. An image stays while sandboxes run from it.
func (s *Service) Delete(ctx context.Context, p tenant.Principal, text string) (captures []string, _ error) {
	ref, err := Owned(p, tenant.Share, text)
	if err != nil {
		return nil, err
	} else if ref.Tag != "" && ref.Tag != contract.DefaultTag {
		return nil, fault.Invalid.Errorf("a template is deleted with all its builds, by its name alone; `forkpen template untag` takes a tag away")
	}
	captures, err = s.Store.DeleteTemplate(ctx, ref.Tenant, ref.Name)
	s.sweep(ctx)
	return captures, orNotFound(err, text)
}
