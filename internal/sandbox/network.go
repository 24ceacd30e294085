package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// EchoNetwork is the key of Echo that is dropped whenever the network changes, unless a new one is given.
const EchoNetwork = "network"

func hasSecrets(c contract.Contract) bool { return len(c.UsedSecrets()) > 0 }

// intercepts reports whether any of a sandbox's TLS may be.
func intercepts(c contract.Contract) bool {
	n := c.Network
	return n.Mode == contract.Learn || n.Asks() || len(c.Secrets)+len(n.Headers)+len(c.Git.Push)+len(c.Evidence.ModelHosts) > 0 || slices.ContainsFunc(slices.Concat(n.Allow, n.Deny), contract.Rule.ForRequests)
}

// acceptNetwork checks that a contract's network can be honoured, and seals what must not be stored in the clear.
func (s *Service) acceptNetwork(tenantID string, n contract.Network) (_ contract.Network, err error) {
	for _, r := range slices.Concat(n.Allow, n.Deny, n.Hold) {
		if r.Preset != "" && err == nil {
			_, err = s.presets.Get(r.Preset)
		}
	}
	if err == nil {
		n.Proxy, err = s.secrets.SealProxy(tenantID, n.Proxy)
	}
	return n, err
}

// policy returns a sandbox's as the node takes it. If a part can no longer be
// honoured, the sandbox is given less, down to no network: it must still wake.
func (s *Service) policy(ctx context.Context, sb store.Sandbox) (*nodev1.Policy, error) {
	n, git := sb.Contract.Network.WithDefaults(), sb.Contract.Git
	allow, allowErr := s.expand(n.Allow)
	deny, denyErr := s.expand(n.Deny)
	hold, holdErr := s.expand(n.Hold)
	denyErr = first(denyErr, holdErr)
	proxy, proxyErr := s.secrets.OpenProxy(sb.Tenant, n.Proxy)
	if n.Allow, n.Deny, n.Hold, n.Proxy = allow, deny, hold, proxy; denyErr != nil || proxyErr != nil {
		n, git = contract.Network{}.WithDefaults(), contract.Git{}
	}
	if err := first(denyErr, proxyErr, allowErr); err != nil {
		s.log.Warn("a sandbox has less network than its contract allows", "sandbox", sb.ID, "err", err)
	}
	p := &nodev1.Policy{Revision: sb.History.Revision, HasSecrets: hasSecrets(sb.Contract), Own: sb.Tenant == tenant.BuiltIn, ModelHosts: sb.Contract.Evidence.ModelHosts}
	p.Git, _ = json.Marshal(git) // has no value that fails
	var err error
	if p.Network, err = json.Marshal(n); err == nil && sb.State != store.Starting {
		_ = s.on(sb).Flush(ctx) // its last guest's may not be recorded yet; a full disk must not keep it from waking
		var t store.Traffic
		t, err = s.store.Traffic(ctx, sb.ID, 0, 0)
		p.Used, p.Sent = t.Sent+t.Received, t.Sent
	}
	if p.MaySend = int64(sb.Contract.Budget.Egress); err == nil && sb.Watched {
		err = s.shareEgress(ctx, sb, p)
	}
	return p, err
}

// expand gives each rule with a preset once for each of that one's hosts.
func (s *Service) expand(rules []contract.Rule) (expanded []contract.Rule, err error) {
	for _, r := range rules {
		if r.Preset == "" {
			expanded = append(expanded, r)
			continue
		}
		p, failure := s.presets.Get(r.Preset)
		for _, host := range p.Hosts {
			r.Host, r.Ports = host.Host, host.Ports
			expanded = append(expanded, r)
		}
		err = first(err, failure)
	}
	return expanded, err
}

// addNetwork gives a guest its placeholders, and points it at the registries that it may reach.
func (s *Service) addNetwork(setup *nodev1.Setup, c contract.Contract) {
	setup.Intercepted = intercepts(c) || s.extraRoots && (c.Network.Mode == contract.Open || len(c.Network.Allow) > 0)
	for _, r := range c.Network.Allow {
		if r.Preset == "" {
			continue
		}
		p, _ := s.presets.Get(r.Preset) // policy says so
		for name, value := range p.Env {
			setup.Env[name] = cmp.Or(setup.Env[name], value)
		}
		for _, e := range p.Edits {
			setup.Edits = append(setup.Edits, &nodev1.Edit{Path: e.Path, Old: e.Old, New: e.New})
		}
	}
	for _, secret := range c.Secrets {
		setup.Env[secret.Variable()] = contract.Placeholder(secret.Name)
	}
}

// cutNetwork closes every connection of a sandbox's guests, and lets none be made for as long as those live.
func (s *Service) cutNetwork(ctx context.Context, sb store.Sandbox) {
	closed, _ := json.Marshal(contract.Network{}.WithDefaults()) // has no value that fails
	for _, guest := range []*nodev1.Ref{ref(sb), stepRef(sb)} {
		_ = s.on(sb).SetPolicy(ctx, guest, &nodev1.Policy{Revision: math.MaxInt64, Network: closed}) // there is no such guest, or its node is away and about to freeze it
	}
}

// enforce gives a running sandbox's node its policy, and goes on trying if that fails.
func (s *Service) enforce(sb store.Sandbox) error {
	return s.persist("enforce the network policy of sandbox "+sb.ID, func() error { return s.enforceOnce(s.ctx, sb) })
}

func (s *Service) enforceOnce(ctx context.Context, sb store.Sandbox) error {
	policy, err := s.policy(ctx, sb)
	if err != nil {
		return err
	}
	return s.on(sb).SetPolicy(ctx, ref(sb), policy)
}

// A NetworkChange is applied in the order of its fields.
type NetworkChange struct {
	// Replace, if set, takes the place of all but the limits, unless it has some.
	Replace *contract.Network
	Mode    string
	// Remove must each be among the rules. Allow and Deny each take any like rule of the other kind away.
	Remove, Allow, Deny []contract.Rule
	// Lenient is as in a Request.
	Lenient []string
	// Echo is kept under EchoNetwork.
	Echo string
}

func (c NetworkChange) apply(n contract.Network) (contract.Network, error) {
	if limits := n.Limits; c.Replace != nil {
		n = *c.Replace
		n.Limits = cmp.Or(n.Limits, limits)
	}
	n.Mode = cmp.Or(c.Mode, n.Mode)
	without := func(rules []contract.Rule, unwanted ...contract.Rule) []contract.Rule {
		return slices.DeleteFunc(slices.Clone(rules), func(r contract.Rule) bool {
			return slices.ContainsFunc(unwanted, func(other contract.Rule) bool { return r.String() == other.String() })
		})
	}
	for _, r := range c.Remove {
		had := len(n.Allow) + len(n.Deny) + len(n.Hold)
		if n.Allow, n.Deny, n.Hold = without(n.Allow, r), without(n.Deny, r), without(n.Hold, r); had == len(n.Allow)+len(n.Deny)+len(n.Hold) {
			return n, fault.NotFound.Errorf("the sandbox has no rule %q; `forkpen net ls` lists them, and `forkpen net deny` closes what any allows", r)
		}
	}
	changed := slices.Concat(c.Allow, c.Deny)
	n.Allow, n.Deny = append(without(n.Allow, changed...), c.Allow...), append(without(n.Deny, changed...), c.Deny...)
	return n.WithDefaults(), nil
}

// ChangeNetwork returns once the new policy holds, and every connection that it
// does not allow is closed. A sandbox that sleeps has it when it wakes.
func (s *Service) ChangeNetwork(ctx context.Context, p tenant.Principal, idOrName string, change NetworkChange) (store.Sandbox, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return sb, err
	}
	var before contract.Contract
	sb, err = s.whenSettled(ctx, sb, func(sb store.Sandbox) (_ store.Sandbox, err error) {
		before = sb.Contract
		c := store.Change{Due: due(sb), Sync: true}
		if sb.Contract.Network, err = change.apply(before.Network); err == nil {
			err = s.bindChange(ctx, &sb, change.Lenient)
		}
		if err == nil {
			sb.Contract.Network, err = s.acceptNetwork(sb.Tenant, sb.Contract.Network)
		}
		if err == nil && hasSecrets(sb.Contract) && !slices.Equal(before.Network.Headers, sb.Contract.Network.Headers) {
			var setup store.Setup
			setup, err = s.store.Setup(ctx, sb.ID)
			setup.Sponsor, c.Setup, err = p.Actor, &setup, first(err, s.secrets.Check(ctx, p, sb.Contract))
		}
		if err != nil {
			return sb, err
		}
		sb.Echo = maps.Collect(maps.All(sb.Echo))
		if delete(sb.Echo, EchoNetwork); change.Echo != "" {
			sb.Echo[EchoNetwork] = change.Echo
		}
		n := sb.Contract.Network
		c.Sandbox, c.Event = sb, store.Event{Type: "network.changed", Actor: p.Actor, Fields: map[string]string{"mode": n.Mode, "allow": fmt.Sprint(n.Allow), "deny": fmt.Sprint(n.Deny)}}
		return s.apply(ctx, c)
	})
	if err != nil || sb.State != store.Running {
		return sb, err
	}
	if err := s.enforce(sb); err != nil && !errors.Is(err, node.ErrUnknown) {
		return sb, err
	}
	// The guest is told of a new preset, and cannot hold up the change by not listening.
	was, now := &nodev1.Setup{Env: map[string]string{}}, &nodev1.Setup{Env: map[string]string{}}
	s.addNetwork(was, before)
	if s.addNetwork(now, sb.Contract); !proto.Equal(was, now) {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		_, _ = s.bind(ctx, sb, false) // or else it is when it next wakes
	}
	return sb, nil
}

// Secrets implements node.Control.
func (s *Service) Secrets(ctx context.Context, ref *nodev1.Ref, host string) (list []*nodev1.Secret, _ error) {
	sb, err := s.store.Sandbox(ctx, ref.Sandbox)
	if errors.Is(err, store.ErrNotFound) || err == nil && (over(sb) || sb.Epoch != ref.Epoch && sb.Step.Epoch != ref.Epoch) {
		return nil, nil
	}
	setup, setupErr := s.store.Setup(ctx, ref.Sandbox)
	if err = first(err, setupErr); err != nil {
		return nil, err
	}
	values, err := s.secrets.For(ctx, tenant.Acting(sb.Tenant, setup.Sponsor), sb.Contract, host)
	for _, v := range values {
		list = append(list, &nodev1.Secret{Name: v.Name, Value: v.Text, Version: v.Version, Placeholder: v.Placeholder})
	}
	return list, err
}
