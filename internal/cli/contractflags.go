package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/internal/contract"
)

// contractFlags are the flags that a sandbox and a build both have.
type contractFlags struct {
	cmd         *cobra.Command
	source, net string
	// base is the contract, until --contract has put another in its place, and override what the other flags say.
	base, override       contract.Contract
	allow, deny, secrets []string
}

func newContractFlags(cmd *cobra.Command) *contractFlags {
	s := &contractFlags{cmd: cmd}
	f, r := cmd.Flags(), &s.override.Resources
	f.SortFlags = false
	f.StringVar(&s.source, "contract", "", "take the `contract` from a file, or a saved one by a name with no . or /; other flags override it")
	f.StringVar(&s.override.Isolation, "isolation", "", "put this `kind` of boundary around it: gvisor (the default), or vm for a virtual machine")
	f.Float64Var(&r.CPU, "cpu", 0, "limit CPU to this `number` of cores (default 2)")
	f.Var(sizeFlag(&r.Memory), "memory", "limit memory to this `size` (default 1GiB)")
	f.Var(sizeFlag(&r.Disk), "disk", "limit written files to this `size` (default 5GiB)")
	f.IntVar(&r.Processes, "processes", 0, "limit processes and threads to this `number` (default 1024)")
	f.Var(unit[contract.Count]{&r.GPUs, contract.ParseGPUs}, "gpus", "give it this `number` of the server's NVIDIA GPUs, which may be 0")
	f.Var(durationFlag(&s.override.Budget.Time), "time", timeBudgetHelp)
	f.StringArrayVar(&s.allow, "allow", nil, "let it reach what this `rule` names: a preset such as pip, a host, or HOST:PORT; see forkpen net allow --help")
	f.StringArrayVar(&s.deny, "deny", nil, "keep it from what this `rule` names, whatever else allows it")
	f.StringVar(&s.net, "net", "", "where no rule applies, this `mode`: closed (the default), ask to hold requests for approval, open for the public internet, or learn to record a contract")
	f.StringArrayVar(&s.secrets, "secret", nil, "give it a placeholder for a stored secret, as `[VARIABLE=]NAME`")
	_ = cmd.RegisterFlagCompletionFunc("allow", cobra.FixedCompletions(contract.Presets, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("net", cobra.FixedCompletions([]string{contract.Closed, contract.Ask, contract.Open, contract.Learn}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("isolation", cobra.FixedCompletions([]string{contract.IsolationGVisor, contract.IsolationVM}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("contract", completeContracts)
	return s
}

// contractOf returns the contract that the flags ask for.
func (a *app) contractOf(ctx context.Context, s *contractFlags) (c contract.Contract, err error) {
	for _, name := range []string{"cpu", "processes", "template", "image", "contract", "snapshot", "net", "isolation"} {
		if f := s.cmd.Flags().Lookup(name); f != nil && f.Changed && f.Value.String() == f.DefValue {
			return c, usageError(s.cmd, "--%s cannot be %q", name, f.DefValue)
		}
	}
	if c = s.base; s.source != "" {
		if c, err = a.loadContract(ctx, s.source); err != nil {
			return c, err
		}
	}
	s.base, c = c, c.Override(s.override)
	c.Network.Mode = cmp.Or(s.net, c.Network.Mode)
	err = cmp.Or(
		appendParsed(&c.Secrets, "--secret", s.secrets, contract.ParseSecret),
		appendParsed(&c.Network.Allow, "--allow", s.allow, contract.ParseRule), appendParsed(&c.Network.Deny, "--deny", s.deny, contract.ParseRule),
	)
	return c, err
}
