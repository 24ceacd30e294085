// Package server wires the layers into one process, for one home.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/api/e2b"
	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/approval"
	"github.com/forkpen/forkpen/internal/backup"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/erase"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/job"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/micro"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
	"github.com/forkpen/forkpen/internal/version"
	"github.com/forkpen/forkpen/internal/volume"
	"github.com/forkpen/forkpen/internal/webhook"
)

// Run serves until ctx ends, which leaves the sandboxes running for the next
// server, or until a client asks for a shutdown, which puts them away.
func Run(ctx context.Context, config Config) (err error) {
	log := config.logger()
	notify := systemdNotifier()
	lock, err := lockHome(config.Home)
	if err != nil {
		return err
	}
	defer lock.Close()
	if halfRestored(config.Home) {
		return fmt.Errorf("a restore into %s did not finish; run `forkpen restore` again", config.Home)
	}
	stopTracing, err := startTracing(ctx, config, log)
	if err != nil {
		return err
	}
	defer stopTracing()
	front, err := listen(config, log)
	if err != nil {
		return err
	}
	defer front.close()

	db, err := openStore(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close()
	signer, err := evidence.OpenSigner(config.Home.Path("receipt.key"))
	if err != nil {
		return err
	}
	tenants, err := tenant.Open(ctx, db, config.ceiling)
	if err != nil {
		return err
	}
	tokens, err := tenant.OpenTokens(config.Home.Path("token.key"))
	if err != nil {
		return err
	}
	blobs, err := blob.OpenDir(config.Home.Path("blobs"))
	if err != nil {
		return err
	}
	templates := &template.Service{Store: db, Blobs: blobs, Log: log, Budget: int64(config.cacheSize)}
	if _, err := os.Stat(config.SecretKey); config.SecretKey != "" && errors.Is(err, os.ErrNotExist) && db.HasSecrets(ctx) {
		return fmt.Errorf("%s names %s, which is missing, and a new key would open none of the stored secrets; put their key there, or take the setting away", config.origin("secret-key"), config.SecretKey)
	}
	sealer, err := secret.OpenSealer(cmp.Or(config.SecretKey, config.Home.Path("secret.key")))
	if err != nil {
		return err
	}
	secrets := &secret.Service{Store: db, Sealer: sealer}
	presets, err := config.presets(func() string { return templates.BaseFile("etc/apt/sources.list") })
	if err != nil {
		return err
	}

	quit := make(chan struct{})
	k := keeper.NewClient(nodeDir(config.Home))
	defer func() {
		select {
		case <-quit:
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			err = errors.Join(err, k.Quit(ctx))
		default:
			k.Close()
		}
	}()
	outside, trust, err := openGateway(config)
	if err != nil {
		return err
	}
	machine, err := openNode(ctx, config, k, node.Config{Blobs: blobs, Log: log, Gateway: outside, Trust: trust})
	if err != nil {
		return err
	}
	defer machine.Close()
	status, err := machine.Status(ctx)
	if err != nil {
		return err
	}
	collector := &collect.Collector{Store: db, Node: machine, NodeID: status.Node, Templates: templates, Log: log}
	volumes := &volume.Service{Store: db, Node: machine, NodeID: status.Node, Tokens: tokens, Tenants: tenants, Collector: collector}
	meters, approvals := &usage.Service{Store: db, Card: config.rateCard}, &approval.Service{Store: db}
	sandboxes := sandbox.New(sandbox.Config{
		Store: db, Templates: templates, Volumes: volumes, Collector: collector, Tokens: tokens, Node: machine, NodeID: status.Node, Log: log,
		Runtime: status.Runtime, Secrets: secrets, Presets: presets, ExtraRoots: len(config.UpstreamCAs) > 0, Warnings: front.warnings,
		Tenants: tenants, Usage: meters, Approvals: approvals, Folders: config.folders, Limited: status.LimitsEnforced,
		Evidence: &evidence.Service{Store: db, Templates: templates, Tenants: tenants, Usage: meters, Signer: signer, Trust: trust},
	})
	defer sandboxes.Close()
	if err := machine.Serve(ctx, sandboxes); err != nil {
		return err
	}
	if err := sandboxes.Recover(ctx); err != nil {
		return err
	}
	builds, err := build.Open(ctx, build.Config{
		Store: db, Templates: templates, Sandboxes: sandboxes, Collector: collector, Presets: presets, Tokens: tokens, Tenants: tenants,
		Transport: outside.Dialer.Transport(), NodeID: status.Node, Log: log,
	})
	if err != nil {
		return err
	}
	defer builds.Close()
	templates.OnDemand = builds.OnDemand

	jobs := job.New(job.Config{
		Store: db, Database: config.database(), Sandboxes: sandboxes, Builds: builds, Templates: templates, Tenants: tenants, Secrets: secrets, Approvals: approvals,
		Presets: presets, Collector: collector, Transport: outside.Dialer.Transport(), NodeID: status.Node, Log: log,
		MaxTrials: cmp.Or(config.MaxTrials, max(min(16*runtime.NumCPU(), int(status.MaxSandboxes/2)), 1)),
	})
	defer jobs.Close()
	if err := jobs.Recover(ctx); err != nil {
		log.Error("go on with the jobs, which wait for the next server", "err", err) // on a full disk, deleting must still work
	}

	programs := micro.Open(ctx, micro.Config{Store: db, Sandboxes: sandboxes, NodeID: status.Node, Worker: beside("forkpen-micro"), Trust: trust, Idle: config.MicroIdle, Log: log})
	defer programs.Close()

	webhooks := &webhook.Service{Store: db, Tokens: tokens, Transport: outside.Dialer.Transport(), Log: log}
	defer inBackground(webhooks.Run)()
	eraser := &erase.Eraser{
		Store: db, Tenants: tenants, Sandboxes: sandboxes, Builds: builds, Jobs: jobs, Templates: templates, Collector: collector, Node: machine, NodeID: status.Node, Signer: signer,
	}
	backups := &backup.Maker{Home: config.Home, Format: ourFormat(), Store: db, Collector: collector, Node: machine, NodeID: status.Node, TempDir: blobs.TempDir(), SecretKey: config.SecretKey}
	api := &native.API{
		Tenants: tenants, Templates: templates, Builds: builds, Jobs: jobs, Micro: programs, Sandboxes: sandboxes, Volumes: volumes, Collector: collector, Log: log,
		Secrets: secrets, PreviewURL: front.previewURL, LocalCA: front.localCA, Backups: backups, Listen: front.bound,
		Usage: meters, Approvals: approvals, Webhooks: webhooks, Eraser: eraser, PublicKey: signer.PublicKey,
		URL: front.url, Quit: sync.OnceFunc(func() { close(quit) }),
	}
	compatible := &e2b.API{
		Tenants: tenants, Templates: templates, Builds: builds, Sandboxes: sandboxes, Volumes: volumes, Secrets: secrets, Log: log, StallTimeout: config.StallTimeout,
	}
	status, _ = machine.Status(ctx)
	defer context.AfterFunc(ctx, func() {
		jobs.Interrupt() // first, or its trials would take the rest for faults
		sandboxes.Interrupt()
	})()
	log.Info("serving", "url", front.url, "home", config.Home, "version", version.Version, "adopted", status.GetSandboxes())
	notify()
	return front.serve(ctx, routes(api, compatible), quit)
}

// inBackground runs work until stop is called, which waits for it.
func inBackground(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

func openNode(ctx context.Context, config Config, k *keeper.Client, c node.Config) (*node.Local, error) {
	runsc, agent, err := findPrograms()
	if err != nil {
		return nil, err
	}
	dir := nodeDir(config.Home)
	d, err := gvisor.New(gvisor.Config{Dir: dir, Keeper: k, Runtime: runsc, Agent: agent, NoLimits: config.NoLimits, Withdrawn: config.WithdrawnRuntimes})
	if err != nil {
		return nil, err
	}
	info, err := k.Ensure(ctx)
	if err != nil {
		return nil, err
	}
	if info.Cgroup == nil {
		if !config.NoLimits {
			return nil, fmt.Errorf("CPU and memory limits cannot be enforced here: %s.\n%s\n"+
				"Or go without them: start the server with `forkpen serve --no-limits`, or set FORKPEN_NO_LIMITS=1", info.NoCgroup, cgroupRemedy())
		}
		c.Log.Warn("CPU and memory limits are not enforced", "why", info.NoCgroup)
	}
	c.Dir, c.Driver, c.Cgroup = dir, d, info.Cgroup
	c.Disks = disk.Config{Dir: config.Home.Path("disks"), Keeper: k, Steward: d.Steward(), Log: c.Log}
	c.CaptureDir, c.Folders, c.Private = config.Home.Path("saved"), config.folders, string(config.Home)
	c.MaxSandboxes, c.MaxQueue, c.QueueTimeout = config.MaxSandboxes, config.MaxQueue, config.QueueTimeout
	c.PoolSize, c.PoolIdle, c.DiskWarning = config.PoolSize, config.PoolIdle, int64(config.diskWarning)
	c.FindGPUs = config.gpuFinder(runsc)
	return node.Open(ctx, c)
}
