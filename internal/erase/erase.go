// Package erase removes all that a tenant has, looks for what is left, and signs an account of it.
package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/job"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/version"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// An Eraser is safe for concurrent use.
type Eraser struct {
	Store     *store.Store
	Tenants   *tenant.Service
	Sandboxes *sandbox.Service
	Builds    *build.Service
	Jobs      *job.Service
	Templates *template.Service
	Collector *collect.Collector
	Fleet     *fleet.Fleet
	Signer    *receipt.Signer
}

// Erase returns the signed account. The tenant's keys stop working first, and
// its name is kept, with the kill switch on, until all else has gone. So after
// an error or a crash it can be called again.
func (e *Eraser) Erase(ctx context.Context, p tenant.Principal, name string) ([]byte, error) {
	if err := tenant.Authorize(p, tenant.Operate, p.Tenant); err != nil {
		return nil, err
	} else if name == "" {
		return nil, fault.Invalid.Errorf("name the tenant to erase")
	}
	p, err := e.Tenants.LocalAs(ctx, name)
	if err != nil {
		return nil, err
	}
	before, err := e.Store.Stored(ctx, name)
	if err != nil {
		return nil, err
	} else if slices.ContainsFunc(before.Nodes, func(id string) bool { return !e.Fleet.Reaches(id) }) {
		return nil, fault.Unsupported.Errorf("tenant %s has things on another machine that shares this database; delete its sandboxes, snapshots, volumes and templates there first", name)
	} else if e.Collector.Held() {
		return nil, fault.Conflict.Errorf("a backup is being made, and nothing is removed until it is done; try again then")
	}
	ctx = context.WithoutCancel(ctx)
	if err := e.stopAll(ctx, p); err != nil {
		return nil, err
	}
	rows, named, err := e.Store.EraseTenant(ctx, name)
	if err != nil {
		return nil, err
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	named.Captures, named.Disks, named.Blobs = union(named.Captures, before.Captures), union(named.Disks, before.Disks), union(named.Blobs, before.Blobs)
	account := receipt.Erasure{Tenant: name, Actor: p.Actor, Server: version.Version, Records: rows, NotCovered: []string{
		"backups that were made before", "the server's log, which has the tenant's name and its sandboxes' IDs", "events that were delivered to its webhooks",
		"folders of the machine that its sandboxes had mounted", "blocks that the file system has freed and not yet overwritten",
	}}
	if err := e.removeStored(ctx, named, &account); err != nil {
		return nil, fmt.Errorf("tenant %s is not erased whole, and nothing is signed: %w", name, err)
	}
	// Once the tenant's own row has gone, this cannot be called again.
	if _, err := e.Store.Purge(ctx); err != nil {
		return nil, err
	} else if err := e.Store.DropTenant(ctx, name); err != nil {
		return nil, err
	} else if err := e.checkRecords(ctx, name, &account); err != nil {
		return nil, err
	}
	if name == tenant.Default { // the local socket needs one
		if err := e.Store.EnsureTenant(ctx, name); err != nil {
			return nil, err
		}
	}
	account.At = store.Now().UTC()
	return e.Signer.Seal(receipt.ErasureType, account, receipt.Subject{Name: "tenant/" + name, Digest: map[string]string{"sha256": receipt.Hash(name)}})
}

func (e *Eraser) stopAll(ctx context.Context, p tenant.Principal) error {
	if err := e.Store.RevokeKeys(ctx, p.Tenant, ""); err != nil {
		return err
	} else if _, _, err := e.Sandboxes.Halt(ctx, p, sandbox.HaltTenant, "", "it is being erased"); err != nil {
		return err
	} else if err := e.Jobs.CancelAll(ctx, p.Tenant); err != nil {
		return err
	}
	e.Builds.CancelAll(p.Tenant)
	return e.Sandboxes.DeleteAll(ctx, p)
}

// removeStored has the collector remove what no record names any more, and then looks for itself.
func (e *Eraser) removeStored(ctx context.Context, named store.Stored, account *receipt.Erasure) error {
	// This also finds what an earlier try had lost the names of.
	if _, err := e.Collector.Collect(ctx, tenant.Local); err != nil {
		return err
	}
	objects, err := e.Collector.Objects(ctx, false)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if slices.Contains(named.Captures, o.Id) || slices.Contains(named.Disks, o.Id) {
			return fault.Unavailable.Errorf("%s is still on the disk; `forkpen du` shows why, and then erase it again", collect.Object{Kind: o.Kind, ID: o.Id})
		}
	}
	inUse, err := e.Store.BlobsInUse(ctx)
	account.Stored = map[string]int64{"captures": int64(len(named.Captures)), "disks": int64(len(named.Disks)), "blobs": 0}
	for _, id := range named.Blobs {
		if slices.Contains(inUse, id) {
			account.Shared++
			continue
		}
		account.Stored["blobs"]++
		if there, err := e.Templates.Blobs.Has(ctx, id); err != nil {
			return err
		} else if there {
			return fault.Unavailable.Errorf("blob %s is still on the disk; erase it again when no build uses it", id)
		}
		for _, on := range e.Fleet.Present() {
			err = errors.Join(err, e.Fleet.Node(on).Remove(ctx, &nodev1.Object{Kind: nodev1.Object_KIND_IMAGE, Id: id}))
		}
	}
	if failures := e.Collector.Failures(); len(failures) > 0 {
		return fault.Unavailable.Errorf("a clean-up has failed (%s: %s); mend that, and erase it again", failures[0].What, failures[0].Error)
	}
	lister := "the machine lists none"
	if e.Fleet.Clustered() {
		lister, account.NotCovered = "the bucket and the nodes that answer list none", append(account.NotCovered,
			"the disks of nodes that did not answer, until they next do", "the replicas' copies of its blobs, for ten minutes", "the versions of objects that the bucket keeps")
	}
	account.Checks = append(account.Checks, lister+" of its captures or disks", "the blob store has no file that only it named")
	return err
}

func (e *Eraser) checkRecords(ctx context.Context, name string, account *receipt.Erasure) error {
	done, purgeErr := e.Store.Purge(ctx)
	left, err := e.Store.Remains(ctx, name)
	if err != nil {
		return err
	} else if len(left) > 0 {
		return fmt.Errorf("the tables %s still have rows of tenant %s", strings.Join(left, ", "), name)
	}
	if account.Checks = append(account.Checks, "no table has a row of it"); purgeErr != nil {
		account.NotCovered = append(account.NotCovered, "the tenant's name and limits in the database's log, until that is next emptied")
	} else if done != "" {
		account.Checks = append(account.Checks, done)
	} else {
		account.NotCovered = append(account.NotCovered, "PostgreSQL's own log, replicas, and pages that it has not vacuumed")
	}
	return nil
}
