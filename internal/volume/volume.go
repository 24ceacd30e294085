// Package volume keeps the disks that outlive sandboxes, and that several can mount.
package volume

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/diskcopy"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/wire"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const defaultSize = 10 * contract.GiB

// Service is safe for concurrent use.
type Service struct {
	Store     *store.Store
	Fleet     *fleet.Fleet
	Copies    *diskcopy.Maker
	Tokens    *tenant.Tokens
	Tenants   *tenant.Service
	Collector *collect.Collector
	Log       *slog.Logger

	moving flight.Group
}

// Create makes an empty volume. With no size, it has the default.
func (s *Service) Create(ctx context.Context, p tenant.Principal, name string, size contract.Size) (v store.Volume, err error) {
	if err := cmp.Or(tenant.Authorize(p, tenant.Share, p.Tenant), contract.CheckPlainName(name)); err != nil {
		return v, err
	}
	if size = cmp.Or(size, defaultSize); size < 16*contract.MiB || size > 8*contract.TiB {
		return v, fault.Invalid.Errorf("a volume has from 16MiB to 8TiB, not %s", size)
	}
	v = store.Volume{ID: ident.New(), Tenant: p.Tenant, Name: name, Size: int64(size), CreatedAt: store.Now()}
	layers, err := s.Tenants.Layers(ctx, p.Tenant, "")
	if err = cmp.Or(err, s.Fleet.Accepts()); err != nil {
		return v, err
	}
	err = s.Fleet.Place(ctx, func() (fleet.Want, error) { return fleet.Want{}, nil }, func(at fleet.Spot) error {
		v.Node, v.Disk = at.Node, v.ID
		return s.Store.AddVolume(ctx, v, layers.Admission(tenant.Need{Storage: true}), s.Fleet.Clustered())
	})
	if errors.Is(err, store.ErrExists) {
		return v, fault.Exists.Errorf("there is a volume %q already; choose another name, or delete it", name)
	} else if err != nil {
		return v, err
	}
	if v.Quota, err = s.Fleet.Node(v.Node).MakeVolume(ctx, &nodev1.MakeVolumeRequest{Disk: v.Disk, Size: v.Size}); err == nil {
		err = s.Store.FinishVolume(ctx, v)
	}
	if err != nil {
		_ = s.remove(context.WithoutCancel(ctx), v) // or else the next server does
	}
	return v, err
}

func notFound(idOrName string) error {
	return fault.NotFound.Errorf("there is no volume %.128q; `forkpen volume ls` lists them", idOrName)
}

func (s *Service) find(ctx context.Context, p tenant.Principal, action tenant.Action, idOrName string) (store.Volume, error) {
	v, err := s.Store.VolumeByName(ctx, p.Tenant, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		v, err = s.Store.Volume(ctx, idOrName)
	}
	if err == nil {
		err = tenant.Authorize(p, action, v.Tenant)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, tenant.ErrHidden) {
		return store.Volume{}, notFound(idOrName)
	}
	if err == nil && action != tenant.Read && !s.Fleet.Reaches(v.Node) {
		err = fault.Unsupported.Errorf("volume %q is on another machine; ask that one's server", v.Name)
	}
	return v, err
}

// Get finds a volume by its name or ID.
func (s *Service) Get(ctx context.Context, p tenant.Principal, idOrName string) (store.Volume, error) {
	return s.find(ctx, p, tenant.Read, idOrName)
}

// ForMount finds a volume that p may mount here.
func (s *Service) ForMount(ctx context.Context, p tenant.Principal, name string) (store.Volume, error) {
	return s.find(ctx, p, tenant.Run, name)
}

// List returns p's volumes.
func (s *Service) List(ctx context.Context, p tenant.Principal) ([]store.Volume, error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return nil, err
	}
	return s.Store.Volumes(ctx, p.Tenant)
}

// Delete removes a volume that no sandbox mounts, asleep or not.
func (s *Service) Delete(ctx context.Context, p tenant.Principal, idOrName string) error {
	v, err := s.find(ctx, p, tenant.Share, idOrName)
	if err != nil {
		return err
	}
	switch err = s.remove(ctx, v); {
	case errors.Is(err, store.ErrReference):
		users, _ := s.Store.VolumeUsers(ctx, v.ID)
		return fault.Conflict.Errorf("volume %q is mounted by sandbox %s; delete that first", v.Name, strings.Join(users, ", "))
	case errors.Is(err, store.ErrNotFound):
		return notFound(idOrName)
	}
	return err
}

func (s *Service) remove(ctx context.Context, v store.Volume) error {
	v, copies, err := s.Store.DeleteVolume(ctx, v.ID)
	if err != nil {
		return err
	}
	if err := s.Collector.Release(context.WithoutCancel(ctx), v.Node, append(collect.Captures(copies), collect.Disk(v.Disk))...); err != nil {
		return fault.Unavailable.Errorf("volume %q is deleted, but its files are not gone yet, and the server will keep trying: %w", v.Name, err)
	}
	return nil
}

// Files returns a client for a volume's files. Its root is the volume's top, whatever links lie in it.
func (s *Service) Files(ctx context.Context, p tenant.Principal, idOrName string) (guestclient.Client, error) {
	v, err := s.find(ctx, p, tenant.Share, idOrName)
	return s.files(v), err
}

func (s *Service) files(v store.Volume) guestclient.Client {
	return guestclient.Client{Open: func(ctx context.Context) (wire.Stream, error) {
		v, err := s.settle(ctx, v)
		if err != nil {
			return nil, err
		}
		return s.Fleet.Node(v.Node).OpenVolume(ctx, v.Disk)
	}}
}

// Token returns what lets a caller with no key at a volume's files, if p may give that out.
func (s *Service) Token(p tenant.Principal, v store.Volume) (string, error) {
	if err := tenant.Authorize(p, tenant.Share, v.Tenant); err != nil {
		return "", err
	}
	return s.Tokens.For(tenant.Content, v.ID), nil
}

// FilesWithToken is Files for a holder of the volume's token.
func (s *Service) FilesWithToken(ctx context.Context, id string, proof tenant.Proof) (guestclient.Client, error) {
	if !proof(s.Tokens.For(tenant.Content, id)) {
		return guestclient.Client{}, fault.Unauthenticated.Errorf("the request does not have the volume's token")
	}
	v, err := s.Store.Volume(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !s.Fleet.Reaches(v.Node) {
		err = notFound(id)
	}
	return s.files(v), err
}
