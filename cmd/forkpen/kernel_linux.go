package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/internal/cli"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/server"
)

func kernel() *cobra.Command {
	install := &cobra.Command{
		Use:   "install [FILE]",
		Short: "Install the kernel that new VMs boot",
		Long: `Install the kernel that new VMs boot, in place of any other. With no FILE that is
Debian's newest for clouds, which is downloaded. FILE is a Debian package of a kernel,
or a kernel itself, whose modules --modules names unless all are built in.
The server need not be restarted. VMs that run or are paused keep the kernel they have.`,
		Args: cli.Arguments(0, 1), PreRunE: cli.OnlyLocal,
	}
	modules := install.Flags().String("modules", "", "take the kernel's modules from this `path`: a directory such as /lib/modules/RELEASE, or an initramfs")
	out := cli.NewOutput(install)
	install.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := home.Default()
		if err != nil {
			return err
		}
		k, err := server.InstallKernel(cmd.Context(), h, strings.Join(args, ""), *modules)
		if err != nil {
			return err
		}
		return out.Print(k, fmt.Sprintf("New VMs boot Linux %s, with %d modules. `forkpen doctor` tries it.", k.Release, k.Modules))
	}
	cmd := &cobra.Command{Use: "kernel", Short: "Manage the kernel of sandboxes that have isolation: vm"}
	cmd.AddCommand(install)
	return cmd
}
