package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/plain"
)

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show how the server is, without starting one", Args: Arguments(0, 0)}
	out := NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.choose(cmd.Context(), asGiven); err != nil {
			return err
		} else if h, err := home.Default(); err == nil && !a.target.remote() && !serving(h) {
			return fmt.Errorf("no server is running for %s; any other command starts one", h)
		}
		c, err := a.client()
		if err != nil {
			return err
		}
		s, err := c.Status(cmd.Context())
		if err != nil {
			return err
		}
		return out.Print(s, a.describe(s))
	}
	return cmd
}

func (a *app) describe(s client.Status) string {
	text := fmt.Sprintf("forkpen %s, process %d, at %s\n%d of at most %d sandboxes; %d creates wait, and %d guests are warm; %s of disk is free",
		plain.Text(s.Version), s.PID, plain.Text(cmp.Or(a.target.URL, s.URL)), s.Sandboxes, s.MaxSandboxes, s.Queued, s.Pooled, size(s.DiskFree))
	if s.GPUs > 0 {
		text += fmt.Sprintf("\nGPUs: %d of %d free", s.GPUsFree, s.GPUs)
	}
	if !s.LimitsEnforced {
		text += "\nwarning: CPU and memory limits are not enforced"
	}
	for _, warning := range s.Warnings {
		text += "\nwarning: " + plain.Text(warning)
	}
	return text
}

func (a *app) shutdown() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shutdown", Short: "Pause this home's sandboxes, then end its server and keeper",
		Long: `Pause this home's sandboxes, then end its server and keeper. They go on at their
next use, also after the machine has restarted. To stop only the server, send it
SIGTERM: its sandboxes keep running, and the next server adopts them.`,
		Args: Arguments(0, 0),
	}
	var o client.ShutdownOptions
	cmd.Flags().BoolVar(&o.Delete, "delete", false, "save no memory: delete the sandboxes that run, but only stop the workspaces")
	out := NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if err := a.choose(cmd.Context(), asOwner); err != nil {
			return err
		}
		local := !a.target.remote()
		h, err := home.Default()
		if err != nil && local {
			return err
		}
		if local && !serving(h) {
			if !a.launcher.Remains(h) {
				return out.Print(client.ShutdownResult{}, "")
			}
			// This server is there to put the sandboxes away. It starts nothing.
			if err := a.launcher.Start(ctx, h, "--no-limits", "--listen=127.0.0.1:0"); err != nil {
				return err
			}
		}
		c, err := a.client()
		if err != nil {
			return err
		}
		done, err := c.Shutdown(ctx, o)
		if c.Close(); err == nil && local {
			err = a.launcher.AwaitExit(ctx, h)
		}
		if err != nil {
			return err
		}
		if done != (client.ShutdownResult{}) && !out.JSON {
			warn("sandboxes: %d paused, %d stopped, %d deleted", done.Paused, done.Stopped, done.Deleted)
		}
		return out.Print(done, "")
	}
	return cmd
}
