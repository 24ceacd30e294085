package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/internal/backup"
	"github.com/forkpen/forkpen/internal/cli"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/server"
	"github.com/forkpen/forkpen/internal/tunnel"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == keeper.Subcommand {
		if err := keeper.Main(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(cli.Main(server.Background{}, restore(), serve(), serveNode(), cluster(), kernel(), doctor(), setUp(), dialStdio()))
}

func serve() *cobra.Command {
	return serving(&cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Run the server in the foreground. Other commands start one in the background
when they need it, so this is for services and for seeing its log.

Stopping it leaves its sandboxes running, and the next server adopts them.
Each flag is also a variable and a key of the configuration file, and those reach a
background server too: --pool-size is FORKPEN_POOL_SIZE and pool-size. A flag comes
before a variable, and that before the file.`,
	}, server.Run)
}

// serving gives a command the server's settings, and has it run with them.
func serving(cmd *cobra.Command, run func(context.Context, server.Config) error) *cobra.Command {
	var config server.Config
	flags := config.Flags()
	cmd.Args, cmd.PreRunE = cli.Arguments(0, 0), cli.OnlyLocal
	file := configFlag(cmd)
	check := cmd.Flags().Bool("check", false, "only check the settings, and show those that are given")
	cmd.Flags().AddFlagSet(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := config.Complete(*file); err != nil {
			return err
		} else if *check {
			_, err = fmt.Println(config.Describe())
			return err
		}
		return run(cmd.Context(), config)
	}
	return cmd
}

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "read settings from this YAML `file` (default: FORKPEN_CONFIG, or "+home.ServerConfig()+")")
}

func restore() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Fill an empty home from a backup",
		Long: `Fill an empty home from a backup, or with - from standard input. The next command
starts its server. The records go to the database that the settings name, so this
also moves between SQLite and PostgreSQL. After an error the home is empty again.`,
		Args: cli.Arguments(1, 1), PreRunE: cli.OnlyLocal,
	}
	var config server.Config
	cmd.Flags().AddFlag(config.Flags().Lookup("database"))
	file, out := configFlag(cmd), cli.NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := os.Stdin, config.Complete(*file)
		if err == nil && args[0] != "-" {
			from, err = os.Open(args[0])
		}
		if err != nil {
			return err
		}
		defer from.Close()
		r, err := backup.Open(from)
		if err != nil {
			return err
		}
		defer r.Close()
		if err := server.Restore(cmd.Context(), config, r); err != nil {
			return err
		}
		err = out.Print(r.Header, fmt.Sprintf("%s is as it was at %s", config.Home, r.Created.Local().Format("2006-01-02 15:04:05 MST")))
		return cmp.Or(err, cli.ReportGaps(r.Notes, r.Failures, "not restored"))
	}
	return cmd
}

func dialStdio() *cobra.Command {
	return &cobra.Command{
		Use: tunnel.Subcommand + " [HOME]", Short: "Join standard input and output to the local socket, for ssh://", Hidden: true, Args: cli.Arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := home.Default()
			if dir := strings.Join(args, ""); dir != "" {
				h, err = home.Home(filepath.Clean(dir)), nil
			}
			if err == nil {
				err = server.Background{}.Start(cmd.Context(), h)
			}
			if err != nil {
				return err
			}
			conn, err := h.Dial()
			if err != nil {
				return err
			}
			defer context.AfterFunc(cmd.Context(), func() { _ = conn.Close() })()
			return tunnel.Serve(conn)
		},
	}
}

func doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what this machine can enforce, and say what mends the rest",
		Long:  "Check what this machine can enforce, and say what mends the rest. It exits with 1 if anything needs mending.",
		Args:  cli.Arguments(0, 0), PreRunE: cli.OnlyLocal,
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := home.Default()
		if err != nil {
			return err
		}
		var config server.Config
		config.Flags()
		unsettled := config.Complete("")
		config.Home = h
		findings := server.Doctor(cmd.Context(), config)
		if unsettled != nil {
			findings = append(findings, server.Finding{Check: "settings", Detail: "the server would not start with them; `forkpen serve --check` says why"})
		} else {
			findings = append(findings, config.ExamineGPUs()...)
		}
		var lines []string
		var status cli.Status
		for _, f := range findings {
			mark := "ok  "
			if !f.OK {
				mark, status = "FAIL", 1
			}
			lines = append(lines, fmt.Sprintf("%s  %s: %s", mark, f.Check, strings.ReplaceAll(f.Detail, "\n", "\n      ")))
		}
		if err := out.Print(findings, strings.Join(lines, "\n")); err != nil {
			return err
		}
		return status
	}
	return cmd
}
