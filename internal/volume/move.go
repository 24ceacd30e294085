package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// In a cluster a volume is on one node, with all the sandboxes that have it, or in the bucket alone. It goes from one node to
// another through the bucket, while none that is awake mounts it. Whoever finds a step of that begun finishes it.

// Anchor adds to what a sandbox wants of its node what follows from its volumes.
func (s *Service) Anchor(ctx context.Context, w fleet.Want, ids []string) (fleet.Want, error) {
	var anchor store.Volume
	for _, id := range ids {
		v, err := s.Store.Volume(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			return w, notFound(id)
		}
		used, usedErr := s.Store.VolumeInUse(ctx, id)
		switch err = errors.Join(err, usedErr); {
		case err != nil:
			return w, err
		case used && anchor.ID != "" && anchor.Node != v.Node:
			return w, fault.Conflict.Errorf("volumes %q and %q are in use on different nodes; pause or stop the sandboxes of one, and try again", anchor.Name, v.Name)
		case used:
			anchor, w.On = v, v.Node
		case v.Node != "":
			w.Home = v.Node
		}
	}
	return w, nil
}

// Bring returns once a volume is on a node, or with "" on none. It is store.ErrMoved if that is in use elsewhere.
func (s *Service) Bring(ctx context.Context, id, to string) (store.Volume, error) {
	for {
		v, err := s.Store.Volume(ctx, id)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return v, notFound(id)
		case err != nil || v.Node == to && v.Step == "":
			return v, err
		}
		// One step at a time from this replica, so that many callers make one copy.
		err = s.moving.Do(ctx, fmt.Sprint(v.ID, v.Disk, v.Step, to), func(ctx context.Context) error { return s.step(ctx, v, to) })
		if now, _ := s.Store.Volume(ctx, id); errors.Is(err, store.ErrMoved) || err != nil && !errors.Is(err, store.ErrStale) && now == v {
			return v, err
		}
	}
}

func (s *Service) step(ctx context.Context, v store.Volume, to string) (err error) {
	next, nowhere, disk := v, v, store.DueDisk{Tenant: v.Tenant, Subject: v.ID, Disk: v.Disk}
	nowhere.Node, nowhere.Disk, nowhere.Step = "", "", ""
	switch {
	case v.Node == "":
		next.Node, next.Disk, next.Step = to, ident.New(), store.Arriving
		return s.Store.MoveVolume(ctx, v, next, store.Copy{})
	case v.Step == store.Arriving && v.Node == to:
		return s.arrive(ctx, v)
	case v.Step == store.Arriving && to != "" && s.Fleet.Open(v.Node): // callers must not take it from each other
		return cmp.Or(s.arrive(ctx, v), store.ErrMoved)
	case v.Step == store.Arriving: // nobody has used it there
		err = s.Store.MoveVolume(ctx, v, nowhere, store.Copy{})
	case s.Fleet.Lost(v.Node):
		err = s.recover(ctx, v, nowhere)
	case v.Step == "":
		// There is no way back from leaving, so a copy must have worked first. Most often the last then has nothing to do.
		if used, err := s.Store.VolumeInUse(ctx, v.ID); used || err != nil {
			return cmp.Or(err, store.ErrMoved)
		} else if err := s.Copies.Renew(ctx, v.Node, disk); err != nil {
			return fmt.Errorf("move volume %q off its node: %w", v.Name, err)
		}
		next.Step = store.Leaving
		return s.Store.MoveVolume(ctx, v, next, store.Copy{})
	default:
		err = s.Copies.Make(ctx, v.Node, disk, true, func(c store.Copy) error { return s.Store.MoveVolume(ctx, v, nowhere, c) })
	}
	if err == nil {
		_ = s.Collector.Release(context.WithoutCancel(ctx), v.Node, collect.Disk(v.Disk)) // which notes a failure, and tries again
	}
	return err
}

func (s *Service) arrive(ctx context.Context, v store.Volume) error {
	next := v
	c, err := s.Store.LastCopy(ctx, v.ID)
	if err == nil && c.Capture == "" {
		err = fault.Damaged.Errorf("it has no copy in the bucket")
	} else if err == nil {
		next.Quota, err = s.Fleet.Node(v.Node).MakeVolume(ctx, &nodev1.MakeVolumeRequest{Disk: v.Disk, Size: v.Size, Capture: c.Capture})
	}
	if err != nil {
		return fmt.Errorf("volume %q: %w", v.Name, err)
	}
	next.Step, c.AsOf = "", store.Now()
	return s.Store.MoveVolume(ctx, v, next, c)
}

// recover takes a volume whose node is lost back to its last copy.
func (s *Service) recover(ctx context.Context, v, nowhere store.Volume) error {
	c, err := s.Store.LastCopy(ctx, v.ID)
	used, usedErr := s.Store.VolumeInUse(ctx, v.ID)
	switch err = cmp.Or(err, usedErr, s.Fleet.Accepts()); {
	case err != nil:
		return err
	case used:
		return store.ErrMoved
	case c.Capture == "":
		return fault.Unavailable.Retryf(time.Minute, "the node of volume %q %w, and it had no copy yet; bring that node back, or delete the volume", v.Name, fleet.ErrLost)
	}
	event := store.Event{Type: "volume.recovered", Actor: "server", Fields: map[string]string{"volume": v.Name, "as_of": c.AsOf.UTC().Format(time.RFC3339)}}
	if err = s.Store.RecoverVolume(ctx, v, nowhere, c, event); err == nil {
		s.Log.Warn("a volume whose node is lost has gone back to its last copy", "volume", v.ID, "tenant", v.Tenant, "as_of", c.AsOf)
	}
	return err
}

// settle returns a volume once it is on some node that can serve its files.
func (s *Service) settle(ctx context.Context, v store.Volume) (store.Volume, error) {
	if !s.Fleet.Clustered() || v.Node != "" && v.Step == "" && !s.Fleet.Lost(v.Node) {
		return v, nil
	}
	id := v.ID
	want := func() (fleet.Want, error) { return s.Anchor(ctx, fleet.Want{}, []string{id}) }
	err := s.Fleet.Place(ctx, want, func(at fleet.Spot) (err error) {
		v, err = s.Bring(ctx, id, at.Node)
		return err
	})
	return v, err
}

// Unload moves to the bucket those of a node that are not in use. It returns the names of those that are lost with it.
func (s *Service) Unload(ctx context.Context, node string) (lost []string, _ error) {
	list, err := s.Store.VolumesOn(ctx, node)
	for _, v := range list {
		for steps := 0; v.Node == node && steps < 2; steps++ {
			failure := s.step(ctx, v, "")
			if errors.Is(failure, fleet.ErrLost) {
				lost = append(lost, v.Tenant+"/"+v.Name)
			} else if !errors.Is(failure, store.ErrMoved) && !errors.Is(failure, store.ErrStale) {
				err = errors.Join(err, failure)
			}
			if v, _ = s.Store.Volume(ctx, v.ID); failure != nil {
				break
			}
		}
	}
	return lost, err
}

// FinishLeaving is for those of a node whose move was left half done.
func (s *Service) FinishLeaving(ctx context.Context, node string) error {
	list, err := s.Store.VolumesOn(ctx, node)
	for _, v := range list {
		if v.Step == store.Leaving {
			if failure := s.step(ctx, v, ""); !errors.Is(failure, store.ErrStale) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
