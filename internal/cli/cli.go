// Package cli is the command line. It is always a client: it reaches a server
// only through the public Go client, and it is the one that reads local paths
// and credentials.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/version"
)

// Exit statuses of our own, as docker, env and timeout have them.
const (
	statusTimedOut      = 124
	statusFailed        = 125
	statusNotExecutable = 126
	statusNoProgram     = 127
)

// Status is an error that only sets the exit status.
type Status int

func (s Status) Error() string { return fmt.Sprint("exit status ", int(s)) }

// A Launcher manages a home's server on this machine.
type Launcher interface {
	// Start starts one in the background with these flags, and returns once it is ready.
	Start(ctx context.Context, h home.Home, flags ...string) error
	// Remains reports whether a server that is gone may have left sandboxes.
	Remains(h home.Home) bool
	// AwaitExit returns once the home has no server.
	AwaitExit(ctx context.Context, h home.Home) error
}

type app struct {
	launcher   Launcher // nil where no server can run
	interrupts *interrupts
	named      string // by --server
	tenantName string // by --tenant
	target     target
	opened     *client.Client
}

func (a *app) root(extra ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "forkpen",
		Short: "Run untrusted code in sandboxes",
		Long: `Run untrusted code in sandboxes.

Commands use this user's own server, and start it if need be, unless "forkpen login",
--server or FORKPEN_URL names another. forkpen's own failures exit with 125.`,
		Example: `  forkpen run -- python -c 'print(6 * 7)'
  forkpen run --copy . --out results -- sh -c 'python report.py > out/report.txt'
  forkpen create --name work && forkpen shell work`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%s", err) })
	root.SetUsageFunc(withPlainSwitches(root.UsageFunc()))
	root.PersistentFlags().StringVar(&a.named, "server", "", "use the server with this saved `name` or URL, or local")
	root.PersistentFlags().StringVar(&a.tenantName, "tenant", "", "with no API key, act for the tenant of this `name` (default \"default\")")
	_ = root.RegisterFlagCompletionFunc("server", completeServers)
	cobra.EnableCommandSorting = false
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	add("Sandboxes", a.run(), a.create(), a.exec(), a.shell(), a.code(), a.eval(), a.desktop(), a.console(), a.attach(), a.cp(), a.ls(), a.ps(), a.kill(), a.logs(), a.rm(), a.template())
	add("Coding agents", a.agent(), a.sync(), a.undo(), a.review(), a.validate(), a.accept(), a.mcp(), a.sshConfig(), a.sshProxy())
	add("Evals and batches", a.job(), a.mapInputs())
	add("State", a.pause(), a.resume(), a.stop(), a.start(), a.snapshot(), a.fork(), a.rollback(), a.volume(), a.service())
	add("Network", a.net(), a.secret(), a.preview(), a.portForward(), a.trust())
	add("Contracts, evidence and tenants", a.contract(), a.budget(), a.approval(), a.halt(), a.receipt(), a.evidence(), a.artifact(), a.webhook(), a.usage(), a.cost(), a.tenant(), a.key())
	add("Server", a.login(), a.logout(), a.server(), a.env(), a.status(), a.pilot(), a.top(), a.du(), a.gc(), a.shutdown(), a.backup(), a.node())
	for _, cmd := range extra { // one with the name of a group of ours adds to that
		if ours, _, _ := root.Find([]string{cmd.Name()}); ours != nil && ours != root {
			ours.AddCommand(cmd.Commands()...)
		} else {
			cmd.GroupID = "Server"
			root.AddCommand(cmd)
		}
	}
	addAliases(root)
	return root
}

// addAliases gives every ls and rm its longer name.
func addAliases(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if alias := map[string]string{"ls": "list", "rm": "delete"}[cmd.Name()]; alias != "" {
			cmd.Aliases = append(cmd.Aliases, alias)
		}
		addAliases(cmd)
	}
}

// Main runs the command line, with the commands that only a server's machine
// has, and returns the exit status.
func Main(launcher Launcher, extra ...*cobra.Command) int {
	a := &app{launcher: launcher}
	root := a.root(extra...)

	// A closed pipe must be an error that we see, or `run` would leave its sandbox.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var ctx context.Context
	ctx, a.interrupts = catchInterrupts()
	err := root.ExecuteContext(ctx)
	if a.opened != nil {
		a.opened.Close()
	}
	return a.report(ctx, err)
}

func (a *app) report(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[Status](err); ok {
		return int(status)
	}
	if status, ok := errors.AsType[Status](context.Cause(ctx)); ok {
		return int(status)
	}
	if errors.Is(err, syscall.EPIPE) {
		return 128 + int(syscall.SIGPIPE)
	}
	warn("%s", err)
	a.explainTarget(err)
	switch {
	case client.HasReason(err, client.NoProgram):
		return statusNoProgram
	case client.HasReason(err, client.NotExecutable):
		return statusNotExecutable
	}
	return statusFailed
}

// withPlainSwitches takes out of the help what pflag puts after each flag that needs no value.
func withPlainSwitches(usage func(*cobra.Command) error) func(*cobra.Command) error {
	const suffix = "[=true|false]"
	return func(cmd *cobra.Command) error {
		var text strings.Builder
		out := cmd.OutOrStderr()
		cmd.SetOut(&text)
		err := usage(cmd)
		cmd.SetOut(out)
		fmt.Fprint(out, strings.ReplaceAll(text.String(), suffix, strings.Repeat(" ", len(suffix))))
		return err
	}
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// Arguments checks that a command has from least to most arguments; -1 is no limit.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, "too few arguments for `%s`", cmd.UseLine())
		case most == 0 && len(args) == 1 && cmd.Flags().Lookup("name") != nil:
			return usageError(cmd, "unexpected argument %q; give a name with --name", args[0])
		case most >= 0 && len(args) > most:
			return usageError(cmd, "unexpected argument %q for `%s`", args[most], cmd.UseLine())
		}
		return nil
	}
}

// group makes a command that only holds others.
func group(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: Arguments(0, 0), RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

// runner is the body of a command that needs a server.
type runner func(ctx context.Context, c *client.Client, args []string) error

func (a *app) withClient(run runner) func(*cobra.Command, []string) error {
	return a.with(asGiven, run)
}

// administering is withClient for what a key that only runs sandboxes may not do.
func (a *app) administering(run runner) func(*cobra.Command, []string) error {
	return a.with(asOwner, run)
}

func (a *app) with(n need, run runner) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context(), n)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// OnlyLocal refuses --server for a command that works on this machine's home.
func OnlyLocal(cmd *cobra.Command, _ []string) error {
	if named := cmd.Flag("server").Value.String(); named != "" && named != localName {
		return fmt.Errorf("`%s` works only on this machine; run it on the server's, with no --server", cmd.CommandPath())
	}
	return nil
}

// withSandbox is withClient for a command whose first argument is a sandbox.
func (a *app) withSandbox(run func(ctx context.Context, sb *client.Sandbox, args []string) error) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		sb, err := c.Get(ctx, args[0])
		if err != nil {
			return err
		} else if sb.TakenOverBy != "" {
			warn("a person (%s) has taken the sandbox over, and calls into it wait for `forkpen desktop hand-back %s`", sb.TakenOverBy, sb.ID)
		}
		return run(ctx, sb, args[1:])
	})
}

// withEach is withSandbox for every argument, several at a time.
func (a *app) withEach(run func(ctx context.Context, sb *client.Sandbox) error) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 { // as when they come from a list that is empty
			warn("no sandbox is named, so nothing is done")
		}
		var group errgroup.Group
		group.SetLimit(8)
		errs := make([]error, len(args))
		for i, idOrName := range args {
			group.Go(func() error {
				sb, err := c.Get(ctx, idOrName)
				if errs[i] = err; err == nil {
					errs[i] = run(ctx, sb)
				}
				return nil
			})
		}
		_ = group.Wait()
		return errors.Join(errs...)
	})
}

// simple makes a command with no flags and no output, which takes the arguments that its use names.
func simple(use, short string, run func(*cobra.Command, []string) error) *cobra.Command {
	count := strings.Count(use, " ")
	return &cobra.Command{Use: use, Short: short, Args: Arguments(count, count), ValidArgsFunction: cobra.NoFileCompletions, RunE: run}
}

// listing makes an ls command. with is withClient or one of its kind.
func listing[T any](with func(runner) func(*cobra.Command, []string) error, short string, list func(*client.Client, context.Context) ([]T, error), header string, row func(T) []any) *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: short, Args: Arguments(0, 0), ValidArgsFunction: cobra.NoFileCompletions}
	out := NewOutput(cmd)
	cmd.RunE = with(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := list(c, ctx)
		if err != nil {
			return err
		}
		return out.Print(all, table(header, all, row))
	})
	return cmd
}
