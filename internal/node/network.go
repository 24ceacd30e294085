package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/gateway/egress"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// recordEvery is how long traffic waits to be recorded, and so what a crash can lose of the log.
const recordEvery = 250 * time.Millisecond

// An owner ties a guest's outside to its sandbox.
type owner struct {
	node   *Local
	ref    *pb.Ref
	egress *egress.Egress
	use    *activity
	// calls bounds those on Control that the guest can have under way.
	calls *semaphore.Weighted
}

const maxControlCalls = 8

// control makes a short call. It is not broken off, since the guest would then have its place back while Control works on.
func (o *owner) control(ctx context.Context, call func(context.Context) error) error {
	if err := o.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer o.calls.Release(1)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return call(ctx)
}

func (o *owner) Secrets(ctx context.Context, host string) (list []egress.Secret, _ error) {
	var secrets []*pb.Secret
	err := o.control(ctx, func(ctx context.Context) (err error) {
		secrets, err = o.node.control.Secrets(ctx, o.ref, host)
		return err
	})
	if err != nil {
		if ctx.Err() == nil {
			o.node.Log.Error("fetch a sandbox's secrets", "sandbox", o.ref.Sandbox, "err", err)
		}
		return nil, errors.New("the server could not read its secrets, and has logged why")
	}
	for _, s := range secrets {
		list = append(list, egress.Secret{Name: s.Name, Value: s.Value, Version: s.Version, Placeholder: s.Placeholder})
	}
	return list, nil
}

func (o *owner) Logged() {
	o.node.traffic.owners.Store(o, nil)
	o.node.traffic.ring()
}

func (o *owner) Witness(ctx context.Context, d egress.Decision) error {
	return o.control(ctx, func(ctx context.Context) error {
		return o.node.control.Witness(ctx, o.ref, decisionOf(egress.Entry{Decision: d, Count: 1, Last: time.Now()}))
	})
}

func (o *owner) Ask(ctx context.Context, h egress.Held) (allowed bool, why string) {
	// One that waits for a person is not idle.
	if o.use.count(1) {
		defer o.use.count(-1)
	}
	held := &pb.Held{Method: h.Method, Url: h.URL, Body: h.Body, Origin: h.Origin, Path: h.Path, Reason: h.Reason}
	for _, line := range h.Headers {
		held.Headers = append(held.Headers, []byte(line))
	}
	v, err := o.node.control.Ask(ctx, o.ref, held)
	if err != nil {
		o.node.Log.Error("ask for approval", "sandbox", o.ref.Sandbox, "err", err)
		return false, "it needs approval, and the server could not ask for that"
	}
	return v.Allowed, v.Reason
}

func decisionOf(d egress.Entry) *pb.Decision {
	return &pb.Decision{
		Allowed: d.Allowed, Protocol: d.Protocol, Host: d.Host, Port: uint32(d.Port), Method: d.Method, Path: d.Path,
		Reason: d.Reason, Remedy: d.Remedy, Secrets: d.Secrets, Count: d.Count, LastMicros: d.Last.UnixMicro(),
	}
}

// traffic knows which sandboxes have some that is not yet recorded.
type traffic struct {
	owners sync.Map
	wake   chan struct{}

	mu    sync.Mutex
	other []*pb.Traffic // what is not the gateway's

	flushing sync.Mutex
	unsent   []*pb.Traffic
}

func (t *traffic) ring() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// add has m recorded with the next batch. The caller bounds how much may wait.
func (t *traffic) add(m *pb.Traffic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.other = append(t.other, m)
	t.ring()
}

func (n *Local) setPolicy(s *sandbox, policy *pb.Policy) error {
	p := egress.Policy{Revision: policy.GetRevision(), HasSecrets: policy.GetHasSecrets(), Used: policy.GetUsed(), Own: policy.GetOwn(), MaySend: policy.GetMaySend(), Sent: policy.GetSent()}
	p.ModelHosts = policy.GetModelHosts()
	if err := json.Unmarshal(policy.GetNetwork(), &p.Network); err != nil {
		return fmt.Errorf("read the network policy: %w", err)
	}
	if git := policy.GetGit(); len(git) > 0 {
		if err := json.Unmarshal(git, &p.Git); err != nil {
			return fmt.Errorf("read the policy for git: %w", err)
		}
	}
	err := s.guest.egress.SetPolicy(&owner{n, s.claim.Ref, s.guest.egress, &s.use, semaphore.NewWeighted(maxControlCalls)}, p)
	if err == nil && p.Revision > s.policy.Load() { // a race leaves it too low, and the policy is then given again
		s.policy.Store(p.Revision)
	}
	return err
}

// SetPolicy implements Node.
func (n *Local) SetPolicy(ctx context.Context, ref *pb.Ref, policy *pb.Policy) error {
	s, err := n.find(ctx, ref)
	if err != nil {
		return err
	}
	return n.setPolicy(s, policy)
}

// Flush implements Node. What Control did not take is offered again before any more is gathered.
func (n *Local) Flush(ctx context.Context) error {
	t := &n.traffic
	t.flushing.Lock()
	defer t.flushing.Unlock()
	for gathered := false; ; gathered = true {
		if len(t.unsent) > 0 {
			if err := n.control.Record(ctx, t.unsent); err != nil {
				return err
			}
		}
		if t.unsent = nil; gathered {
			return nil
		}
		t.mu.Lock()
		t.unsent, t.other = t.other, nil
		t.mu.Unlock()
		for key := range t.owners.Range {
			t.owners.Delete(key)
			o := key.(*owner)
			tally := o.egress.Drain()
			m := &pb.Traffic{Sandbox: o.ref.Sandbox, Sent: tally.Sent, Received: tally.Received}
			for _, d := range tally.Entries {
				m.Decisions = append(m.Decisions, decisionOf(d))
			}
			for _, c := range tally.Calls {
				m.ModelCalls = append(m.ModelCalls, &pb.ModelCall{
					Host: c.Host, Model: c.Model, Status: int32(c.Status), StartMicros: c.Start.UnixMicro(), EndMicros: c.End.UnixMicro(),
					InputTokens: c.Input, CachedTokens: c.Cached, OutputTokens: c.Output,
				})
			}
			t.unsent = append(t.unsent, m)
		}
	}
}

// recordTraffic returns at Close. It takes a tenth of the time at most, whatever guests do.
func (n *Local) recordTraffic() {
	for wait := recordEvery; ; {
		select {
		case <-n.traffic.wake:
			sleep(n.ctx, wait)
		case <-n.ctx.Done():
		}
		start := time.Now()
		err := n.Flush(context.WithoutCancel(n.ctx))
		if wait = max(recordEvery, 10*time.Since(start)); n.ctx.Err() != nil {
			return
		} else if err != nil {
			n.Log.Error("record traffic", "err", err)
			wait = 5 * time.Second
			n.traffic.ring()
		}
	}
}

// greet is a host's first call to a guest.
func (n *Local) greet(ctx context.Context, g *guest) (*guestv1.Greeting, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	greeting, err := g.agent.Hello(ctx, n.Trust)
	for _, c := range greeting.GetConnections() {
		if addr, ok := netip.AddrFromSlice(c.Address); ok && addr.Is4() {
			g.link.BreakStale(uint16(c.LocalPort), netip.AddrPortFrom(addr, uint16(c.Port)))
		}
	}
	return greeting, err
}
