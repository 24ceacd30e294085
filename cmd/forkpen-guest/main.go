// Command forkpen-guest is PID 1 of every sandbox. On the host it is also the
// steward, which handles files that guests have written, and what starts and saves a VMM.
// Only the server runs it, but for the SFTP server and a VM's modprobe, which are commands in a sandbox.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"

	"github.com/forkpen/forkpen/internal/guest"
	"github.com/forkpen/forkpen/internal/steward"
	"github.com/forkpen/forkpen/internal/vminit"
	"github.com/forkpen/forkpen/internal/vmm"
	"github.com/forkpen/forkpen/internal/wire"
)

func main() {
	if err := run(append(os.Args, "")[1], os.Args[min(len(os.Args), 2):]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", path.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

func run(subcommand string, args []string) error {
	switch {
	case path.Base(os.Args[0]) == vminit.ModprobeName:
		return vminit.Modprobe(os.Args[1:])
	case subcommand == steward.Subcommand && len(args) == 1:
		steward.Main(args[0])
		return nil
	case subcommand == vmm.Subcommand && len(args) == 1:
		return vmm.Do(args[0])
	case subcommand == wire.SFTPSubcommand:
		return guest.ServeSFTP()
	case os.Getpid() != 1: // booting rewrites /etc/hosts and mounts file systems: never on a real machine
		return errNoSandbox
	case subcommand == wire.MachineSubcommand:
		return vminit.Boot(args)
	case subcommand == wire.ReaderSubcommand:
		return vminit.ReadDisk(len(args) > 0 && args[0] == wire.WholeLayer)
	}
	var o guest.Options
	flag.IntVar(&o.Processes, "processes", 0, "the most processes and threads that commands may have")
	flag.BoolVar(&o.Durable, "durable", false, "keep all changes on the durable disk")
	flag.BoolVar(&o.Reused, "reused", false, "the disk has been booted from before")
	flag.BoolVar(&o.GPU, "gpu", false, "let commands find the NVIDIA driver that is mounted")
	flag.IntVar(&o.MachineDisk, "machine-disk", 0, "the descriptor of a virtual machine's own disk")
	flag.Int64Var(&o.Memory, "memory", 0, "the bytes that a virtual machine's commands may have")
	flag.Parse()
	if o.Mounts = flag.Args(); o.Processes <= 0 {
		return errNoSandbox
	}
	return guest.Run(o)
}

var errNoSandbox = errors.New("this runs only as PID 1 of a sandbox; you may be looking for forkpen")
