// Command hand holds the tests' Kubernetes cluster for use by hand. `make bin/cluster` builds it.
package main

import (
	"fmt"
	"os"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

const usage = `Usage:
  cluster up            start a cluster, and hold it until this is ended
  cluster run COMMAND   run a command in it, such as kubectl, helm, sh or go test
  cluster load          put the binaries that are now in bin/ into ` + kube.Forkpen + `
  cluster down          end it`

func main() {
	switch args := append(os.Args[1:], ""); {
	case args[0] == "up":
		kube.Main(kube.Hold)
	case args[0] == "run" && args[1] != "":
		kube.Exit(kube.Enter(os.Args[2:]...))
	case args[0] == "load" && kube.Inside():
		kube.Exit(kube.LoadForkpen())
	case args[0] == "load":
		self, err := os.Executable()
		if err == nil {
			err = kube.Enter(self, "load")
		}
		kube.Exit(err)
	case args[0] == "down":
		kube.Exit(kube.Release())
	}
	fmt.Fprintln(os.Stderr, usage)
	os.Exit(2)
}
