package contract

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/redact"
)

// A ceiling is a contract that others must stay under. As in any contract, what
// it does not grant is not there: network, pushes, secrets, mounts, GPUs and public ports. An
// amount that it does not give is not limited. Its evidence is a floor.

// Any stands, in a ceiling, for every secret or volume.
const Any = "*"

func orAny(check func(string) error) func(string) error {
	return func(name string) error {
		if name == Any {
			return nil
		}
		return check(name)
	}
}

// ParseCeiling is Parse for a contract that is to be a ceiling.
func ParseCeiling(name string, data []byte) (Contract, error) {
	c, err := Parse(name, data)
	if n := c.Network; err == nil && (n.Headers != nil || n.Proxy.URL != "") {
		err = fault.Invalid.Errorf("network.headers and network.proxy cannot be in a ceiling; give them to each sandbox")
	} else if err == nil && c.Functions != nil {
		err = fault.Invalid.Errorf("functions cannot be in a ceiling, whose network and secrets bind them; give them to each sandbox")
	}
	return c, err
}

// An Excess is one way in which a contract is wider than another.
type Excess struct {
	Key string `json:"key"`
	// Has is what the wider one has there, and Limit what the other does.
	Has   string `json:"has"`
	Limit string `json:"limit"`
	// Unsaid is set if the wider one merely leaves a limit out, which Narrow then puts in.
	Unsaid bool `json:"-"`
}

func (e Excess) String() string { return fmt.Sprintf("%s is %s, and was %s", e.Key, e.Has, e.Limit) }

type excesses []Excess

func (list *excesses) add(key string, has, limit any) {
	*list = append(*list, Excess{key, fmt.Sprint(has), fmt.Sprint(limit), false})
}

func (list *excesses) lacks(key, has string, limit any) {
	*list = append(*list, Excess{key, has, fmt.Sprint(limit), true})
}

// An amount is a key of which more is wider.
type amount struct {
	excess func(c, ceiling *Contract, list *excesses)
	narrow func(c, ceiling *Contract)
}

func amountAt[T cmp.Ordered](key string, field func(*Contract) *T) amount {
	var unlimited T
	return amount{func(c, ceiling *Contract, list *excesses) {
		if has, limit := *field(c), *field(ceiling); limit != unlimited && has == unlimited {
			list.lacks(key, "not limited", limit)
		} else if limit != unlimited && has > limit {
			list.add(key, has, limit)
		}
	}, func(c, ceiling *Contract) {
		if has, limit := field(c), *field(ceiling); limit != unlimited && (*has == unlimited || *has > limit) {
			*has = limit
		}
	}}
}

var amounts = []amount{
	amountAt("resources.cpu", func(c *Contract) *float64 { return &c.Resources.CPU }),
	amountAt("resources.memory", func(c *Contract) *Size { return &c.Resources.Memory }),
	amountAt("resources.disk", func(c *Contract) *Size { return &c.Resources.Disk }),
	amountAt("resources.processes", func(c *Contract) *int { return &c.Resources.Processes }),
	gpuGrant,
	isolationChoice,
	amountAt("state.keep", func(c *Contract) *Duration { return &c.State.Keep }),
	amountAt("network.limits.connections", func(c *Contract) *int { return &c.Network.Limits.Connections }),
	amountAt("network.limits.connection_rate", func(c *Contract) *int { return &c.Network.Limits.ConnectionRate }),
	amountAt("network.limits.bandwidth", func(c *Contract) *Size { return &c.Network.Limits.Bandwidth }),
	amountAt("network.limits.bytes", func(c *Contract) *Size { return &c.Network.Limits.Bytes }),
	amountAt("network.limits.approval_wait", func(c *Contract) *Duration { return &c.Network.Limits.ApprovalWait }),
	amountAt("budget.time", func(c *Contract) *Duration { return &c.Budget.Time }),
	amountAt("budget.cpu_time", func(c *Contract) *Duration { return &c.Budget.CPUTime }),
	amountAt("budget.egress", func(c *Contract) *Size { return &c.Budget.Egress }),
	amountAt("budget.forks", func(c *Contract) *Count { return &c.Budget.Forks }),
	amountAt("budget.cost", func(c *Contract) *float64 { return &c.Budget.Cost }),
}

// reach orders the modes.
func reach(mode string) int { return map[string]int{Ask: 1, Open: 2, Learn: 2}[mode] }

func (n Network) open() bool { return reach(n.Mode) == reach(Open) }

// grants reports whether n allows all that r does, or holds it as r would.
func (n Network) grants(r Rule) bool {
	r = r.with(webPorts...)
	return n.open() || n.Mode == Ask && r.Approval != "" || anyCovers(n.Allow, webPorts, r)
}

var allPorts = []Ports{AllPorts}

// templateCovers lets a name with no tag stand for all its builds.
func templateCovers(outer, inner string) bool {
	return outer == "" || inner == outer || strings.HasPrefix(inner, outer+":") && !strings.Contains(outer, ":")
}

// secretHosts returns where c lets a secret go, which is nil for wherever it may.
func (c Contract) secretHosts(name string) (hosts []string, has bool) {
	for _, s := range c.Secrets {
		if s.Name == name || s.Name == Any {
			if has = true; s.Hosts == nil {
				return nil, true
			}
			hosts = append(hosts, s.Hosts...)
		}
	}
	for _, h := range c.Network.Headers {
		if slices.Contains(h.Secrets(), name) {
			hosts, has = append(hosts, h.Host), true
		}
	}
	return hosts, has
}

// strayIn returns a secret of a header's that c does not let go there, or "".
func (c Contract) strayIn(h Header) string {
	for _, name := range h.Secrets() {
		if hosts, has := c.secretHosts(name); !has || !allCovered(hosts, []string{h.Host}, hostCovers) {
			return name
		}
	}
	return ""
}

// MayMount reports whether c, as a ceiling, allows a mount.
func (c Contract) MayMount(m Mount) bool {
	return slices.ContainsFunc(c.Mounts, func(outer Mount) bool { return outer.covers(m) && (m.ReadOnly || !outer.ReadOnly) })
}

// Wider lists each way in which c allows more than another contract. It may list what only seems to.
func (c Contract) Wider(than Contract) []Excess {
	var list excesses
	if c.Template == "" && than.Template != "" {
		list.lacks("template", "any", than.Template)
	} else if !templateCovers(than.Template, c.Template) {
		list.add("template", c.Template, than.Template)
	}
	if c.State.Disk == "" && than.State.Disk == Scratch {
		list.lacks("state.disk", "any", Scratch)
	} else if c.Durable() && than.State.Disk == Scratch {
		list.add("state.disk", Durable, Scratch)
	}
	for _, a := range amounts {
		a.excess(&c, &than, &list)
	}
	for _, m := range c.Mounts {
		if !than.MayMount(m) {
			list.add("mounts", "with "+m.String(), "without it")
		}
	}
	list.network(c.Network, than.Network, c.Git.Grants())
	list.git(c, than)
	for _, h := range c.Network.Headers {
		if name := than.strayIn(h); name != "" {
			list.add("network.headers", "with secret "+name+" for "+h.Host, "without it")
		}
	}
	for _, s := range c.Secrets {
		switch hosts, has := than.secretHosts(s.Name); {
		case !has:
			list.add("secrets", "with "+s.Name, "without it")
		case s.Hosts == nil && hosts != nil:
			list.lacks("secrets.hosts", "any of "+s.Name+"'s own", hosts)
		case !allCovered(hosts, s.Hosts, hostCovers):
			list.add("secrets.hosts", s.Hosts, hosts)
		}
	}
	if c.Ingress.Access == Public && than.Ingress.Access != Public {
		list.add("ingress.access", Public, Private)
	}
	for _, pattern := range missing(c.Evidence.Artifacts, than.Evidence.Artifacts) {
		list.lacks("evidence.artifacts", "without "+pattern, "with it")
	}
	for _, host := range missing(c.Evidence.ModelHosts, than.Evidence.ModelHosts) {
		list.lacks("evidence.model_hosts", "without "+host, "with it")
	}
	if than.Evidence.Diff && !c.Evidence.Diff {
		list.lacks("evidence.diff", "false", true)
	}
	if than.Evidence.Executions && !c.Evidence.Executions {
		list.lacks("evidence.executions", "false", true)
	}
	return list
}

func (list *excesses) network(n, than Network, pushes bool) {
	if reach(n.Mode) > reach(than.Mode) {
		list.add("network.mode", n.Mode, cmp.Or(than.Mode, Closed))
	}
	for _, r := range n.Allow {
		if !than.grants(r) {
			list.add("network.allow", "with "+r.String(), "without it")
		} else if r := r.with(webPorts...); anyCovers(than.Deny, allPorts, r) && !anyCovers(n.Deny, allPorts, r) {
			list.add("network.allow", "with "+r.String(), "denying it")
		}
	}
	if n.proxyUndoes(than) {
		list.add("network.proxy", "set, and sees all traffic", "without it")
	}
	if n.reachesNothing() && !pushes {
		return
	}
	for _, r := range lacking(n.Deny, than.Deny) {
		list.lacks("network.deny", "without "+r.String(), "with it")
	}
	for _, r := range lacking(slices.Concat(n.Holds(), n.Deny), than.Holds()) {
		list.lacks("network.hold", "without approval for "+r.String(), "with it")
	}
}

// mayProxy reports whether n has no rule that a proxy, which goes where it likes, would undo.
func (n Network) mayProxy() bool { return n.open() && len(n.Deny)+len(n.Holds()) == 0 }

func (n Network) proxyUndoes(ceiling Network) bool {
	return n.Proxy != ceiling.Proxy && n.Proxy.URL != "" && !ceiling.mayProxy()
}

func (n Network) reachesNothing() bool { return reach(n.Mode) == 0 && len(n.Allow) == 0 }

// lacking returns those of want that no rule of have covers.
func lacking(have, want []Rule) []Rule {
	return slices.DeleteFunc(slices.Clone(want), func(r Rule) bool { return anyCovers(have, allPorts, r.with(AllPorts)) })
}

// Narrow returns c with all taken away that a ceiling does not allow, and all
// put in that it demands. The result is Wider than neither, but for another template.
func (c Contract) Narrow(ceiling Contract) Contract {
	if c.Template == "" || !templateCovers(ceiling.Template, c.Template) {
		c.Template = ceiling.Template
	}
	if ceiling.State.Disk == Scratch {
		c.State.Disk = Scratch
	}
	for _, a := range amounts {
		a.narrow(&c, &ceiling)
	}
	c.Mounts = keep(c.Mounts, func(m *Mount) bool { return ceiling.MayMount(*m) })
	if c.Git = c.narrowGit(ceiling); c.Network.proxyUndoes(ceiling.Network) {
		// Its traffic was to leave only through the proxy.
		c.Network, c.Git.Push = Network{Mode: Closed, Limits: c.Network.Limits}, keep(c.Git.Push, func(p *Push) bool { p.Refs = []string{}; return true })
	} else {
		c.Network = c.Network.narrow(ceiling.Network, c.Git.Grants())
	}
	c.Network.Headers = keep(c.Network.Headers, func(h *Header) bool { return ceiling.strayIn(*h) == "" })
	c.Secrets = keep(c.Secrets, func(s *Secret) (ok bool) {
		hosts, has := ceiling.secretHosts(s.Name)
		s.Hosts, ok = common(s.Hosts, hosts, hostCovers)
		return has && ok
	})
	if c.Ingress.Access == Public && ceiling.Ingress.Access != Public {
		c.Ingress.Access = Private
	}
	c.Evidence.Artifacts = append(slices.Clip(c.Evidence.Artifacts), missing(c.Evidence.Artifacts, ceiling.Evidence.Artifacts)...)
	c.Evidence.ModelHosts = append(slices.Clip(c.Evidence.ModelHosts), missing(c.Evidence.ModelHosts, ceiling.Evidence.ModelHosts)...)
	c.Evidence.Diff, c.Evidence.Executions = c.Evidence.Diff || ceiling.Evidence.Diff, c.Evidence.Executions || ceiling.Evidence.Executions
	return c
}

// missing returns those of wanted that are not in list, each once.
func missing(list, wanted []string) (lacking []string) {
	for _, item := range wanted {
		if !slices.Contains(list, item) && !slices.Contains(lacking, item) {
			lacking = append(lacking, item)
		}
	}
	return lacking
}

// keep returns a new list of the items that f keeps, as it leaves them.
func keep[T any](list []T, f func(*T) bool) (kept []T) {
	if list != nil {
		kept = []T{}
	}
	for _, item := range list {
		if f(&item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (n Network) narrow(ceiling Network, pushes bool) Network {
	was := n
	if reach(n.Mode) > reach(ceiling.Mode) {
		n.Mode = cmp.Or(ceiling.Mode, Closed)
	}
	n.Allow = keep(n.Allow, func(r *Rule) bool { return ceiling.grants(*r) })
	add := func(r Rule) {
		if len(n.Allow) < maxRules && !anyCovers(n.Allow, webPorts, r.with(webPorts...)) {
			n.Allow = append(n.Allow, r)
		}
	}
	for _, outer := range ceiling.Allow {
		if was.Mode == Ask {
			outer.Approval = Required
		}
		if reach(was.Mode) > reach(n.Mode) {
			add(outer)
		}
	}
	for _, own := range was.Allow {
		for _, outer := range ceiling.Allow {
			if both, ok := overlap(own, outer); ok {
				add(both)
			}
		}
	}
	if n.reachesNothing() && !pushes {
		return n
	}
	n.Deny = append(slices.Clip(n.Deny), lacking(n.Deny, ceiling.Deny)...)
	n.Hold = append(slices.Clip(n.Hold), lacking(slices.Concat(n.Holds(), n.Deny), slices.Concat(was.Holds(), ceiling.Holds()))...)
	return n
}

// Habits returns the keys of c that set no limit. In a ceiling they are what a sandbox gets if it does not say.
func (c Contract) Habits() Contract {
	s := c.State
	return Contract{
		Name: c.Name, Template: c.Template, Services: c.Services, Ingress: Ingress{Host: c.Ingress.Host, HTTPSPorts: c.Ingress.HTTPSPorts},
		State: State{Idle: s.Idle, OnTimeout: s.OnTimeout, Wake: s.Wake, OnWake: s.OnWake},
	}
}

// Redacted returns c without what may be a credential, for those who are only to read it.
func (c Contract) Redacted() Contract {
	const hidden = "[redacted]"
	c.Network.Headers = keep(c.Network.Headers, func(h *Header) bool {
		if rest := strings.TrimSpace(SecretReference.ReplaceAllString(h.Value, "")); h.Secrets() == nil || len(rest) > len("Bearer") {
			h.Value = strings.Join(append(SecretReference.FindAllString(h.Value, -1), hidden), " ")
		}
		return true
	})
	c.State.OnWake = redact.Text(c.State.OnWake)
	c.Services = keep(c.Services, func(s *Service) bool { s.Command = redact.Text(s.Command); return true })
	c.Functions = keep(c.Functions, func(f *Function) bool {
		f.URL, f.MCP.URL, f.MCP.Command = redact.Text(f.URL), redact.Text(f.MCP.URL), redact.Text(f.MCP.Command)
		return true
	})
	if c.Network.Proxy.Password != "" {
		c.Network.Proxy.Password = hidden
	}
	return c
}
