package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
)

func (a *app) node() *cobra.Command {
	ls := listing(a.administering, "List a cluster's nodes", (*client.Client).Nodes, "NAME STATE SANDBOXES ASLEEP VOLUMES GPUS MEMORY-FREE DISK-FREE VERSION ID", func(n client.Node) []any {
		return []any{n.Name, n.State, fmt.Sprintf("%d/%d", n.Sandboxes, n.MaxSandboxes), n.Sleepers, n.Volumes, n.GPUs, size(n.MemoryFree), size(n.DiskFree), n.Version, n.ID}
	})

	undrain := &cobra.Command{Use: "undrain NODE", Short: "Let a drained node take sandboxes again", Args: Arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions}
	undrainOut := NewOutput(undrain)
	undrain.RunE = a.administering(func(ctx context.Context, c *client.Client, args []string) error {
		n, err := c.UndrainNode(ctx, args[0])
		if err != nil {
			return err
		}
		return undrainOut.Print(n, fmt.Sprintf("%s is %s", n.Name, n.State))
	})
	return group("node", "List, drain and run the nodes of a cluster", ls, a.drainNode(), undrain, a.forgetNode())
}

func (a *app) drainNode() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain NODE", Short: "Move everything off a node, and give it nothing new",
		Long: `Move everything off a node, and give it nothing new until "forkpen node undrain".
Sandboxes keep their memory, and their open connections drop. One that runs stays
until another node has room. The drain goes on if this command is interrupted.`,
		Args: Arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	noWait, out := cmd.Flags().Bool("no-wait", false, "return at once"), NewOutput(cmd)
	cmd.RunE = a.administering(func(ctx context.Context, c *client.Client, args []string) error {
		n, err := c.DrainNode(ctx, args[0])
		for said, since := n, time.Now(); err == nil && !*noWait && n.State == client.NodeDraining; {
			if left := n.Sandboxes + n.Sleepers + n.Volumes; left != said.Sandboxes+said.Sleepers+said.Volumes {
				said, since = n, time.Now()
			} else if time.Since(since) > 10*time.Second {
				since = time.Now()
				warn("%s still has %d sandboxes awake, %d asleep and %d volumes; `forkpen node ls` shows whether another has room, `forkpen status` whether the bucket answers, and `forkpen du` what has failed", n.Name, n.Sandboxes, n.Sleepers, n.Volumes)
			}
			n, err = nodeSoon(ctx, c, n)
		}
		if err != nil {
			return err
		} else if !*noWait && n.State != client.NodeDrained {
			return fmt.Errorf("%s is %s, and not drained; see `forkpen node ls`", n.Name, n.State)
		}
		return out.Print(n, fmt.Sprintf("%s is %s", n.Name, n.State))
	})
	return cmd
}

// nodeSoon returns a node as it is a moment later. One that has left was empty.
func nodeSoon(ctx context.Context, c *client.Client, n client.Node) (client.Node, error) {
	select {
	case <-time.After(250 * time.Millisecond):
	case <-ctx.Done():
	}
	list, err := c.Nodes(ctx)
	if i := slices.IndexFunc(list, func(other client.Node) bool { return other.ID == n.ID }); i >= 0 {
		return list[i], err
	}
	return client.Node{ID: n.ID, Name: n.Name, State: client.NodeDrained}, err
}

func (a *app) forgetNode() *cobra.Command {
	cmd := &cobra.Command{
		Use: "forget NODE", Short: "Give up what only a lost node has",
		Long: `Give up waiting for a lost node. Its workspaces and volumes go back to their last copy
in the bucket. The sandboxes that slept on it and have none end, with the cause node_lost.`,
		Args: Arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := NewOutput(cmd)
	cmd.RunE = a.administering(func(ctx context.Context, c *client.Client, args []string) error {
		done, err := c.ForgetNode(ctx, args[0])
		if err != nil {
			return err
		} else if len(done.LostVolumes) > 0 {
			warn("these volumes had no copy, and the node is listed until they are deleted: %s", strings.Join(done.LostVolumes, ", "))
		}
		return out.Print(done, fmt.Sprintf("Workspaces back at their last copy: %d. Sandboxes ended: %d. Its volumes are at their last copy too.", len(done.Recovered), len(done.Ended)))
	})
	return cmd
}
