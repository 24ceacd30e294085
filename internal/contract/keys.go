package contract

import (
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
)

// A key is one row of the format. Enforcing a new one takes a row here, and a
// field in Contract and in Override.
type key struct {
	path string
	// section is set for a key that holds other keys.
	section bool
	// read stores a value in its field, if it is of the right form and in range.
	read func(*Contract, *node) error
	// check applies the same range to the field, if it is given.
	check func(*Contract) error
	// For a section that is a list, add appends an empty item, and upTo returns
	// c with only its first n, if it has that many. The keys below a list, and
	// its own check, are about its last item.
	add, empty func(*Contract)
	// short, if set, reads an item that is text into the last.
	short func(*Contract, string) error
	upTo  func(c Contract, n int) (Contract, bool)
	// mistakenFor lists what other tools call it, for suggestions only.
	mistakenFor []string
}

// keys lists every key of the format, in the order of the documentation.
var keys []key

// They are set here because the short form of a rule is checked by them.
func init() { keys = allKeys() }

func allKeys() []key {
	return slices.Concat([]key{
		value("version", func(c *Contract) *int { return &c.Version }, readWhole, checkVersion),
		value("name", func(c *Contract) *string { return &c.Name }, readText, checkName),
		value("template", func(c *Contract) *string { return &c.Template }, readText, checkTemplate, "image"),
		value("isolation", func(c *Contract) *string { return &c.Isolation }, readText, checkIsolation, "runtime"),

		section("resources", "limits"),
		value("resources.cpu", func(c *Contract) *float64 { return &c.Resources.CPU }, readNumber, checkCPU, "cores", "vcpus"),
		value("resources.memory", func(c *Contract) *Size { return &c.Resources.Memory }, readSize, between(64*MiB, 4*TiB), "mem", "ram"),
		value("resources.disk", func(c *Contract) *Size { return &c.Resources.Disk }, readSize, between(16*MiB, 64*TiB), "storage"),
		value("resources.processes", func(c *Contract) *int { return &c.Resources.Processes }, readWhole, between(16, 32768), "pids", "threads"),
		value("resources.gpus", func(c *Contract) *Count { return &c.Resources.GPUs }, readCount, checkGPUs, "gpu", "accelerators"),

		section("state"),
		value("state.disk", func(c *Contract) *string { return &c.State.Disk }, readText, oneOf(Scratch, Durable), "durable", "persistent"),
		section("state.idle"),
		value("state.idle.after", func(c *Contract) *Duration { return &c.State.Idle.After }, readDuration, between(Duration(time.Second), 365*day)),
		value("state.idle.then", func(c *Contract) *string { return &c.State.Idle.Then }, readText, oneOf(Pause, Stop, Delete, Stay), "action"),
		value("state.on_timeout", func(c *Contract) *string { return &c.State.OnTimeout }, readText, oneOf(Delete, Pause, Stop)),
		value("state.wake", func(c *Contract) *string { return &c.State.Wake }, readWord, oneOf(WakeAlways, WakePaused, WakeNever)),
		value("state.on_wake", func(c *Contract) *string { return &c.State.OnWake }, readText, checkLine),
		value("state.keep", func(c *Contract) *Duration { return &c.State.Keep }, readDuration, between(Duration(time.Second), 36500*day), "retention"),

		list("mounts", func(c *Contract) *[]Mount { return &c.Mounts }, checkLastMount, "volumes"),
		value("mounts.volume", func(c *Contract) *string { return &last(c.Mounts).Volume }, readText, orAny(CheckPlainName)),
		value("mounts.host", func(c *Contract) *string { return &last(c.Mounts).Host }, readText, checkPath, "source"),
		value("mounts.path", func(c *Contract) *string { return &last(c.Mounts).Path }, readText, checkPath, "target"),
		value("mounts.read_only", func(c *Contract) *bool { return &last(c.Mounts).ReadOnly }, readBoolean, anyBoolean, "ro"),
		values("mounts.protect", func(c *Contract) *[]string { return &last(c.Mounts).Protect }, readText, checkProtected),

		list("services", func(c *Contract) *[]Service { return &c.Services }, checkLastService),
		value("services.name", func(c *Contract) *string { return &last(c.Services).Name }, readText, CheckPlainName),
		value("services.command", func(c *Contract) *string { return &last(c.Services).Command }, readText, checkLine, "cmd"),
		value("services.dir", func(c *Contract) *string { return &last(c.Services).Dir }, readText, checkLine, "workdir"),
		value("services.user", func(c *Contract) *string { return &last(c.Services).User }, readText, checkLine),

		section("network", "egress"),
		value("network.mode", func(c *Contract) *string { return &c.Network.Mode }, readText, oneOf(Closed, Ask, Open, Learn), "default"),
	}, ruleKeys("network.allow", func(c *Contract) *[]Rule { return &c.Network.Allow }), []key{
		value("network.allow.approval", func(c *Contract) *string { return &last(c.Network.Allow).Approval }, readWord, oneOf(Required)),
	}, ruleKeys("network.deny", func(c *Contract) *[]Rule { return &c.Network.Deny }), ruleKeys("network.hold", func(c *Contract) *[]Rule { return &c.Network.Hold }), []key{
		list("network.headers", func(c *Contract) *[]Header { return &c.Network.Headers }, checkLastHeader),
		value("network.headers.host", func(c *Contract) *string { return &last(c.Network.Headers).Host }, readHost, CheckHostPattern),
		value("network.headers.name", func(c *Contract) *string { return &last(c.Network.Headers).Name }, readText, checkHeaderName),
		value("network.headers.value", func(c *Contract) *string { return &last(c.Network.Headers).Value }, readText, checkHeaderValue),
		{path: "network.proxy", section: true, check: checkProxy},
		value("network.proxy.url", func(c *Contract) *string { return &c.Network.Proxy.URL }, readText, checkProxyURL, "address"),
		value("network.proxy.password", func(c *Contract) *string { return &c.Network.Proxy.Password }, readText, checkLine),
		value("network.proxy.ca", func(c *Contract) *string { return &c.Network.Proxy.CA }, readText, checkPEM),
		value("network.proxy.server_name", func(c *Contract) *string { return &c.Network.Proxy.ServerName }, readHost, checkHost),
		section("network.limits"),
		value("network.limits.connections", func(c *Contract) *int { return &c.Network.Limits.Connections }, readWhole, between(1, 4096)),
		value("network.limits.connection_rate", func(c *Contract) *int { return &c.Network.Limits.ConnectionRate }, readWhole, between(1, 10_000)),
		value("network.limits.bandwidth", func(c *Contract) *Size { return &c.Network.Limits.Bandwidth }, readSize, between(KiB, TiB)),
		value("network.limits.bytes", func(c *Contract) *Size { return &c.Network.Limits.Bytes }, readSize, between(KiB, 1024*TiB)),
		value("network.limits.approval_wait", func(c *Contract) *Duration { return &c.Network.Limits.ApprovalWait }, readDuration, between(Duration(time.Second), day)),

		shortList("secrets", func(c *Contract) *[]Secret { return &c.Secrets }, checkLastSecret, ParseSecret),
		value("secrets.name", func(c *Contract) *string { return &last(c.Secrets).Name }, readHost, orAny(CheckSecretName)),
		value("secrets.env", func(c *Contract) *string { return &last(c.Secrets).Env }, readText, checkVariable),
		values("secrets.hosts", func(c *Contract) *[]string { return &last(c.Secrets).Hosts }, readHost, CheckHostPattern),

		section("git"),
		list("git.push", func(c *Contract) *[]Push { return &c.Git.Push }, checkLastPush),
		value("git.push.repo", func(c *Contract) *string { return &last(c.Git.Push).Repo }, readText, checkRepo, "repository", "url", "remote"),
		valuesOrNone("git.push.refs", func(c *Contract) *[]string { return &last(c.Git.Push).Refs }, readText, checkRef),
		value("git.push.delete", func(c *Contract) *bool { return &last(c.Git.Push).Delete }, readBoolean, anyBoolean),

		section("ingress"),
		value("ingress.access", func(c *Contract) *string { return &c.Ingress.Access }, readText, oneOf(Private, Public), "public"),
		value("ingress.host", func(c *Contract) *string { return &c.Ingress.Host }, readText, checkIngressHost),
		values("ingress.https_ports", func(c *Contract) *[]int { return &c.Ingress.HTTPSPorts }, readWhole, between(1, 65535)),

		section("budget"),
		value("budget.time", func(c *Contract) *Duration { return &c.Budget.Time }, readDuration, between(Duration(time.Second), 365*day), "timeout", "ttl"),
		value("budget.cpu_time", func(c *Contract) *Duration { return &c.Budget.CPUTime }, readDuration, between(Duration(time.Second), 36500*day)),
		value("budget.egress", func(c *Contract) *Size { return &c.Budget.Egress }, readSize, between(KiB, 1024*TiB)),
		value("budget.forks", func(c *Contract) *Count { return &c.Budget.Forks }, readCount, checkForks),
		value("budget.cost", func(c *Contract) *float64 { return &c.Budget.Cost }, readCost, checkCost, "price", "usd"),

		section("evidence"),
		values("evidence.artifacts", func(c *Contract) *[]string { return &c.Evidence.Artifacts }, readText, checkPattern),
		value("evidence.diff", func(c *Contract) *bool { return &c.Evidence.Diff }, readBoolean, anyBoolean),
		value("evidence.executions", func(c *Contract) *bool { return &c.Evidence.Executions }, readBoolean, anyBoolean, "trace", "exec"),
		values("evidence.model_hosts", func(c *Contract) *[]string { return &c.Evidence.ModelHosts }, readHost, CheckHostPattern),
	}, functionKeys())
}

func anyBoolean(bool) error { return nil }

func ruleKeys(path string, rules func(*Contract) *[]Rule) []key {
	rule := func(c *Contract) *Rule { return last(*rules(c)) }
	return []key{
		shortList(path, rules, checkLastRule, ParseRule),
		value(path+".preset", func(c *Contract) *string { return &rule(c).Preset }, readText, checkPreset),
		value(path+".host", func(c *Contract) *string { return &rule(c).Host }, readHost, checkHost, "domain", "ip", "cidr"),
		values(path+".ports", func(c *Contract) *[]Ports { return &rule(c).Ports }, readPorts, checkPorts),
		values(path+".methods", func(c *Contract) *[]string { return &rule(c).Methods }, readMethod, checkMethod),
		values(path+".paths", func(c *Contract) *[]string { return &rule(c).Paths }, readText, checkURLPath),
	}
}

// value makes a key that holds one value. check must refuse the zero value,
// which would pass for one that was not given.
func value[T comparable](path string, field func(*Contract) *T, read func(*node) (T, error), check func(T) error, mistakenFor ...string) key {
	return key{
		path:        path,
		mistakenFor: mistakenFor,
		read: func(c *Contract, n *node) error {
			v, err := read(n)
			if err != nil {
				return err
			}
			*field(c) = v
			return check(v)
		},
		check: func(c *Contract) error {
			var notGiven T
			if v := *field(c); v != notGiven {
				return check(v)
			}
			return nil
		},
	}
}

const maxValues = 256

// values makes a key that holds a list of values, or one alone. The list may not
// be empty: that would mean "none" to its writer, and "any" to the server.
func values[T any](path string, field func(*Contract) *[]T, read func(*node) (T, error), check func(T) error) key {
	return valuesFrom(1, path, field, read, check)
}

// valuesOrNone is values for a key that must be given, so that an empty list can only mean "none".
func valuesOrNone[T any](path string, field func(*Contract) *[]T, read func(*node) (T, error), check func(T) error) key {
	return valuesFrom(0, path, field, read, check)
}

func valuesFrom[T any](least int, path string, field func(*Contract) *[]T, read func(*node) (T, error), check func(T) error) key {
	k := key{path: path}
	k.check = func(c *Contract) (err error) {
		items := *field(c)
		if items != nil && len(items) < least || len(items) > maxValues {
			return fault.Invalid.Errorf("needs %d to 256 values; or else remove the key", least)
		}
		for i := 0; i < len(items) && err == nil; i++ {
			err = check(items[i])
		}
		return err
	}
	k.read = func(c *Contract, n *node) error {
		items := n.items
		if *field(c) = []T{}; n.kind != kindList {
			items = []*node{n}
		}
		for _, item := range items {
			v, err := read(item)
			if *field(c) = append(*field(c), v); err != nil {
				return err
			}
		}
		return k.check(c)
	}
	return k
}

func section(path string, mistakenFor ...string) key {
	return key{path: path, section: true, mistakenFor: mistakenFor}
}

func list[T any](path string, field func(*Contract) *[]T, checkLast func([]T) error, mistakenFor ...string) key {
	k := section(path, mistakenFor...)
	k.add = func(c *Contract) { *field(c) = append(*field(c), *new(T)) }
	k.empty = func(c *Contract) { *field(c) = []T{} }
	k.check = func(c *Contract) error { return checkLast(*field(c)) }
	k.upTo = func(c Contract, n int) (Contract, bool) {
		items := field(&c)
		if n > len(*items) {
			return c, false
		}
		*items = (*items)[:n]
		return c, true
	}
	return k
}

// shortList is list for items that may also be written as text.
func shortList[T any](path string, field func(*Contract) *[]T, checkLast func([]T) error, parse func(string) (T, error)) key {
	k := list(path, field, checkLast)
	k.short = func(c *Contract, text string) (err error) {
		*last(*field(c)), err = parse(text)
		return err
	}
	return k
}

func last[T any](items []T) *T { return &items[len(items)-1] }

// validate checks k in c: for a list, or a key below one, in each item.
func (k *key) validate(c Contract) (err error) {
	if k.check == nil {
		return nil
	}
	var upTo func(Contract, int) (Contract, bool)
	for i := range keys {
		if list := &keys[i]; list.upTo != nil && (list == k || strings.HasPrefix(k.path, list.path) && k.path[len(list.path)] == '.') {
			upTo = list.upTo
		}
	}
	if upTo == nil {
		err = k.check(&c)
	} else {
		for n := 1; err == nil; n++ {
			part, ok := upTo(c, n)
			if !ok {
				break
			}
			err = k.check(&part)
		}
	}
	if err != nil {
		return prefixed(k.path, err)
	}
	return nil
}

// split returns the path of the section that holds k, and k's name in it.
func (k *key) split() (section, name string) {
	dot := strings.LastIndexByte(k.path, '.')
	return k.path[:max(dot, 0)], k.path[dot+1:]
}

func findKey(section, name string) *key {
	for i := range keys {
		if s, n := keys[i].split(); s == section && n == name {
			return &keys[i]
		}
	}
	return nil
}

// keysIn lists the keys of a section, for a message.
func keysIn(section string) string {
	var names []string
	for i := range keys {
		if s, name := keys[i].split(); s == section {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
