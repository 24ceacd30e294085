// Package server wires the layers into one process: a single machine's server, or a replica or a node of a cluster.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/api/e2b"
	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/approval"
	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/backup"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/diskcopy"
	"github.com/forkpen/forkpen/internal/erase"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/job"
	"github.com/forkpen/forkpen/internal/micro"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
	"github.com/forkpen/forkpen/internal/version"
	"github.com/forkpen/forkpen/internal/volume"
	"github.com/forkpen/forkpen/internal/webhook"
)

// A process is what every kind of server has first.
type process struct {
	Config
	log     *slog.Logger
	outside *egress.Gateway
	// trust is the certificates that guests are given.
	trust string
	// quit is closed when a client has asked for a shutdown.
	quit chan struct{}
}

// run gives work a process that has its home to itself.
func run(ctx context.Context, config Config, work func(*process) error) error {
	p := &process{Config: config, log: config.logger(), quit: make(chan struct{})}
	lock, err := lockHome(config.Home)
	if err != nil {
		return err
	}
	defer lock.Close()
	if halfRestored(config.Home) {
		return fmt.Errorf("a restore into %s did not finish; run `forkpen restore` again", config.Home)
	}
	stopTracing, err := startTracing(ctx, config, p.log)
	if err != nil {
		return err
	}
	defer stopTracing()
	if p.outside, p.trust, err = openGateway(config); err != nil {
		return err
	}
	return work(p)
}

// A ground is what the services stand on: this machine, or a cluster.
type ground struct {
	fleet *fleet.Fleet
	blobs *blob.Store
	// A single machine has the first of these, and a cluster the others.
	machine  *node.Local
	archives *archive.Store
	peers    native.Peers

	// begin comes before any request, and open once all can be served. close comes last.
	begin func(*sandbox.Service) error
	open  func(*native.API) (stop func())
	close func() error
	// grace is how long the calls under way may go on once the server is to end.
	grace time.Duration
}

// Run serves until ctx ends, which leaves the sandboxes running for the next
// server, or until a client asks for a shutdown, which puts them away.
func Run(ctx context.Context, config Config) error {
	notify := systemdNotifier()
	if err := config.checkKeyDir(replicaKeys); err != nil {
		return err
	}
	return run(ctx, config, func(p *process) (err error) {
		front, err := listen(config, p.log)
		if err != nil {
			return err
		}
		defer front.close()
		db, err := openStore(ctx, config)
		if err != nil {
			return err
		}
		defer db.Close()
		stand := p.standAlone
		if config.Cluster != "" {
			stand = p.joinCluster
		}
		g, err := stand(ctx, db)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, g.close()) }()
		return p.serve(ctx, db, g, front, notify)
	})
}

func (p *process) openSecrets(ctx context.Context, db *store.Store) (*secret.Service, error) {
	if _, err := os.Stat(p.SecretKey); p.SecretKey != "" && errors.Is(err, os.ErrNotExist) && db.HasSecrets(ctx) {
		return nil, fmt.Errorf("%s names %s, which is missing, and a new key would open none of the stored secrets; put their key there, or take the setting away", p.origin("secret-key"), p.SecretKey)
	}
	sealer, err := secret.OpenSealer(cmp.Or(p.SecretKey, p.keyPath(secretKey)))
	return &secret.Service{Store: db, Sealer: sealer}, err
}

func (p *process) serve(ctx context.Context, db *store.Store, g ground, front *front, ready func()) error {
	log, nodes, transport := p.log, g.fleet, p.outside.Dialer.Transport()
	templates := &template.Service{Store: db, Blobs: g.blobs, Replica: nodes.Self.Name, Log: log, Budget: int64(p.cacheSize)}
	signer, signerErr := evidence.OpenSigner(p.keyPath(receiptKey))
	tenants, tenantsErr := tenant.Open(ctx, db, p.ceiling)
	tokens, tokensErr := tenant.OpenTokens(p.keyPath(tokenKey))
	secrets, secretsErr := p.openSecrets(ctx, db)
	presets, presetsErr := p.presets(func() string { return templates.BaseFile("etc/apt/sources.list") })
	status, err := nodes.Status(ctx)
	if err = cmp.Or(signerErr, tenantsErr, tokensErr, secretsErr, presetsErr, err); err != nil {
		return err
	}

	collector := &collect.Collector{Store: db, Fleet: nodes, Archives: g.archives, KeepFor: p.ArchiveAfter, Templates: templates, Log: log}
	copies := &diskcopy.Maker{Store: db, Fleet: nodes, Collector: collector}
	volumes := &volume.Service{Store: db, Fleet: nodes, Copies: copies, Tokens: tokens, Tenants: tenants, Collector: collector, Log: log}
	meters, approvals := &usage.Service{Store: db, Card: p.rateCard}, &approval.Service{Store: db}
	sandboxes := sandbox.New(sandbox.Config{
		Store: db, Templates: templates, Volumes: volumes, Collector: collector, Tokens: tokens, Fleet: nodes, Log: log,
		Copies: copies, SaveEvery: p.SaveInterval, ArchiveAfter: p.ArchiveAfter,
		Secrets: secrets, Presets: presets, ExtraRoots: len(p.UpstreamCAs) > 0, Warnings: front.warnings,
		Tenants: tenants, Usage: meters, Approvals: approvals, Folders: p.folders, Limited: status.LimitsEnforced,
		Evidence: &evidence.Service{Store: db, Templates: templates, Tenants: tenants, Usage: meters, Signer: signer, Trust: p.trust},
	})
	defer sandboxes.Close()
	if err := g.begin(sandboxes); err != nil {
		return err
	}
	builds, err := build.Open(ctx, build.Config{
		Store: db, Templates: templates, Sandboxes: sandboxes, Collector: collector, Presets: presets, Tokens: tokens, Tenants: tenants,
		Transport: transport, Fleet: nodes, Log: log,
	})
	if err != nil {
		return err
	}
	defer builds.Close()
	templates.OnDemand = builds.OnDemand

	trials := max(min(16*runtime.NumCPU(), int(status.MaxSandboxes/2)), 1)
	if nodes.Clustered() {
		trials = clusterTrials
	}
	jobs := job.New(job.Config{
		Store: db, Database: p.database(), Sandboxes: sandboxes, Builds: builds, Templates: templates, Tenants: tenants, Secrets: secrets, Approvals: approvals,
		Presets: presets, Collector: collector, Transport: transport, Server: nodes.Server(), Clustered: nodes.Clustered(), Log: log, MaxTrials: cmp.Or(p.MaxTrials, trials),
	})
	defer jobs.Close()
	if err := jobs.Recover(ctx); err != nil && nodes.Clustered() {
		return err // and the next start goes on with them
	} else if err != nil {
		log.Error("go on with the jobs, which wait for the next server", "err", err) // on a full disk, deleting must still work
	}

	serving := ctx
	if nodes.Clustered() {
		serving = context.WithoutCancel(ctx) // no later server looks for the workers' sandboxes
		defer inBackground(func(ctx context.Context) { jobs.Adopt(ctx, nodes.Gone, p.LostAfter) })()
	}
	programs := micro.Open(serving, micro.Config{Store: db, Sandboxes: sandboxes, NodeID: nodes.Only(), Worker: beside("forkpen-micro"), Trust: p.trust, Idle: p.MicroIdle, Log: log})
	defer programs.Close()

	webhooks := &webhook.Service{Store: db, Tokens: tokens, Transport: transport, Log: log}
	defer inBackground(webhooks.Run)()
	eraser := &erase.Eraser{
		Store: db, Tenants: tenants, Sandboxes: sandboxes, Builds: builds, Jobs: jobs, Templates: templates, Collector: collector, Fleet: nodes, Signer: signer,
	}
	backups := &backup.Maker{Home: p.Home, Format: ourFormat(), Store: db, Collector: collector, Node: g.machine, NodeID: nodes.Only(), TempDir: g.blobs.TempDir(), SecretKey: p.SecretKey}
	api := &native.API{
		Tenants: tenants, Templates: templates, Builds: builds, Jobs: jobs, Micro: programs, Sandboxes: sandboxes, Volumes: volumes, Collector: collector, Log: log,
		Secrets: secrets, PreviewURL: front.previewURL, LocalCA: front.localCA, Backups: backups, Listen: front.bound,
		Usage: meters, Approvals: approvals, Webhooks: webhooks, Eraser: eraser, PublicKey: signer.PublicKey, Fleet: nodes, Peers: g.peers,
		URL: front.url, Quit: sync.OnceFunc(func() { close(p.quit) }),
	}
	compatible := &e2b.API{
		Tenants: tenants, Templates: templates, Builds: builds, Sandboxes: sandboxes, Volumes: volumes, Secrets: secrets, Log: log, StallTimeout: p.StallTimeout,
	}
	handler := routes(api, compatible)
	defer g.open(api)()
	defer context.AfterFunc(ctx, func() {
		jobs.Interrupt() // first, or its trials would take the rest for faults
		time.AfterFunc(g.grace, sandboxes.Interrupt)
	})()
	status, _ = nodes.Status(ctx)
	log.Info("serving", "url", front.url, "home", p.Home, "version", version.Version, "adopted", status.GetSandboxes())
	ready()
	return front.serve(ctx, handler, p.quit, g.grace)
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
