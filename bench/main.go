// Command bench measures forkpen beside runc, bubblewrap, bare runsc and bare QEMU, in
// one run and on the same root. docs/performance.md explains the method.
//
// Run it with `make bench`, as root, on a machine that does nothing else.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

var (
	only    = flag.String("only", "", "run only the groups that match this `regexp`")
	samples = flag.Int("n", 200, "samples of each thing")
	crowd   = flag.Int("crowd", 100, "sandboxes that start at once, and that stand idle; other numbers of things are multiples of it")
	trials  = flag.Int("trials", 1000, "short trials in a job; ten times as many are run too")
	gib     = flag.Float64("gib", 1, "size of the file to transfer, and of the most memory to save")
	output  = flag.String("json", "", "write the results here too (default .cache/bench.json)")
)

// A bench is one run.
type bench struct {
	ctx    context.Context
	dir    string
	undo   []func() error
	report report

	baselines *baselines
}

func main() {
	testenv.Main(func() int {
		flag.Parse()
		if err := run(); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			return 1
		}
		return 0
	})
}

func run() (err error) {
	pick, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("runc needs root: run `sudo make bench`")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{ctx: ctx, report: newReport()}
	if b.dir, err = os.MkdirTemp(testenv.Path(".cache"), "bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.baselines, err = newBaselines(ctx, filepath.Join(b.dir, "baselines")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.baselines.close()) }()

	for _, group := range []struct {
		name string
		run  func() error
	}{
		{"create-paced", func() error { return b.create(paced) }},
		{"create-back-to-back", func() error { return b.create(backToBack) }},
		{"create-at-once", func() error { return b.create(atOnce) }},
		{"capacity", b.capacity},
		{"command", b.command},
		{"cli", b.cli},
		{"cluster-path", b.clusterPath},
		{"cluster-fleet", b.fleet},
		{"agent-return", b.agentReturn},
		{"agent-project", b.project},
		{"console", b.console},
		{"desktop", func() error { return b.firstScreenshot(client.DesktopTemplate) }},
		{"desktop-browser", func() error { return b.firstScreenshot(client.BrowserTemplate) }},
		{"e2b-create", b.sdkCreate},
		{"e2b-command", b.sdkCommand},
		{"e2b-compute-paced", func() error { return b.computeSDK(paced) }},
		{"e2b-compute-back-to-back", func() error { return b.computeSDK(backToBack) }},
		{"e2b-compute-at-once", func() error { return b.computeSDK(atOnce) }},
		{"evidence-commits", b.commits},
		{"evidence-million", b.manyEvents},
		{"files", b.smallFiles},
		{"gateway", b.gateway},
		{"idle", b.idle},
		{"interpreter-first-cell", b.firstCell},
		{"interpreter-cell", b.trivialCell},
		{"micro", b.micro},
		{"rebuild", b.rebuild},
		{"state-0", func() error { return b.saving(0) }},
		{"state-256", func() error { return b.saving(0.25) }},
		{"state-1024", func() error { return b.saving(1) }},
		{"state-fork", b.fork},
		{"state-snapshots", b.snapshots},
		{"state-sleepers", b.sleepers},
		{"state-wake", b.waking},
		{"transfer", b.transfer},
		{"trials-rate", b.trialRate},
		{"trials-setup", b.trialSetup},
		{"trials-scale", b.trialScale},
		{"usage", b.metering},
		{"vm-create", b.vmCreates},
		{"vm-fork", b.vmForks},
	} {
		if !pick.MatchString(group.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring", group.name)
		err := group.run()
		for _, undo := range b.undo {
			err = errors.Join(err, undo())
		}
		if b.undo = nil; err != nil {
			return fmt.Errorf("%s: %w", group.name, err)
		}
	}
	if *output == "" {
		*output = testenv.Path(".cache", "bench.json")
	}
	return b.report.write(os.Stdout, *output)
}
