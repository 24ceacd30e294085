// Package evidence gives the account of a sandbox's life: what is left of its
// files, and its signed receipt. The store keeps the chain of its events.
package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
	"github.com/forkpen/forkpen/internal/version"
)

// Service is safe for concurrent use. Its callers have authorized.
type Service struct {
	Store     *store.Store
	Templates *template.Service
	Tenants   *tenant.Service
	Usage     *usage.Service
	Signer    *receipt.Signer
	// Trust is the certificates that every guest is given.
	Trust string
}

// OpenSigner reads the key at path, and makes one if there is none.
func OpenSigner(path string) (*receipt.Signer, error) {
	data, err := hostfs.ReadOrCreate(path, func() ([]byte, error) { return receipt.NewKey(), nil })
	if err != nil {
		return nil, err
	}
	signer, err := receipt.ParseSigner(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it, or remove it to have a new one made, which verifies no earlier receipt", path, err)
	}
	return signer, nil
}

// The fields of a sandbox's last event, which say how its clean-up went.
const (
	FieldLeft      = "left"
	FieldLost      = "lost"
	FieldSnapshots = "kept_snapshots"
	FieldVolumes   = "kept_volumes"
)

// Seal signs and stores the receipt of a sandbox that has ended, unless it has one. All that goes into it no longer changes.
func (s *Service) Seal(ctx context.Context, sb store.Sandbox) error {
	if _, err := s.Store.Receipt(ctx, sb.ID); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	last, err := s.Store.Events(ctx, sb.ID, store.EventFilter{NewestFirst: true, Limit: 1})
	if err != nil || len(last) == 0 {
		return cmp.Or(err, fault.Damaged.Errorf("sandbox %s has no events, so it can have no receipt", sb.ID))
	}
	fields := last[0].Fields
	cleanup := receipt.Observed(receipt.Cleanup{Finished: fields[FieldLeft] == "", Snapshots: strings.Fields(fields[FieldSnapshots]), Volumes: strings.Fields(fields[FieldVolumes])})
	cleanup.Why = fields[FieldLeft]
	envelope, err := s.sign(ctx, sb, cleanup, fields[FieldLost])
	if err != nil {
		return err
	}
	return s.Store.AddReceipt(ctx, sb.ID, envelope)
}

// Receipt returns that of a sandbox that has ended, once it would outlast a power cut.
func (s *Service) Receipt(ctx context.Context, sb store.Sandbox) ([]byte, error) {
	if err := cmp.Or(s.Seal(ctx, sb), s.Store.Sync()); err != nil {
		return nil, err
	}
	return s.Store.Receipt(ctx, sb.ID)
}

// Interim returns a receipt for a sandbox whose clean-up is stuck. It is not kept.
func (s *Service) Interim(ctx context.Context, sb store.Sandbox, stuck error) ([]byte, error) {
	sb.EndedAt = store.Now()
	return s.sign(ctx, sb, receipt.Fact[receipt.Cleanup]{Source: receipt.Host, Why: stuck.Error()}, "its clean-up is not over, so more may be recorded")
}

// sign takes in lacking why the last events and usage may be missing, if they may.
func (s *Service) sign(ctx context.Context, sb store.Sandbox, cleanup receipt.Fact[receipt.Cleanup], lacking string) ([]byte, error) {
	head, headErr := s.Store.Head(ctx, sb.ID)
	count, countErr := s.Store.CountEvents(ctx, sb.ID)
	traffic, trafficErr := s.Store.Traffic(ctx, sb.ID, 0, 1<<20)
	used, usedErr := s.Usage.Total(ctx, store.SpanFilter{Sandbox: sb.ID})
	network, networkErr := s.networkOf(ctx, sb, traffic, count)
	found, err := s.Store.Findings(ctx, sb.ID)
	if errors.Is(err, store.ErrNotFound) {
		found, err = unread("its files could not be read, or what was read could not be stored"), nil
	}
	if err = cmp.Or(err, headErr, countErr, trafficErr, usedErr, networkErr); err != nil {
		return nil, err
	}
	c := sb.Contract
	r := receipt.Sandbox{
		Sandbox:   receipt.Observed(receipt.Identity{ID: sb.ID, Name: sb.Name, Tenant: sb.Tenant, Labels: sb.Labels, Creator: sb.Creator(), CreatedAt: sb.CreatedAt.UTC(), Server: version.Version}),
		Contract:  receipt.Observed(receipt.Contract{Revision: sb.History.Revision, Text: c.Redacted().JSON()}),
		Template:  receipt.Observed(receipt.Template{Name: c.Template, Build: sb.Build, Digest: sb.Image}),
		Isolation: isolationOf(sb),
		Limits:    receipt.Observed(limitsOf(sb)),
		Ancestry:  receipt.Observed(receipt.Ancestry{Sandboxes: sb.Ancestry.Sandboxes, Snapshot: sb.Ancestry.Snapshot, Rollbacks: count["sandbox.rolled_back"]}),
		Evidence:  receipt.Observed(head),
		Commands:  receipt.Observed(receipt.Commands{Requested: count["command.requested"], Cells: count["code.requested"], Transfers: count["file.transferred"]}),
		Exits:     receipt.Fact[receipt.Exits]{Source: receipt.Guest, Value: receipt.Exits{Succeeded: count[store.EventSucceeded], Failed: count["command.ended"]}},
		Network:   network,
		Usage:     receipt.Observed(map[string]float64{}),
		CPU:       receipt.Observed(used[rates.CPUActive]),
		End:       receipt.Observed(receipt.End{Cause: string(sb.Cause), Detail: sb.Detail, At: sb.EndedAt.UTC()}),
		Cleanup:   cleanup,

		Executions: ifAsked(c.Evidence.Executions, executionsOf(sb, traffic)),
		Changes:    ifAsked(c.Evidence.Diff, found.Changes),
		Artifacts:  ifAsked(len(c.Evidence.Artifacts) > 0, found.Artifacts),
	}
	for meter, quantity := range used {
		if quantity > 0 && meter != rates.CPUActive {
			r.Usage.Value[string(meter)] = quantity
		}
	}
	if sb.History.Unlimited {
		r.CPU = receipt.Unknown[float64]("it ran with no cgroup, so the host has no count")
	} else if sb.Cause.IsOurs() {
		r.CPU.Why = "it may lack what was used in the last seconds"
	}
	for _, why := range []*string{&r.Evidence.Why, &r.Commands.Why, &r.Exits.Why, &r.Network.Why, &r.Usage.Why, &r.CPU.Why} {
		*why = cmp.Or(*why, lacking)
	}
	subjects := []receipt.Subject{{Name: "evidence/" + sb.ID, Digest: map[string]string{"sha256": head.SHA256}}}
	for _, file := range r.Artifacts.Value {
		subjects = append(subjects, receipt.Subject{Name: file.Path, Digest: map[string]string{"sha256": file.SHA256}})
	}
	return s.Signer.Seal(receipt.SandboxType, r, subjects...)
}

func ifAsked[T any](asked bool, fact receipt.Fact[T]) receipt.Fact[T] {
	if !asked {
		return receipt.Unknown[T]("the contract does not ask for it")
	}
	return fact
}

func executionsOf(sb store.Sandbox, t store.Traffic) receipt.Fact[receipt.Executions] {
	fact := receipt.Observed(receipt.Executions{Recorded: t.Recorded, Dropped: t.Dropped, Gaps: t.Gaps})
	var why []string
	if sb.History.Untraced {
		fact.Value.Gaps++
		why = append(why, "it had run before a ceiling asked for them")
	}
	if sb.History.Severed {
		fact.Value.Gaps++
		why = append(why, "a node that it was on was lost")
	}
	if t.Gaps > 0 {
		why = append(why, "a trace was damaged, or may have lost its end with the machine or the keeper")
	}
	if t.Dropped > 0 {
		why = append(why, "there was no room for some")
	}
	fact.Why = strings.Join(why, "; ")
	return fact
}

func isolationOf(sb store.Sandbox) receipt.Fact[receipt.Isolation] {
	fact := receipt.Observed(receipt.Isolation{Kind: sb.Contract.Isolation, Runtime: sb.History.Runtime})
	if sb.Contract.IsVM() && sb.History.Runtime == "" {
		return receipt.Unknown[receipt.Isolation]("its start was broken off, so it is not known whether its VM was emulated")
	} else if sb.History.Emulated {
		fact.Value.Kind, fact.Why = receipt.EmulatedVM, "its VM was emulated, which is no security boundary"
	}
	return fact
}

func limitsOf(sb store.Sandbox) receipt.Limits {
	r, cgroup, disk := sb.Contract.Resources, "cgroup", sb.Contract.Isolation
	if sb.History.Unlimited {
		cgroup = "nothing"
	}
	if sb.Quota != "" {
		disk = sb.Quota + " quota"
	}
	limits := receipt.Limits{
		"cpu": {Value: fmt.Sprint(r.CPU), By: cgroup}, "memory": {Value: r.Memory.String(), By: cgroup},
		"disk": {Value: r.Disk.String(), By: disk}, "processes": {Value: fmt.Sprint(r.Processes), By: sb.Contract.Isolation},
	}
	if sb.Contract.HasGPUs() {
		limits["gpus"] = receipt.Limit{Value: r.GPUs.String(), By: sb.Contract.Isolation}
	}
	return limits
}

const maxHosts = 100

// networkOf takes the secrets from the events, since a guest can flood the log until that keeps only counts.
func (s *Service) networkOf(ctx context.Context, sb store.Sandbox, t store.Traffic, count map[string]int64) (receipt.Fact[receipt.Network], error) {
	fact := receipt.Observed(receipt.Network{Sent: t.Sent, Received: t.Received, Approved: count["approval.allowed"], Refused: count["approval.requested"] - count["approval.allowed"]})
	n, hosts, secrets := &fact.Value, map[string]bool{}, map[string]bool{}
	for _, d := range t.Decisions {
		if !d.Allowed {
			n.Denied += d.Count
		} else if n.Allowed += d.Count; d.Host == "" || len(hosts) == maxHosts && !hosts[d.Host] {
			fact.Why = "not every host is listed here; its events have them"
		} else if d.Protocol != "dns" {
			hosts[d.Host] = true
		}
	}
	err := s.Store.EachEvent(ctx, sb.ID, "secret.used", func(e store.Event) error {
		for name := range strings.FieldsSeq(e.Fields["secrets"]) {
			secrets[name] = true
		}
		return nil
	})
	n.Hosts, n.Secrets = slices.Sorted(maps.Keys(hosts)), slices.Sorted(maps.Keys(secrets))
	return fact, err
}
