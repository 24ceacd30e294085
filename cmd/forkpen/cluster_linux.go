package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/internal/cli"
	"github.com/forkpen/forkpen/internal/server"
)

// serveNode joins the command line's own commands for nodes.
func serveNode() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a cluster's node in the foreground, as the Helm chart does",
		Long: `Run a cluster's node in the foreground, as the Helm chart does. It has the settings of
"forkpen serve", and --listen carries only its probes and metrics. On SIGTERM it
goes on until the replicas have moved away all that it has.`,
	}
	node := &cobra.Command{Use: "node"}
	node.AddCommand(serving(cmd, server.RunNode))
	return node
}

func cluster() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cluster", Short: "Make a cluster's keys, and move a single machine into one", Args: cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(clusterKeys(), clusterImport())
	return cmd
}

func clusterKeys() *cobra.Command {
	cmd := &cobra.Command{
		Use: "keys [DIR]", Short: "Give a directory each of a cluster's keys that it lacks",
		Example: "  forkpen cluster keys ./keys && kubectl create secret generic forkpen-keys --from-file ./keys",
		Args:    cli.Arguments(0, 1), PreRunE: cli.OnlyLocal,
	}
	secret := cmd.Flags().String("secret", "", "in a pod, put new keys in the Secret of this `name`, unless there is one")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (*secret == "") {
			return errors.New("give a directory, or --secret")
		} else if *secret == "" {
			return server.MakeKeys(args[0])
		}
		created, err := server.MakeKeySecret(cmd.Context(), *secret)
		if err == nil && !created {
			_, err = fmt.Printf("the Secret %s is there already, and is left as it is\n", *secret)
		}
		return err
	}
	return cmd
}

func clusterImport() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import", Short: "Copy this machine's home into PostgreSQL and S3, for a cluster",
		Long: `Copy this machine's home into a new PostgreSQL database and an S3 bucket, for a cluster
that is installed afterwards. Run "forkpen shutdown" first. The home is left as it
is, and after an error this can be run again.`,
		Example: "  forkpen cluster import --to-database postgres://forkpen@db/forkpen --to-bucket s3://sandboxes --to-keys ./keys",
		Args:    cli.Arguments(0, 0), PreRunE: cli.OnlyLocal,
	}
	var to server.Destination
	cmd.Flags().StringVar(&to.Database, "to-database", "", "the `URL` of an empty database")
	cmd.Flags().StringVar(&to.Bucket, "to-bucket", "", "the `URL` of the bucket, whose credentials are in AWS's variables")
	cmd.Flags().StringVar(&to.KeyDir, "to-keys", "", "the `directory` that gets the cluster's keys")
	file, out := configFlag(cmd), cli.NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var config server.Config
		if config.Flags(); to.Database == "" || to.Bucket == "" || to.KeyDir == "" {
			return errors.New("give --to-database, --to-bucket and --to-keys; see `forkpen cluster import --help`")
		} else if err := config.Complete(*file); err != nil {
			return err
		}
		done, err := server.Import(cmd.Context(), config, to)
		if err != nil {
			return err
		}
		err = out.Print(done, fmt.Sprintf("Blobs: %d. Captures: %d. Disks: %d. Make the cluster's Secret of %s, and install it.", done.Blobs, done.Captures, done.Disks, to.KeyDir))
		return cmp.Or(err, cli.ReportGaps(nil, done.Failures, "not imported"))
	}
	return cmd
}
