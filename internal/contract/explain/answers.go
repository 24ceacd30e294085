package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/forkpen/forkpen/internal/contract"
)

func runs(c contract.Contract, given contract.Resources) (l lines) {
	r := c.Resources
	l.add("Any program, also as the sandbox's root, on the template %s. It has a kernel of its own, %s.", c.Template, pick(c.IsVM(), "Linux, in a virtual machine", "gVisor"))
	l.add("It may hold %s, %s of memory, %s of disk and %d processes.", counted(r.CPU, "core"), r.Memory, r.Disk, r.Processes)
	l.addIf(c.HasGPUs(), "It has %s to itself, and so reaches the machine's NVIDIA driver, which is outside gVisor. Its memory cannot be saved.", counted(r.GPUs.Int(), "GPU"))
	l.addIf(given != r && c.Template != contract.Contract{}.WithDefaults().Template, "Where the contract does not give one of those, the template may have a default of its own.")
	name, _, _ := strings.Cut(c.Template, ":")
	l.addIf(name == "desktop" || name == "browser", "It has a screen and a web browser, which whoever may use the sandbox can see and work. The browser keeps its logins, and so do forks and snapshots.")
	for _, s := range c.Services {
		l.add("The service %s is kept running: %q.", s.Name, s.Command)
	}
	for _, f := range c.Redacted().Functions {
		l.addIf(f.URL != "", "Programs of the micro runtime may call %s, which is %s %q, if the network allows that.", f.Name, cmp.Or(f.Method, "GET"), f.URL)
		l.addIf(f.URL == "", "Programs of the micro runtime may call %s of the MCP server %q, as %s.",
			cmp.Or(strings.Join(f.MCP.Tools, ", "), "every tool"), f.MCP.Command+f.MCP.URL, f.Name)
	}
	l.addIf(c.State.OnWake != "", "Each time that it wakes, this runs: %q.", c.State.OnWake)
	return l
}

func reaches(c contract.Contract) (l lines) {
	n := c.Network
	for _, r := range n.Allow {
		l.add("It may reach %s%s.", describe(r, "ports 80 and 443"), pick(r.Approval != "", ", each time that a person approves", ""))
	}
	for _, p := range c.Git.Push {
		l.addIf(p.Grants(), "It may push to %s of %s, by force too, and %s.", join(p.Refs, "and"), p.Repo, pick(p.Delete, "delete them", "delete none of them"))
	}
	l.addIf(c.Git.Push != nil, "%s is refused at each host whose requests the gateway reads, which it does for those of git.push and of its secrets. To these it can speak only HTTP, so no SSH.",
		pick(c.Git.Grants(), "Any other push", "Every push"))
	switch {
	case isOpen(n):
		l.add("It may reach the whole public internet, and no private address that the operator has not opened.")
		l.addIf(n.Mode == contract.Learn, "Every HTTP request is logged, to make a contract from.")
	case n.Mode == contract.Ask:
		l.add("%s HTTP request to the public internet is held until a person approves it. All else is refused.", pick(len(n.Allow) > 0, "Any other", "Each"))
	default:
		l.either(hasNetwork(c), "All else on the network is refused.", "Nothing on the network: no host, and no name server.")
	}
	if hasNetwork(c) {
		for _, r := range n.Deny {
			l.add("Whatever allows it, it may not reach %s.", describe(r, "any port"))
		}
		for _, r := range n.Hold {
			l.add("Whatever allows it, it needs a person's approval for %s.", describe(r, "any port"))
		}
		l.addIf(n.Asks(), "A request that nobody approves within %s is denied.", n.Limits.ApprovalWait)
		l.addIf(n.Proxy.URL != "", "All its connections go through the proxy %s.", n.Proxy.URL)
		l.add("It may have %s at once, and open %d a second.", counted(n.Limits.Connections, "connection"), n.Limits.ConnectionRate)
		l.addIf(n.Limits.Bandwidth > 0, "Its traffic is slowed to %s a second.", n.Limits.Bandwidth)
		l.addIf(n.Limits.Bytes > 0, "After %s, both ways together, it runs on with no network.", n.Limits.Bytes)
	}
	for _, m := range c.Mounts {
		l.add("It can %s %s%s.", pick(m.ReadOnly, "read", "read and change"), source(m), pick(m.Path != "", ", at "+m.Path, ""))
		l.addIf(m.Protect != nil && !m.ReadOnly, "It cannot change, rename or remove %s there.", join(m.Protect, "or"))
	}
	l.either(c.Ingress.Access == contract.Public, "Anyone who knows its ID can reach its ports through the server.", "Its own ports open only to a key, a token or a link.")
	return l
}

func isOpen(n contract.Network) bool { return n.Mode == contract.Open || n.Mode == contract.Learn }

func hasNetwork(c contract.Contract) bool {
	return c.Network.Mode != contract.Closed || len(c.Network.Allow) > 0 || c.Git.Grants()
}

// describe words a rule, which has the usual ports if it names none.
func describe(r contract.Rule, usual string) string {
	host := pick(r.Host == "*", "every host", r.Host)
	text := host + " on " + usual
	if r.Preset != "" {
		text = "the hosts of the preset " + r.Preset
	} else if r.Ports != nil {
		first, last := r.Ports[0].Range()
		text = fmt.Sprintf("%s on %s %s", host, pick(len(r.Ports) == 1 && first == last, "port", "ports"), join(r.Ports, "and"))
	}
	if r.Methods != nil {
		text += ", with " + join(r.Methods, "or")
	}
	if r.Paths != nil {
		text += ", at " + join(r.Paths, "or")
	}
	return text
}

func source(m contract.Mount) string {
	return pick(m.Volume != "", "the volume "+m.Volume, "the server's folder "+m.Host)
}

func resets(c contract.Contract) (l lines) {
	l.add("Each new sandbox starts from the template or a snapshot, and changes neither.")
	l.either(c.Durable(), "Its processes and memory are lost if it is stopped or crashes. Its files are lost when it is deleted.",
		"Its processes, memory and files are lost when it ends, or crashes. A stop loses only its processes and memory.")
	l.add("A rollback rewinds its files and memory. It rewinds neither its contract, its spent budget nor its evidence.")
	return l
}

func persists(c contract.Contract) (l lines) {
	s := c.State
	l.either(c.Durable(), "It is a workspace: its files are written as it goes, and survive a crash.", "Its files are saved only by a pause, a stop or a snapshot.")
	if s.Keep > 0 {
		l.add("It is kept for %s of sleep, and each of its snapshots for %[1]s.", s.Keep)
	} else {
		l.add("Its snapshots are kept until somebody deletes them.")
	}
	for _, m := range c.Mounts {
		l.addIf(!m.ReadOnly, "What it writes to %s outlasts it, is shared with its forks, and is not rolled back.", source(m))
	}
	l.addIf(hasNetwork(c), "What it has done at other hosts stays done.")
	l.either(len(c.Evidence.Artifacts) > 0, "Its evidence, its receipt and its artifacts outlast it.", "Its evidence and its receipt outlast it.")
	return l
}

func credentials(c contract.Contract) (l lines) {
	for _, s := range c.Secrets {
		l.add("The secret %s stays on the server, and $%s has a placeholder. The gateway puts the value into HTTPS requests to %s.",
			s.Name, s.Variable(), pick(s.Hosts != nil, join(s.Hosts, "and")+" at most", "the hosts that it was stored with"))
	}
	for _, h := range c.Network.Headers {
		l.add("The gateway sets the header %s on HTTPS requests to %s, from %s. The sandbox does not have it.",
			h.Name, h.Host, pick(h.Secrets() != nil, "the secret "+join(h.Secrets(), "and"), "text in the contract"))
	}
	l.addIf(c.Network.Proxy.Password != "", "The proxy's password stays on the server, encrypted.")
	l.addIf(len(l) == 0, "It is given none.")
	l.add("What you pass in a variable or a file is in the sandbox, and in its snapshots.")
	return l
}

func evidence(c contract.Contract) (l lines) {
	e := c.Evidence
	l.add("A chained record, kept outside it, of its life, commands, file transfers, network decisions, uses of secrets and approvals.")
	l.add("A signed receipt, however it ends, with the contract, the limits in force, its usage and the cause of its end.")
	l.either(e.Executions, "Every program that it executes.", "Not the programs that a command starts in turn.")
	if e.ModelHosts != nil {
		l.add("Each call to a model at %s, with its tokens and none of its text.", join(e.ModelHosts, "and"))
	}
	l.either(e.Diff, "A list of the files that it changed.", "No list of the files that it changed.")
	l.either(e.Artifacts != nil, "The files at "+join(e.Artifacts, "and")+", with their digests.", "None of its files.")
	return l
}

// outcomes words what can happen to a sandbox that is idle, or at its deadline.
var outcomes = map[string]string{contract.Pause: "paused", contract.Stop: "stopped", contract.Delete: "deleted"}

func stops(c contract.Contract) (l lines) {
	b, s := c.Budget, c.State
	spent := pick(c.Durable(), "It is stopped, and keeps its files, once it has", "It is ended once it has")
	l.addIf(b.Time > 0, "It is deleted %s after its first start, asleep or not.", b.Time)
	l.addIf(b.CPUTime > 0, "%s used %s of CPU time.", spent, b.CPUTime)
	l.addIf(b.Egress > 0, "%s sent %s.", spent, b.Egress)
	l.addIf(b.Cost > 0, "%s cost %s under the server's rate card.", spent, contract.Dollars(b.Cost))
	l.addIf(b.Forks == contract.None, "It cannot be forked.")
	l.addIf(b.Forks > 0, "A fork is refused after %s, with those of its forks. Each gets the rest of the budget anew.", counted(b.Forks.Int(), "fork"))
	l.addIf(outcomes[s.Idle.Then] != "", "It is %s once it has been quiet for %s.", outcomes[s.Idle.Then], s.Idle.After)
	l.addIf(s.Wake == contract.WakeNever, "Once it sleeps, no request wakes it.")
	l.addIf(s.Wake == contract.WakePaused, "Once it is stopped, no request wakes it.")
	l.addIf(s.Keep > 0, "It is deleted once it has slept for %s.", s.Keep)
	l.add("If its caller sets a deadline, it is %s then.", outcomes[s.OnTimeout])
	l.add("The kill switch, and the budget of the key that made it, can stop it at any time.")
	return l
}
