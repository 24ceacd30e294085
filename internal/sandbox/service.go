// Package sandbox is the life of sandboxes: every API is a translation onto it.
//
// The store is the truth. A transition is a compare-and-swap there, with its
// event, and only then is it carried out on the node, by steps that are safe
// to repeat. Whatever is unfinished has a task with a due time, so a server
// may be killed at any point. Signals in memory only make things prompt.
package sandbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/forkpen/forkpen/internal/approval"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/diskcopy"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/preset"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
	"github.com/forkpen/forkpen/internal/volume"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// serverActor is who did what no caller asked for.
const serverActor = "server"

// Config is what a Service needs.
type Config struct {
	Store     *store.Store
	Templates *template.Service
	Volumes   *volume.Service
	Secrets   *secret.Service
	Presets   *preset.Presets
	Collector *collect.Collector
	Tokens    *tenant.Tokens
	Tenants   *tenant.Service
	Usage     *usage.Service
	Evidence  *evidence.Service
	Approvals *approval.Service
	// Folders are those that the node lets sandboxes mount, and Limited says that it holds CPU and memory.
	Folders []node.Folder
	Limited bool
	Fleet   *fleet.Fleet
	// In a cluster, disks are copied to the bucket each SaveEvery, if that is set, and what has slept for ArchiveAfter leaves its node.
	Copies                  *diskcopy.Maker
	SaveEvery, ArchiveAfter time.Duration
	Log                     *slog.Logger
	// ExtraRoots says that guests are given more certificates than the gateway's, as for a company's proxy.
	ExtraRoots bool
	// Warnings, if set, returns those of the rest of the server, for Status.
	Warnings func() []string
}

// Service is safe for concurrent use. It is also the node's Control.
type Service struct {
	store     *store.Store
	templates *template.Service
	volumes   *volume.Service
	secrets   *secret.Service
	presets   *preset.Presets
	collector *collect.Collector
	tokens    *tenant.Tokens
	tenants   *tenant.Service
	usage     *usage.Service
	evidence  *evidence.Service
	approvals *approval.Service
	folders   []node.Folder
	limited   bool
	fleet     *fleet.Fleet
	copies    *diskcopy.Maker
	log       *slog.Logger

	saveEvery, archiveAfter time.Duration
	extraRoots              bool
	warnings                func() []string

	// ctx ends at Close, and with it every goroutine in wg.
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	draining   atomic.Bool
	halting    sync.Mutex // held until a new halt knows its sandboxes, so that the watcher stops none of them first
	changed    signal     // some sandbox's state has
	tasks      alarm
	attending  sync.Map // by sandbox: nil while its task runs, and true if that is to run again
	ingress    connections
	following  connections // by sandbox: the commands whose end is yet to be recorded
	finishing  singleflight.Group
	entered    sync.Map // by sandbox, the last key that was found to be in its evidence
	checking   sync.Map // by sandbox, while it is being stopped for a budget or a halt
	warming    sync.Map // by warmKey: a channel that is closed once that is over
	warmers    *semaphore.Weighted
	searching  *semaphore.Weighted
	archiving  flight.Group
	tidying    sync.Map // by node, while the collector is at it
	readings   sync.Map // by node, for meterLazily
	standingIn sync.Map // by standInKey
}

// New returns a service that does nothing by itself until Recover or Begin.
func New(c Config) *Service {
	s := &Service{
		store: c.Store, templates: c.Templates, volumes: c.Volumes, collector: c.Collector, tokens: c.Tokens, fleet: c.Fleet, log: c.Log,
		tenants: c.Tenants, usage: c.Usage, evidence: c.Evidence, approvals: c.Approvals, folders: c.Folders, limited: c.Limited,
		copies: c.Copies, saveEvery: c.SaveEvery, archiveAfter: c.ArchiveAfter,
		secrets: c.Secrets, presets: c.Presets, extraRoots: c.ExtraRoots, warnings: c.Warnings, tasks: newAlarm(),
		warmers: semaphore.NewWeighted(maxWarmers), searching: semaphore.NewWeighted(1), ingress: connections{byID: map[string]int{}, most: maxIngress}, following: connections{byID: map[string]int{}, most: math.MaxInt},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Interrupt breaks off the long steps that are under way, for the next server to finish.
func (s *Service) Interrupt() { s.cancel() }

// Close stops the service's own work. Sandboxes go on. No call may be in progress.
func (s *Service) Close() {
	s.cancel()
	s.wg.Wait()
}

func ref(sb store.Sandbox) *nodev1.Ref { return &nodev1.Ref{Sandbox: sb.ID, Epoch: sb.Epoch} }

// find returns the sandbox with this ID or name, if p may do action to it.
func (s *Service) find(ctx context.Context, p tenant.Principal, action tenant.Action, idOrName string) (sb store.Sandbox, err error) {
	if ident.Valid(idOrName) {
		sb, err = s.store.Sandbox(ctx, idOrName)
	} else {
		sb, err = s.store.SandboxByName(ctx, p.Tenant, idOrName)
	}
	if err == nil {
		err = tenant.AuthorizeMade(p, action, sb.Tenant, sb.Lineage)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, tenant.ErrHidden) {
		err = fault.NotFound.Errorf("there is no sandbox %.128q; `forkpen ls` lists them", idOrName)
	}
	if err == nil && action != tenant.Read && !s.fleet.Reaches(sb.Node) && sb.State != store.Ended {
		err = fault.Unsupported.Errorf("sandbox %s is on another machine; ask that one's server", sb.ID)
	}
	if err != nil {
		return store.Sandbox{}, err
	}
	telemetry.About(ctx, sb.ID)
	return sb, nil
}

// Get returns a sandbox by its ID or name. A name means the live sandbox that
// has it, or else the last that had.
func (s *Service) Get(ctx context.Context, p tenant.Principal, idOrName string) (store.Sandbox, error) {
	return s.find(ctx, p, tenant.Read, idOrName)
}

// List returns a page of p's sandboxes, and a token if there is another.
func (s *Service) List(ctx context.Context, p tenant.Principal, f store.Filter, token string) (page []store.Sandbox, next string, err error) {
	if err := first(tenant.Authorize(p, tenant.Read, p.Tenant), checkLabels(f.Labels), checkSought(f.Search, f.LabelKey, f.Source)); err != nil {
		return nil, "", err
	} else if len(f.IDs) > 1000 || slices.ContainsFunc(f.IDs, func(id string) bool { return !ident.Valid(id) }) {
		return nil, "", fault.Invalid.Errorf("ids takes up to 1000 IDs of sandboxes, and no name")
	}
	size, err := pageSize(f.Limit)
	if err != nil {
		return nil, "", err
	}
	if token != "" {
		f.After = &store.Sandbox{}
		if f.After.CreatedAt, f.After.ID, err = readToken(token); err != nil {
			return nil, "", err
		}
	}
	f.Limit, f.Lineage = size+1, p.Scope
	if page, err = s.store.Sandboxes(ctx, p.Tenant, f); err != nil || len(page) <= size {
		return page, "", err
	}
	return page[:size], pageToken(page[size-1].CreatedAt, page[size-1].ID), nil
}

// checkSought bounds the texts that a listing is picked by.
func checkSought(texts ...string) error {
	if len(texts) > 16 || slices.ContainsFunc(texts, func(text string) bool { return len(text) > 256 || strings.Contains(text, "\x00") }) {
		return fault.Invalid.Errorf("a filter takes up to 16 texts, of up to 256 bytes and with no NUL")
	}
	return nil
}

func pageToken(created time.Time, id string) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Append(nil, created.UnixMicro(), " ", id))
}

func readToken(token string) (created time.Time, id string, _ error) {
	var micros int64
	text, _ := base64.RawURLEncoding.DecodeString(token)
	if _, err := fmt.Sscan(string(text), &micros, &id); err != nil || !ident.Valid(id) {
		return created, "", fault.Invalid.Errorf("the page token is not one that this server gave; list again from the start")
	}
	return time.UnixMicro(micros), id, nil
}
