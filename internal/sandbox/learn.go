package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// exactPaths is how many paths a learned rule lists before it takes wildcards.
const exactPaths = 12

// Learn returns a sandbox's contract with the narrowest network that allows all
// that it has reached, as YAML. With hostsOnly, no rule has methods or paths.
func (s *Service) Learn(ctx context.Context, p tenant.Principal, idOrName string, hostsOnly bool) (string, error) {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err = first(err, s.on(sb).Flush(ctx)); err != nil {
		return "", err
	}
	t, err := s.store.Traffic(ctx, sb.ID, 0, 2*maxLoggedHosts)
	if err != nil {
		return "", err
	}
	c, note := tenant.Shown(p, sb.Contract), ""
	if slices.ContainsFunc(t.Decisions, func(d store.Decision) bool { return d.Allowed && d.Host == "" }) {
		note = "# The sandbox did more than its log could hold, so this may allow too little.\n"
	}
	// A preset that was used stays: it also points the guest's client at its registry.
	var presets []contract.Rule
	for _, r := range c.Network.Allow {
		had := len(t.Decisions)
		if t.Decisions = slices.DeleteFunc(t.Decisions, func(d store.Decision) bool { return r.Preset != "" && d.Reason == "allow "+r.String() }); len(t.Decisions) < had {
			presets = append(presets, r)
		}
	}
	c.Network.Mode, c.Network.Allow = contract.Closed, append(presets, narrowest(t.Decisions, hostsOnly)...)
	text, err := c.YAML()
	return note + string(text), err
}

func narrowest(decisions []store.Decision, hostsOnly bool) (rules []contract.Rule) {
	type place struct {
		host string
		port uint32
	}
	paths := map[place]map[string][]string{} // by method, where "" is the whole connection
	for _, d := range decisions {
		if at := (place{d.Host, d.Port}); d.Allowed && d.Host != "" && !strings.Contains(d.Reason, egress.Failed) {
			if paths[at] == nil {
				paths[at] = map[string][]string{}
			}
			if hostsOnly || (contract.Contract{Network: contract.Network{Allow: []contract.Rule{{Host: "*", Methods: []string{d.Method}}}}}).Validate() != nil {
				d.Method = ""
			}
			paths[at][d.Method] = append(paths[at][d.Method], pathPattern(d.Path))
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(paths), func(a, b place) int { return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.port, b.port)) }) {
		rule := contract.Rule{Host: at.host, Ports: []contract.Ports{contract.Ports(fmt.Sprint(at.port))}}
		if paths[at][""] != nil {
			rules = append(rules, rule)
			continue
		}
		for _, method := range slices.Sorted(maps.Keys(paths[at])) {
			rule.Methods, rule.Paths = []string{method}, fewPaths(paths[at][method])
			rules = append(rules, rule)
		}
	}
	return rules
}

// pathPattern ends a path with a wildcard where the log or a rule cannot have it exactly.
func pathPattern(path string) string {
	if end := strings.IndexFunc(path, func(r rune) bool {
		return r == '?' || r == '…' || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	}); end >= 0 {
		path = path[:end] + "*"
	}
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "..") {
		path, _, _ = strings.Cut("/"+strings.TrimLeft(path, "/*"), "..")
		return path + "*"
	}
	return path
}

// fewPaths cuts the deepest of them back to a wildcard until they are few.
func fewPaths(paths []string) []string {
	for depth := 16; ; depth-- {
		if paths = slices.Compact(slices.Sorted(slices.Values(paths))); len(paths) <= exactPaths {
			return paths
		}
		for i, path := range paths {
			if parts := strings.Split(path, "/"); len(parts) > depth {
				paths[i] = strings.Join(parts[:depth], "/") + "/*"
			}
		}
	}
}
