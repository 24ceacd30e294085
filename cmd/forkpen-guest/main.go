// Command forkpen-guest is PID 1 of every sandbox. On the host it is also the
// steward, which handles files that guests have written. Only the server runs it,
// but for the SFTP server, which is a command in a sandbox.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/forkpen/forkpen/internal/guest"
	"github.com/forkpen/forkpen/internal/steward"
	"github.com/forkpen/forkpen/internal/wire"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == steward.Subcommand {
		steward.Main(os.Args[2])
		return
	}
	if len(os.Args) == 2 && os.Args[1] == wire.SFTPSubcommand {
		if err := guest.ServeSFTP(); err != nil {
			fmt.Fprintln(os.Stderr, "forkpen-guest: SFTP:", err)
			os.Exit(1)
		}
		return
	}
	var o guest.Options
	flag.IntVar(&o.Processes, "processes", 0, "the most processes and threads that commands may have")
	flag.BoolVar(&o.Durable, "durable", false, "keep all changes on the durable disk")
	flag.BoolVar(&o.Reused, "reused", false, "the disk has been booted from before")
	flag.BoolVar(&o.GPU, "gpu", false, "let commands find the NVIDIA driver that is mounted")
	flag.Parse()
	o.Mounts = flag.Args()
	// Booting rewrites /etc/hosts and mounts file systems: never on a real machine.
	if os.Getpid() != 1 || o.Processes <= 0 {
		fmt.Fprintln(os.Stderr, "forkpen-guest runs only as PID 1 of a sandbox; you may be looking for forkpen")
		os.Exit(2)
	}
	fmt.Fprintln(os.Stderr, "forkpen-guest:", guest.Run(o))
	os.Exit(1)
}
