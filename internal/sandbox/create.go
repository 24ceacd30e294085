package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Request asks for a sandbox. Its JSON form is what an idempotency key is
// compared by, so a field that is not set must add nothing to it.
type Request struct {
	Contract contract.Contract `json:"contract,omitzero"`
	Name     string            `json:"name,omitempty"`
	// GetOrCreate accepts a live sandbox of that name, whatever its contract.
	GetOrCreate bool              `json:"get_or_create,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	// Workdir takes the place of the template's.
	Workdir string `json:"workdir,omitempty"`
	// Timeout sets the first deadline, from when the sandbox runs.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Lease, if set, is its timeout each time that a request wakes it.
	Lease time.Duration `json:"lease,omitempty"`
	// Snapshot is the ID or name of one to start from, with its memory unless FilesOnly.
	Snapshot  string `json:"snapshot,omitempty"`
	FilesOnly bool   `json:"files_only,omitempty"`
	// Echo is kept with the sandbox, for the API that made it.
	Echo map[string]string `json:"echo,omitempty"`

	// Build, if set, is one under way, whose files the sandbox starts from, cold. The sandbox ends with the server.
	Build *store.Build `json:"-"`

	// Inert makes one that runs nothing unless it is asked to: no start command, service or hook. Its files may then be hostile.
	Inert bool `json:"-"`

	// Lenient are keys of Contract that nobody asked for in so many words, and so mean whatever the ceilings allow.
	Lenient []string `json:"-"`

	IdempotencyKey string `json:"-"`
	// Replay gives the key the first call's answer, even an error, and does not
	// wait for a first call that is unfinished.
	Replay bool `json:"-"`

	cold bool   // its template's memory has failed
	on   string // the node that it must be on
}

func (r Request) check() error {
	switch {
	case r.GetOrCreate && r.Name == "":
		return fault.Invalid.Errorf("get-or-create needs a name to look for")
	case r.FilesOnly && r.Snapshot == "":
		return fault.Invalid.Errorf("starting from files alone needs a snapshot to take them from")
	case !utf8.ValidString(r.IdempotencyKey) || strings.Contains(r.IdempotencyKey, "\x00"):
		return fault.Invalid.Errorf("the idempotency key must be text, with no NUL byte")
	case len(r.IdempotencyKey) > maxIdempotencyKey:
		return fault.TooLarge.Errorf("the idempotency key has %d bytes, and the limit is %d", len(r.IdempotencyKey), maxIdempotencyKey)
	}
	return first(r.Contract.Validate(), checkName(r.Name), checkLabels(r.Labels), checkEnv(r.Env), checkTimeout(r.Timeout), checkTimeout(r.Lease))
}

func (r Request) hash() string {
	if r.IdempotencyKey == "" {
		return ""
	}
	r.Contract.Network.Proxy.Password = "" // the hash is stored, and a password can be guessed
	data, _ := json.Marshal(r)             // has no value that fails
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// errAgain says that a create lost a race, and should look again.
var errAgain = errors.New("look again")

// errCold says that a create should do without its template's memory.
var errCold = errors.New("start cold")

// Create returns a sandbox that takes commands, and whether this call made
// it. A create that fails leaves no sandbox, and a record only of one that has used the network.
func (s *Service) Create(ctx context.Context, p tenant.Principal, req Request) (sb store.Sandbox, created bool, err error) {
	if err := tenant.Authorize(p, tenant.Run, p.Tenant); err != nil {
		return sb, false, err
	}
	if err := req.check(); err != nil && !req.Replay {
		return sb, false, err
	} else if p.Scope != "" && req.IdempotencyKey != "" && len(req.IdempotencyKey) <= maxIdempotencyKey {
		req.IdempotencyKey = fmt.Sprintf("%s %x", p.Actor, sha256.Sum256([]byte(req.IdempotencyKey))) // or it could be handed another's sandbox
	}
	if req.Replay && req.IdempotencyKey != "" {
		if err := s.refusedBefore(ctx, p, req); err != nil {
			return sb, false, err
		}
		defer func() { s.keepRefusal(ctx, p, req, err) }()
	}
	if err := req.check(); err != nil {
		return sb, false, err
	}
	for err = errAgain; err == errAgain; {
		if sb, err = s.earlier(ctx, p, req); errors.Is(err, store.ErrNotFound) {
			var from origin
			if from, err = s.originOf(ctx, p, req); err == nil {
				sb, err = s.create(ctx, p, req, from)
			}
			if created = err == nil; err == errCold {
				req.cold, err = true, errAgain
			}
		}
	}
	return sb, created, err
}

// earlier finds the sandbox that already answers a request, or store.ErrNotFound.
func (s *Service) earlier(ctx context.Context, p tenant.Principal, req Request) (sb store.Sandbox, err error) {
	err = store.ErrNotFound
	if req.IdempotencyKey != "" {
		sb, err = s.store.SandboxByKey(ctx, p.Tenant, req.IdempotencyKey)
		if err == nil && sb.RequestHash != req.hash() {
			return sb, errKeyReused
		} else if err == nil && req.Replay && sb.State == store.Starting {
			return sb, ErrInProgress
		}
	}
	if errors.Is(err, store.ErrNotFound) && req.Name != "" {
		switch sb, err = s.store.SandboxByName(ctx, p.Tenant, req.Name); {
		case err != nil:
		case sb.State == store.Ended:
			err = store.ErrNotFound
		case tenant.AuthorizeMade(p, tenant.Run, sb.Tenant, sb.Lineage) != nil:
			return store.Sandbox{}, fault.Exists.Errorf("the name %q is taken; choose another", req.Name)
		case sb.State == store.Ending && s.fleet.Reaches(sb.Node): // its name is about to be free
			if _, err = s.finish(ctx, sb); err == nil {
				err = errAgain
			}
		case req.IdempotencyKey != "" && sb.IdempotencyKey == req.IdempotencyKey: // added since we looked
			err = errAgain
		case !req.GetOrCreate:
			err = fault.Exists.Errorf("sandbox %s already has the name %q; choose another, delete it, or ask for get-or-create", sb.ID, req.Name)
		}
	}
	if err == nil && sb.State == store.Starting {
		if _, err = s.awaitUntil(ctx, sb.ID, func(sb store.Sandbox) bool { return sb.State != store.Starting }); err == nil || errors.Is(err, store.ErrNotFound) {
			err = errAgain
		}
	}
	return sb, err
}

// create tries other nodes for one that has only just closed, or gone.
func (s *Service) create(ctx context.Context, p tenant.Principal, req Request, from origin) (sb store.Sandbox, err error) {
	ctx, done := telemetry.Begin(ctx, "create")
	defer done(&err)
	if err := s.fleet.Accepts(); err != nil {
		return sb, err
	}
	for tries := 1; ; tries++ {
		if sb, err = s.createOnce(ctx, p, req, from); !sb.StartedAt.IsZero() || !s.shunned(sb, err) || tries == 3 {
			return sb, err
		} else if _, gone := s.store.Sandbox(ctx, sb.ID); !errors.Is(gone, store.ErrNotFound) { // it has used the network
			return sb, err
		}
	}
}

func (s *Service) createOnce(ctx context.Context, p tenant.Principal, req Request, from origin) (_ store.Sandbox, err error) {
	if from.contract.Network, err = s.acceptNetwork(p.Tenant, from.contract.Network); err == nil {
		err = first(s.secrets.Check(ctx, p, from.contract), s.checkMeters(from.contract, from.layers), from.contract.CheckCombination())
	}
	if err != nil {
		return store.Sandbox{}, err
	}
	sb := store.Sandbox{
		ID: ident.New(), Tenant: p.Tenant, Name: req.Name, State: store.Starting, Epoch: 1, Revision: 1,
		Image: from.image, Build: from.build, Contract: from.contract, Labels: req.Labels, Echo: req.Echo, Lease: req.Lease,
		Step: store.Step{Capture: from.snapshot.Capture}, Parent: from.snapshot.Parent,
		IdempotencyKey: req.IdempotencyKey, RequestHash: req.hash(),
		Lineage: p.Lineage, Ancestry: from.snapshot.Ancestry, Family: from.snapshot.Ancestry.Family, Watched: from.contract.Budget.Metered() || from.layers.Budgeted(),
	}
	event := store.Event{Type: "sandbox.created", Actor: p.Actor, Fields: map[string]string{"template": sb.Contract.Template, "build": sb.Build, "image": sb.Image}}
	if req.Build != nil {
		sb.Labels, sb.Echo = map[string]string{BuildLabel: sb.Build}, map[string]string{echoBuild: sb.Build}
	}
	if from.snapshot.Ready {
		sb.Parent, sb.Ancestry.Snapshot, event.Fields["snapshot"] = from.snapshot.ID, from.snapshot.ID, from.snapshot.ID
	} else if from.snapshot.ID != "" {
		event.Fields["fork_of"] = from.snapshot.Sandbox
	}
	if sb.Contract.Durable() {
		sb.Disk = ident.New()
	}
	setup := from.setup
	setup.Env, setup.Sponsor, setup.Workdir = map[string]string{}, p.Actor, cmp.Or(req.Workdir, setup.Workdir)
	maps.Copy(setup.Env, from.setup.Env)
	maps.Copy(setup.Env, req.Env)
	if req.Inert {
		setup.Inert, setup.Start, setup.Ready = true, "", ""
	}
	if req.Build != nil {
		setup.Env["FORKPEN_BUILD_ID"] = sb.Build
	}

	sb, start, err := s.admit(ctx, sb, req, from, setup, event)
	if errors.Is(err, store.ErrExists) || errors.Is(err, store.ErrReference) {
		return sb, errAgain
	} else if err != nil {
		return sb, err
	}
	start.Alone = req.Build != nil
	if from.snapshot.ID == "" {
		start.Setup.Hook = "" // its first start is no waking
	}

	running, err := s.start(ctx, sb, start, req.Timeout)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), taskLease)
		defer cancel()
		if now, _ := s.store.Sandbox(ctx, sb.ID); now.Cause != "" {
			err = endedError(now)
		} else if start.Shared && (fault.Unrestorable.Has(err) || fault.Damaged.Has(err)) {
			s.dropWarm(ctx, start.Capture, err)
			err = errCold
		} else if from.snapshot.ID != "" {
			err = s.explainSnapshot(ctx, from.snapshot, err)
		}
		_ = s.persist("clear away the failed create of sandbox "+sb.ID, func() error {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), taskLease)
			defer cancel()
			// Only the answer to its last commit may have been lost, and then nobody else could find it.
			if now, _ := s.store.Sandbox(ctx, sb.ID); now.State == store.Running && now.Name+now.IdempotencyKey == "" {
				_, err := s.end(ctx, now, serverActor, contract.Deleted, "its create had failed")
				return err
			}
			return s.abandon(ctx, sb)
		})
		return sb, err
	}
	// A ceiling may have come down while its template was made ready, when there was no record to narrow.
	if now, err := s.tenants.Layers(s.ctx, sb.Tenant, sb.Lineage); err != nil || !reflect.DeepEqual(now.Ceilings(), from.layers.Ceilings()) {
		if err := s.conformLive(s.ctx, running); err != nil {
			_, _ = s.end(s.ctx, running, serverActor, contract.PlatformFault, "it could not be held to a new ceiling")
			return running, err
		}
	}
	if !start.Memory && req.Build == nil {
		if err := s.session(running, serverActor).awaitReady(ctx, setup, io.Discard); err != nil {
			_, _ = s.end(context.WithoutCancel(ctx), running, serverActor, contract.GuestFault, "its template's start command did not become ready")
			return running, err
		}
	}
	telemetry.About(ctx, sb.ID)
	telemetry.Starts.WithLabelValues(fmt.Sprint(running.Pooled)).Inc()
	s.log.Info("sandbox started", "sandbox", sb.ID, "tenant", sb.Tenant, "template", sb.Contract.Template, "pooled", running.Pooled, "took", time.Since(sb.CreatedAt))
	return running, nil
}

// admit records a new sandbox on a node, and returns what that is to be asked.
func (s *Service) admit(ctx context.Context, blank store.Sandbox, req Request, from origin, setup store.Setup, event store.Event) (sb store.Sandbox, start *nodev1.StartRequest, _ error) {
	want := wantOf(blank)
	if want.On, want.Near, want.Siblings = req.on, from.snapshot.Node, from.siblings; from.memory {
		want.Machine = from.snapshot.Machine
	}
	err := s.place(ctx, blank.Tenant, blank.Contract.Mounts, &want, func(at fleet.Spot) (err error) {
		if sb = blank; from.warm != nil {
			sb.Step.Capture, err = s.warmFor(ctx, *from.warm, fitOf(sb.Contract), at)
		} else if from.share != nil && at.Node != from.snapshot.Node && from.share() != nil {
			if want.On == "" && len(sb.Contract.Mounts) == 0 {
				want.On = from.snapshot.Node
				return store.ErrFull
			}
			err = from.share()
		}
		var volumes []string
		if sb.Node, sb.CreatedAt = at.Node, store.Now(); err == nil {
			start, volumes, err = s.startRequest(ctx, sb, setup)
		}
		if err == nil {
			err = s.checkKeyBudgets(ctx, sb.Tenant, from.layers, nil)
		}
		if err == nil {
			c := store.Change{Sandbox: sb, Event: event, Due: sb.CreatedAt.Add(s.startLease()), Admit: admission(sb, from.layers)}
			sb, err = s.store.AddSandbox(ctx, s.reserving(c, sb.Contract.Mounts), setup, volumes)
		}
		return err
	})
	if err != nil {
		return sb, nil, err
	}
	start.Shared = from.warm != nil && sb.Step.Capture != ""
	start.NewDisk, start.Capture, start.Memory, start.Policy.Revision = sb.Disk != "", sb.Step.Capture, from.memory || start.Shared, sb.History.Revision
	return sb, start, nil
}

var errDraining = fault.Unavailable.Errorf("the server is shutting down")

func (s *Service) start(ctx context.Context, sb store.Sandbox, req *nodev1.StartRequest, timeout time.Duration) (store.Sandbox, error) {
	// Checked after the record is there, so that Drain either sees it or is seen.
	if s.draining.Load() {
		return sb, errDraining
	} else if err := s.checkHalts(ctx, sb); err != nil { // and the same for a halt
		return sb, err
	}
	started, err := s.boot(ctx, sb, req)
	if err != nil {
		return sb, err
	}
	sb.State, sb.Step, sb.Pooled, sb.LimitsEnforced, sb.Quota = store.Running, store.Step{}, started.Pooled, started.LimitsEnforced, started.Quota
	sb.StartedAt = store.Now()
	ranUnder(&sb.History, started)
	sb.Since, sb.Deadline = sb.StartedAt, budgetEnd(sb)
	if timeout > 0 {
		sb.Deadline = capped(sb, sb.StartedAt.Add(timeout))
	}
	event := store.Event{Type: "sandbox.started", Actor: serverActor, Fields: map[string]string{
		"pooled": fmt.Sprint(sb.Pooled), "limits_enforced": fmt.Sprint(sb.LimitsEnforced), "runtime": started.Runtime,
	}}
	if sb, err = s.apply(ctx, store.Change{Sandbox: sb, Event: event, Due: due(sb), Sync: sb.Disk != ""}); err == nil {
		s.woken(sb, req.Memory, started.HookFailure)
	}
	return sb, err
}

// abandon clears away a sandbox that never ran. The record goes first, so
// that its create cannot go on to succeed; recovery removes a guest that has none.
func (s *Service) abandon(ctx context.Context, sb store.Sandbox) error {
	// A hook or a restored process runs before the create is over. What it has done outside must stay on record.
	count, _ := s.store.CountEvents(ctx, sb.ID)
	if now, _ := s.store.Sandbox(ctx, sb.ID); now.State == store.Starting && count["network.allowed"]+count["secret.used"]+count["approval.requested"] > 0 {
		_, err := s.end(ctx, now, serverActor, contract.Deleted, "its create was broken off after it had used the network")
		return err
	}
	err := s.store.DropSandbox(ctx, sb.ID)
	s.changed.fire()
	if errors.Is(err, store.ErrStale) {
		if now, _ := s.store.Sandbox(ctx, sb.ID); now.ID != "" && !over(now) {
			return nil
		}
		err = nil
	}
	if err = errors.Join(err, s.on(sb).Destroy(ctx, ref(sb))); err != nil {
		return err
	}
	return s.collector.Release(ctx, sb.Node, collect.Disk(sb.Disk), collect.Capture(sb.Step.Capture))
}
