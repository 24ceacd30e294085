// Package diskcopy keeps, in a cluster's bucket, one copy of the disk of each workspace and each volume.
package diskcopy

import (
	"context"
	"errors"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Maker is safe for concurrent use, also on one disk.
type Maker struct {
	Store     *store.Store
	Fleet     *fleet.Fleet
	Collector *collect.Collector
}

// Make stores a copy of a disk, which settle makes its subject's own. With last, the disk then takes no more writes.
func (m *Maker) Make(ctx context.Context, on string, d store.DueDisk, last bool, settle func(store.Copy) error) error {
	earlier, err := m.Store.Copies(ctx, d.Subject)
	if err != nil {
		return err
	}
	c := store.Copy{Capture: ident.New() + "/" + ident.New(), Tenant: d.Tenant, Subject: d.Subject, AsOf: store.Now()}
	req, unwanted := &nodev1.ArchiveRequest{Capture: c.Capture, Disk: d.Disk, Last: last}, []collect.Object{collect.Capture(c.Capture)}
	for _, e := range earlier {
		if unwanted = append(unwanted, collect.Capture(e.Capture)); e.Ready {
			req.Unless = e.Capture
		}
	}
	if err := m.Store.AddCopy(ctx, c); err != nil {
		return err
	}
	res, err := m.Fleet.Node(on).Archive(ctx, req)
	if res.GetUnchanged() {
		c.Capture = req.Unless
	}
	if err == nil {
		err = settle(c)
	}
	ctx = context.WithoutCancel(ctx)
	_ = m.Store.AbandonCopy(ctx, req.Capture)     // or else it expires
	_ = m.Collector.Release(ctx, "", unwanted...) // which notes a failure, and tries again
	return err
}

// Renew is Make for a disk that stays where it is.
func (m *Maker) Renew(ctx context.Context, on string, d store.DueDisk) error {
	return m.Make(ctx, on, d, false, func(c store.Copy) error { return m.Store.FinishCopy(ctx, c, d.Disk) })
}

// Refresh copies those disks of a node whose copy is older than this.
func (m *Maker) Refresh(ctx context.Context, on string, age time.Duration) error {
	due, err := m.Store.DueDisks(ctx, on, time.Now().Add(-age))
	for _, d := range due {
		failure := m.Renew(ctx, on, d)
		if ctx.Err() != nil || errors.Is(failure, node.ErrAway) {
			return failure
		} else if errors.Is(failure, store.ErrStale) {
			failure = nil
		}
		_ = m.Collector.Note("copy the disk of "+d.Subject, failure) // one that fails must not hold up the rest
	}
	return err
}
