package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// snapshotLease is how long one may take, before anyone may clear it away.
const snapshotLease = 6 * time.Hour

var snapshotName = plain.Lazy(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}(:[A-Za-z0-9._-]{1,128})?$`)

// SnapshotOptions say what is to be saved.
type SnapshotOptions struct {
	// Name moves to this snapshot from any that has it. With Replace, that one is deleted.
	Name    string
	Replace bool
	Memory  bool
	// Keep is how long it lasts: by default, as the contract says.
	Keep time.Duration
}

// Snapshot saves a sandbox, which goes on running, and returns once that is synced.
func (s *Service) Snapshot(ctx context.Context, p tenant.Principal, idOrName string, o SnapshotOptions) (snap store.Snapshot, err error) {
	switch {
	case o.Name != "" && (!snapshotName.MatchString(o.Name) || ident.Valid(o.Name)):
		return snap, fault.Invalid.Errorf("%.140q cannot name a snapshot: use up to 128 letters, digits, '.', '_' and '-', with any :TAG, and not the shape of an ID", o.Name)
	case o.Keep < 0:
		return snap, fault.Invalid.Errorf("a snapshot cannot be kept for less than no time")
	}
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return snap, err
	}
	layers, err := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
	asked := contract.Contract{State: contract.State{Keep: contract.Duration(o.Keep)}}
	if err := first(err, s.fleet.Accepts(), layers.Refuse(asked, nil), s.checkSnapshotName(ctx, p, o.Name), s.tenants.CheckStorage(ctx, sb.Tenant, sb.Lineage)); err != nil {
		return snap, err
	} else if sb, snap, err = s.capture(ctx, sb, p.Actor, o.Memory, false); err != nil {
		return snap, err
	}
	ctx = context.WithoutCancel(ctx)
	snap.Name, snap.Ready, snap.ExpiresAt = o.Name, true, time.Time{}
	if keep := cmp.Or(o.Keep, time.Duration(sb.Contract.State.Keep)); keep > 0 {
		snap.ExpiresAt = store.Now().Add(keep).Truncate(time.Microsecond)
	}
	event := store.Event{Type: "snapshot.taken", Actor: p.Actor, Fields: map[string]string{"snapshot": snap.ID, "name": o.Name, "memory": fmt.Sprint(o.Memory)}}
	var renamed []string
	if err = first(s.share(s.ctx, snap), s.checkSnapshotName(ctx, p, o.Name)); err == nil {
		renamed, err = s.store.FinishSnapshot(ctx, snap, sb.Epoch, event, layers.Admission(tenant.Need{Storage: true}))
	}
	if err != nil {
		_ = s.dropSnapshot(ctx, snap) // or else it expires
		return store.Snapshot{}, err
	}
	for i := 0; i < len(renamed) && o.Replace; i++ {
		_ = s.dropSnapshot(ctx, store.Snapshot{ID: renamed[i], Node: snap.Node}) // or else it stays, with no name
	}
	return snap, nil
}

// checkSnapshotName keeps a name from moving off a snapshot that p does not reach.
func (s *Service) checkSnapshotName(ctx context.Context, p tenant.Principal, name string) error {
	if p.Scope == "" || name == "" {
		return nil
	}
	holder, err := s.store.Snapshot(ctx, p.Tenant, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err == nil && tenant.AuthorizeMade(p, tenant.Run, holder.Tenant, holder.Lineage) != nil {
		return fault.Exists.Errorf("the name %q is taken; choose another", name)
	}
	return err
}

// maxAncestors is how many of them a record names.
const maxAncestors = 32

// capture takes a snapshot that nobody can find yet. A brief one is not synced.
func (s *Service) capture(ctx context.Context, sb store.Sandbox, actor string, memory, brief bool) (_ store.Sandbox, snap store.Snapshot, err error) {
	ctx, done := telemetry.Begin(ctx, "snapshot")
	defer done(&err)
	telemetry.About(ctx, sb.ID)
	if blob.IsLent(sb.Image) {
		return sb, snap, fault.Conflict.Errorf("sandbox %s runs a step of a build, and cannot be saved; wait for the template", sb.ID)
	}
	if memory && sb.Contract.HasGPUs() {
		return sb, snap, errNoMemory(sb)
	}
	for {
		if sb, err = s.awake(ctx, sb, actor); err != nil {
			return sb, snap, err
		}
		snap = store.Snapshot{
			ID: ident.New(), Tenant: sb.Tenant, Node: sb.Node, Machine: sb.History.Machine, Sandbox: sb.ID, Parent: sb.Parent, Memory: memory,
			Image: sb.Image, Build: sb.Build, Contract: sb.Contract, CreatedAt: store.Now(), ExpiresAt: store.Now().Add(snapshotLease),
			Lineage: sb.Lineage, Ancestry: store.Ancestry{Family: cmp.Or(sb.Family, sb.ID), Sandboxes: append([]string{sb.ID}, sb.Ancestry.Sandboxes[:min(len(sb.Ancestry.Sandboxes), maxAncestors-1)]...)},
		}
		if snap.Capture = sb.ID + "/" + snap.ID; brief {
			snap.Capture = snap.ID + "/" + snap.ID // nothing that lasts may share with what is not synced
		}
		if snap.Setup, err = s.store.Setup(ctx, sb.ID); err == nil {
			err = s.store.AddSnapshot(ctx, snap)
		}
		if err == nil {
			// It is not broken off if the caller leaves: the sentry would go on writing.
			var saved *nodev1.SaveResponse
			saved, err = s.on(sb).Save(s.ctx, &nodev1.SaveRequest{Ref: ref(sb), Capture: snap.Capture, Memory: memory, Brief: brief})
			if snap.Size = saved.GetSize(); err == nil {
				return sb, snap, nil
			}
			_ = s.dropSnapshot(context.WithoutCancel(ctx), snap) // or else it expires
		}
		// Its guest may have gone meanwhile, to sleep or for good.
		if !errors.Is(err, node.ErrUnknown) && !errors.Is(err, store.ErrNotFound) {
			return sb, snap, fmt.Errorf("save sandbox %s: %w", sb.ID, s.explainStop(err))
		}
		epoch := sb.Epoch
		if sb, err = s.awaitUntil(ctx, sb.ID, func(sb store.Sandbox) bool { return sb.State != store.Running || sb.Epoch != epoch }); err != nil {
			return sb, snap, err
		}
	}
}

// share puts a snapshot where every node of a cluster can start it.
func (s *Service) share(ctx context.Context, snap store.Snapshot) error {
	if !s.fleet.Clustered() {
		return nil
	}
	_, err := s.fleet.Node(snap.Node).Archive(ctx, &nodev1.ArchiveRequest{Capture: snap.Capture})
	return err
}

// dropSnapshot needs only its ID and its node. A node that does not answer has its copy until it next does.
func (s *Service) dropSnapshot(ctx context.Context, snap store.Snapshot) error {
	if s.fleet.Clustered() && !slices.Contains(s.fleet.Present(), snap.Node) {
		snap.Node = ""
	}
	captures, err := s.store.DeleteSnapshot(ctx, snap.ID)
	if err != nil {
		return err
	}
	if err := s.collector.ReleaseSnapshots(context.WithoutCancel(ctx), snap.Node, captures); err != nil {
		return fault.Unavailable.Errorf("snapshot %s is deleted, but its files are not gone yet, and the server will keep trying: %w", snap.ID, err)
	}
	return nil
}

// GetSnapshot finds one by its ID or name.
func (s *Service) GetSnapshot(ctx context.Context, p tenant.Principal, idOrName string) (store.Snapshot, error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return store.Snapshot{}, err
	}
	snap, err := s.store.Snapshot(ctx, p.Tenant, idOrName)
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && tenant.AuthorizeMade(p, tenant.Read, snap.Tenant, snap.Lineage) != nil:
		snap, err = store.Snapshot{}, fault.NotFound.Errorf("there is no snapshot %.260q: it was deleted, has expired, or never was; `forkpen snapshot ls` lists them", idOrName)
	case err == nil && !snap.ExpiresAt.IsZero() && !snap.ExpiresAt.After(store.Now()):
		err = fault.NotFound.Errorf("snapshot %q expired at %s", idOrName, snap.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return snap, err
}

// usableSnapshot is GetSnapshot for one that is to be started from or deleted.
func (s *Service) usableSnapshot(ctx context.Context, p tenant.Principal, idOrName string) (store.Snapshot, error) {
	snap, err := s.GetSnapshot(ctx, p, idOrName)
	if err = first(err, tenant.Authorize(p, tenant.Run, p.Tenant)); err == nil && !s.fleet.Reaches(snap.Node) {
		err = fault.Unsupported.Errorf("snapshot %s is on another machine; ask that one's server", snap.ID)
	}
	return snap, err
}

// Snapshots returns a page of p's snapshots, and a token if there is another.
func (s *Service) Snapshots(ctx context.Context, p tenant.Principal, f store.SnapshotFilter, token string) (page []store.Snapshot, next string, err error) {
	size, err := pageSize(f.Limit)
	if err = first(tenant.Authorize(p, tenant.Read, p.Tenant), err); err != nil {
		return nil, "", err
	}
	if token != "" {
		f.After = &store.Snapshot{}
		if f.After.CreatedAt, f.After.ID, err = readToken(token); err != nil {
			return nil, "", err
		}
	}
	f.Limit, f.Lineage = size+1, p.Scope
	if page, err = s.store.Snapshots(ctx, p.Tenant, f); err != nil || len(page) <= size {
		return page, "", err
	}
	return page[:size], pageToken(page[size-1].CreatedAt, page[size-1].ID), nil
}

// DeleteSnapshot removes a snapshot. Sandboxes that came from it do not need it.
func (s *Service) DeleteSnapshot(ctx context.Context, p tenant.Principal, idOrName string) error {
	snap, err := s.usableSnapshot(ctx, p, idOrName)
	if err != nil {
		return err
	}
	return s.dropSnapshot(ctx, snap)
}

// fromSnapshot holds the snapshot's own contract to the ceilings of whoever starts it.
func fromSnapshot(snap store.Snapshot, req Request, layers tenant.Layers) (origin, error) {
	from := origin{contract: snap.Contract.Override(req.Contract).WithDefaults().StopForGPUs(req.Contract), image: snap.Image, build: snap.Build, setup: snap.Setup, snapshot: snap, memory: snap.Memory && !req.FilesOnly}
	if from.contract.Template != snap.Contract.Template {
		return from, fault.Invalid.Errorf("a snapshot brings its own template, here %q; name one or the other", snap.Contract.Template)
	}
	// Limits on its network that nobody gave are in the snapshot as if somebody had.
	if err := from.bind(layers, from.contract, append([]string{"network.limits"}, req.Lenient...)); err != nil {
		return from, err
	}
	return from, checkFits(snap, from.contract, from.memory)
}

// checkFits says why a snapshot cannot start under a contract, if it cannot.
func checkFits(snap store.Snapshot, c contract.Contract, memory bool) error {
	was := snap.Contract
	switch {
	case c.Isolation != was.Isolation:
		return fault.Conflict.Errorf("snapshot %s was taken under isolation: %s, and neither its memory nor its files fit %s; copy files with `forkpen cp`", snap.ID, was.Isolation, c.Isolation)
	case c.State.Disk != was.State.Disk:
		return fault.Conflict.Errorf("snapshot %s is of a %s disk, and cannot fill a %s one", snap.ID, was.State.Disk, c.State.Disk)
	case c.Resources.Disk < was.Resources.Disk:
		return fault.Conflict.Errorf("snapshot %s needs a disk of at least %s", snap.ID, was.Resources.Disk)
	case memory && (c.Resources != was.Resources || !slices.EqualFunc(c.Mounts, was.Mounts, contract.Mount.Equal)):
		return fault.Unrestorable.Errorf("the memory of snapshot %s needs the resources and mounts that it had; keep those, or start from its files alone (--files)", snap.ID)
	}
	return nil
}

// explainSnapshot says of an error that it came from starting a snapshot, and what may still work.
func (s *Service) explainSnapshot(ctx context.Context, snap store.Snapshot, err error) error {
	switch _, gone := s.store.Snapshot(ctx, snap.Tenant, snap.ID); {
	case snap.Ready && errors.Is(gone, store.ErrNotFound) && (fault.Damaged.Has(err) || fault.Unrestorable.Has(err)):
		return fault.NotFound.Errorf("snapshot %s was deleted meanwhile; `forkpen snapshot ls` lists them", snap.ID)
	case fault.Unrestorable.Has(err):
		return fmt.Errorf("snapshot %s: %w; its files alone may still start (--files)", snap.ID, err)
	case fault.Damaged.Has(err):
		return fmt.Errorf("snapshot %s: %w; use another, or restore it from a backup of the home or the bucket", snap.ID, err)
	}
	return err
}
