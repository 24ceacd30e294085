package contract

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/plain"
)

// Presets are the names that stand for several hosts. The server knows which.
var Presets = strings.Fields("pip npm go cargo conda apt github dockerhub anthropic openai gemini mistral openrouter")

// A Rule picks connections, or with Methods or Paths only some HTTP requests on them.
type Rule struct {
	Preset string `json:"preset,omitzero"`
	// Host is a name, "*.name" for all below it, "*" for every name, an address, or a range of them.
	Host string `json:"host,omitzero"`
	// Ports are by default 80 and 443 in a rule that allows, and all in one that denies.
	Ports   []Ports  `json:"ports,omitzero"`
	Methods []string `json:"methods,omitzero"`
	// In a path, "*" stands for any text.
	Paths []string `json:"paths,omitzero"`
	// Approval, in a rule that allows, has each of its requests held for a person.
	Approval string `json:"approval,omitzero"`
}

// Required is the one value of Rule.Approval.
const Required = "required"

var webPorts = []Ports{"80", "443"}

// Ports are one port, or a range such as "8000-8999".
type Ports string

// AllPorts is the widest range.
const AllPorts Ports = "1-65535"

// Range returns the first and the last, which are zero if p is not valid.
func (p Ports) Range() (first, last uint16) {
	from, to, isRange := strings.Cut(string(p), "-")
	if !isRange {
		to = from
	}
	a, errA := strconv.ParseUint(from, 10, 16)
	b, errB := strconv.ParseUint(to, 10, 16)
	if errA != nil || errB != nil || from[0] == '0' || to[0] == '0' || a > b {
		return 0, 0
	}
	return uint16(a), uint16(b)
}

func checkPorts(p Ports) error {
	if first, _ := p.Range(); first == 0 {
		return fault.Invalid.Errorf("%s is not a port from 1 to 65535, or a range such as 8000-8999", quote(string(p)))
	}
	return nil
}

// ForRequests reports whether r picks HTTP requests, and not whole connections.
func (r Rule) ForRequests() bool { return len(r.Methods)+len(r.Paths) > 0 }

var (
	hostLabel  = plain.Lazy(`^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?$`)
	httpMethod = plain.Lazy(`^[A-Z][A-Z-]{0,31}$`)
)

// CleanHost returns the one way in which a host is written in a contract, and compared.
func CleanHost(host string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' { // and not the Kelvin sign
			r += 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(host, "."))
}

// IsHostName reports whether a clean host is a name. What some resolver could read as an address, such as 127.1, is none.
func IsHostName(host string) bool {
	labels := strings.Split(host, ".")
	top := labels[len(labels)-1]
	return len(host) <= 253 && strings.Trim(top, "0123456789") != "" && !strings.HasPrefix(top, "0x") &&
		!slices.ContainsFunc(labels, func(label string) bool { return !hostLabel.MatchString(label) })
}

// AddressRange reads a host that is an address or a range.
func AddressRange(host string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(host)
	if addr, addrErr := netip.ParseAddr(host); addrErr == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	return prefix.Masked(), err == nil && !prefix.Addr().Is4In6()
}

// MatchName reports whether a name, or a wildcard, is among those of a pattern.
func MatchName(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == name || wild && strings.HasSuffix(name, suffix)
}

// CheckHostPattern returns a fault.Invalid unless host is a name or "*.name".
func CheckHostPattern(host string) error {
	switch {
	case IsHostName(strings.TrimPrefix(host, "*.")):
		return nil
	case strings.Contains(host, "://") || strings.ContainsAny(host, "/:"):
		return fault.Invalid.Errorf("%s is more than a host; leave out any scheme, port and path", quote(host))
	case strings.Contains(host, "*"):
		return fault.Invalid.Errorf(`%s: "*" can stand only at the start, as in "*.example.com"`, quote(host))
	}
	return fault.Invalid.Errorf("%s is not a host name; write one like example.com, and an international one in its xn-- form", quote(host))
}

func checkHost(host string) error {
	if _, ok := AddressRange(host); ok || host == "*" {
		return nil
	} else if strings.Trim(host, "0123456789./") == "" || strings.Count(host, ":") > 1 {
		return fault.Invalid.Errorf("%s is not an address or a range; write one like 203.0.113.7 or 203.0.113.0/24", quote(host))
	}
	return CheckHostPattern(host)
}

func checkMethod(method string) error {
	if !httpMethod.MatchString(method) {
		return fault.Invalid.Errorf("%s is not an HTTP method, such as GET; leave the methods out to mean all", quote(method))
	}
	return nil
}

func checkURLPath(p string) error {
	if !strings.HasPrefix(p, "/") || len(p) > 1024 || !isPrintable(p) || strings.Contains(p, "?") || slices.Contains(strings.Split(p, "/"), "..") {
		return fault.Invalid.Errorf(`%s is not a path: start it with "/", and leave out ".." and any query`, quote(p))
	}
	return nil
}

func checkPreset(name string) error {
	if !slices.Contains(Presets, name) {
		return fault.Invalid.Errorf("there is no preset %s; use %s", quote(name), strings.Join(Presets, ", "))
	}
	return nil
}

const maxRules = 1000

func checkLastRule(rules []Rule) error {
	switch r := *last(rules); {
	case len(rules) > maxRules:
		return fault.Invalid.Errorf("there may be %d rules", maxRules)
	case (r.Preset == "") == (r.Host == ""):
		return fault.Invalid.Errorf("each rule needs either a host or a preset")
	case r.Preset != "" && r.Ports != nil:
		return fault.Invalid.Errorf("a preset brings its own ports")
	}
	return nil
}

// ParseRule reads a rule's short form: a preset, or [METHOD,... ][http[s]://]HOST[:PORTS,...][/PATH].
func ParseRule(text string) (r Rule, err error) {
	rest := strings.TrimSpace(text)
	if methods, after, ok := strings.Cut(rest, " "); ok && !strings.Contains(methods, "/") {
		r.Methods, rest = strings.Split(strings.ToUpper(methods), ","), strings.TrimSpace(after)
	}
	scheme, after, hasScheme := strings.Cut(rest, "://")
	if port := map[string]Ports{"http": "80", "https": "443"}[strings.ToLower(scheme)]; hasScheme && port != "" {
		r.Ports, rest = []Ports{port}, after
	} else if hasScheme && !strings.Contains(scheme, "/") {
		return r, fault.Invalid.Errorf("%s: for what is not HTTP, write HOST:PORT", quote(text))
	}
	if _, isRange := AddressRange(rest); isRange {
		r.Host = CleanHost(rest)
	} else if parts := shortRule.FindStringSubmatch(rest); parts == nil {
		return r, fault.Invalid.Errorf("%s is not a rule; write one like pip, example.com, db.example.com:5432 or 'GET https://example.com/api/*'", quote(text))
	} else {
		if r.Host = CleanHost(strings.Trim(parts[1], "[]")); parts[2] != "" {
			r.Ports = nil
			for port := range strings.SplitSeq(parts[2], ",") {
				r.Ports = append(r.Ports, Ports(port))
			}
		}
		if parts[3] != "" && (parts[3] != "/" || r.Methods != nil) { // as a browser shows a site
			r.Paths = parts[3:]
		}
	}
	// A word alone is far more often a misspelt preset than a host.
	if r.Ports == nil && r.Host != "*" && !strings.ContainsAny(r.Host, ".:") {
		r.Preset, r.Host = r.Host, ""
	}
	if err := (Contract{Network: Network{Allow: []Rule{r}}}).Validate(); err != nil {
		_, problem, _ := strings.Cut(err.Error(), ": ")
		return r, fault.Invalid.Errorf("%s", problem)
	}
	return r, nil
}

var shortRule = regexp.MustCompile(`^(\[[^]]+\]|[0-9.]+/[0-9]+\b|[^:/]+)(?::([^/]+))?(/.*)?$`)

// String returns r's short form. With several paths it is only for reading.
func (r Rule) String() string {
	text := r.Preset + r.Host
	if _, isRange := AddressRange(text); strings.Contains(text, ":") && r.Ports != nil || isRange && r.Paths != nil {
		text = "[" + text + "]"
	}
	for i, ports := range r.Ports {
		text += []string{":", ","}[min(i, 1)] + string(ports)
	}
	return strings.TrimSpace(strings.Join(r.Methods, ",") + " " + text + strings.Join(r.Paths, " "))
}
