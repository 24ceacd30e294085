package store

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/receipt"
)

// State is where a sandbox is in its life.
type State string

// The states. Those that end in "ing", but for Running, record an intent.
const (
	Starting State = "starting"
	Running  State = "running"
	Pausing  State = "pausing"
	Paused   State = "paused" // its memory and files are on the disk
	Stopping State = "stopping"
	Stopped  State = "stopped" // its files are
	Resuming State = "resuming"
	Ending   State = "ending"
	Ended    State = "ended"
)

// A Sandbox is the record of one. It stays when the sandbox has ended.
type Sandbox struct {
	// These never change.
	ID, Tenant, Name            string
	Image, Build                string // a blob, and the build of its template that has it
	Labels                      map[string]string
	IdempotencyKey, RequestHash string
	CreatedAt                   time.Time
	// Lineage is that of the key that made it.
	Lineage  string
	Ancestry Ancestry
	// Family, for a fork, is the first of its ancestors that is no fork.
	Family string

	// Node is empty for one that sleeps in a cluster's bucket.
	Node string
	// Echo is what an API must give back as it was asked. It has no effect.
	Echo map[string]string
	// Revision counts the changes to the record.
	Revision int64
	State    State
	// Epoch tells apart the times that the sandbox has been given a guest.
	Epoch int64
	// Cause is why it ended. Detail says so in words, or why it went to sleep.
	Cause                  contract.Cause
	Detail                 string
	Contract               contract.Contract
	Pooled, LimitsEnforced bool
	History                History
	// Watched says that it has a budget, or its key has, that only measuring can hold.
	Watched bool
	// TakenOverBy is the actor whose console alone can enter it, or empty.
	TakenOverBy string

	// Capture has what was saved of it, while it sleeps. Disk is its durable disk.
	Capture, Disk, Quota string
	// Saved is the size of Capture.
	Saved int64
	// Parent is the snapshot that it last started from or was saved as. A snapshot
	// sets it with no new revision, so a Change leaves it alone unless it says otherwise.
	Parent string
	Step   Step
	// Lease, if set, is its timeout each time that a request wakes it.
	Lease time.Duration
	// Since is when it last began to run, or to sleep.
	StartedAt, Since, Deadline, EndedAt time.Time
}

// Creator returns the ID of the key that made it, or "local".
func (s Sandbox) Creator() string {
	ids := IDs(s.Lineage)
	return ids[len(ids)-1]
}

// Ancestry is where the state that something began with came from.
type Ancestry struct {
	// Sandboxes has the nearest first.
	Sandboxes []string `json:"sandboxes,omitempty"`
	Snapshot  string   `json:"snapshot,omitempty"`
	// Family is the sandbox whose budget of forks a start from this counts against.
	Family string `json:"family,omitempty"`
}

// History is what a receipt must know of a sandbox's past.
type History struct {
	// Revision counts its contracts, and Digest is the last one's. The store keeps both.
	Revision int64  `json:"revision,omitempty"`
	Digest   string `json:"digest,omitempty"`
	// Runtime is what it last ran under. Unlimited says that it has ever run with no limits on CPU and memory.
	Runtime   string `json:"runtime,omitempty"`
	Unlimited bool   `json:"unlimited,omitempty"`
	// Emulated says that it has ever run in a VM with no hardware boundary.
	Emulated bool `json:"emulated,omitempty"`
	// Machine is that of the node that it last ran on.
	Machine string `json:"machine,omitempty"`
	// Severed says that a node was lost while it was there.
	Severed bool `json:"severed,omitempty"`
	// Untraced says that it had run before its contract came to ask for its executions.
	Untraced bool `json:"untraced,omitempty"`
}

// revise returns the event for a contract that has changed, if it has.
func (s *Sandbox) revise(actor string) []Event {
	digest := receipt.Hash(string(s.Contract.JSON()))[:32]
	if digest == s.History.Digest {
		return nil
	}
	s.History.Revision, s.History.Digest = s.History.Revision+1, digest
	return []Event{{Type: "contract.revised", Actor: actor, Fields: map[string]string{
		"revision": fmt.Sprint(s.History.Revision), "contract": string(s.Contract.Redacted().JSON()),
	}}}
}

// A Step is what a state of intent is to bring about.
type Step struct {
	// Capture is being saved or started from, and Disk is being made.
	Capture string `json:"-"`
	Disk    string `json:"-"`
	// Epoch is that of the guest being started, and Was the state to go back to if that fails.
	Epoch int64 `json:"epoch,omitempty"`
	Was   State `json:"was,omitempty"`
	// IfIdle calls a sleep off if the sandbox is used after all.
	IfIdle bool `json:"if_idle,omitempty"`
	// Untimed drops the deadline once the sandbox sleeps.
	Untimed bool `json:"untimed,omitempty"`
	// Overdue says that it must not go on running, so it is stopped if it will not be paused.
	Overdue bool `json:"overdue,omitempty"`
	// Moving says that it is paused only to go on elsewhere. That stays with it while it sleeps.
	Moving bool `json:"moving,omitempty"`
	// Archived says that it was on no node before this resume.
	Archived bool `json:"archived,omitempty"`
}

// Setup is what each start of a sandbox is given.
type Setup struct {
	User    string            `json:"user,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Start is its template's start command, and Ready succeeds once that has done its work.
	Start string `json:"start,omitempty"`
	Ready string `json:"ready,omitempty"`
	// Sponsor is the actor who said where its secrets go.
	Sponsor string `json:"sponsor,omitempty"`
	// Inert says that it runs nothing unless it is asked to.
	Inert bool `json:"inert,omitempty"`
}

const (
	fixedColumns    = "id, tenant, name, image, build, labels, idempotency_key, request_hash, created_at, parent, lineage, ancestry, family"
	changingColumns = `node, echo, revision, state, epoch, cause, detail, contract, pooled, limits_enforced, capture, disk, quota,
		step_capture, step_disk, step, lease, started_at, since, deadline, ended_at, history, watched, saved, taken_over_by`
	selectSandboxes = "SELECT " + fixedColumns + ", " + changingColumns + " FROM sandboxes "
	// These are as their indexes have them.
	asleep = "state IN ('paused', 'stopped')"
	awake  = "state NOT IN ('paused', 'stopped', 'ended')"
)

func (s *Sandbox) changing() []any {
	return []any{
		&s.Node, document{&s.Echo}, &s.Revision, &s.State, &s.Epoch, &s.Cause, &s.Detail, document{&s.Contract}, &s.Pooled, &s.LimitsEnforced, &s.Capture, &s.Disk, &s.Quota,
		&s.Step.Capture, &s.Step.Disk, document{&s.Step}, (*int64)(&s.Lease), micros{&s.StartedAt}, micros{&s.Since}, micros{&s.Deadline}, micros{&s.EndedAt},
		document{&s.History}, &s.Watched, &s.Saved, &s.TakenOverBy,
	}
}

func (s *Sandbox) columns() []any {
	return append([]any{
		&s.ID, &s.Tenant, &s.Name, &s.Image, &s.Build, document{&s.Labels}, &s.IdempotencyKey, &s.RequestHash, micros{&s.CreatedAt}, &s.Parent,
		&s.Lineage, document{&s.Ancestry}, &s.Family,
	}, s.changing()...)
}

var (
	insertSandbox = "INSERT INTO sandboxes (" + fixedColumns + ", " + changingColumns + ", template, cpu_millis, memory, disk_size, gpus) VALUES (" + placeholders(1, len(new(Sandbox).columns())+5) + ")"
	updateSandbox = "UPDATE sandboxes SET (" + changingColumns + ") = (" + placeholders(3, len(new(Sandbox).changing())) + ") WHERE id = $1 AND revision = $2"
)

// A Change is a sandbox's next record, with all that is committed with it.
type Change struct {
	Sandbox Sandbox
	Event   Event
	// Due is when the sandbox next needs looking at, or zero for never.
	Due time.Time
	// Sync makes it survive a power cut.
	Sync bool
	// Parent, if set, is its new one.
	Parent string
	// Unmounted says that it has given up its volumes.
	Unmounted bool
	// Setup, if set, is its new one.
	Setup *Setup
	// Admit, if set, may refuse it.
	Admit Admission
	// Lost says that its guest went at a time that is not known.
	Lost bool
	// Reserve makes it ErrFull unless its node has room, and Mounts ErrMoved unless its volumes are there.
	Reserve, Mounts bool
	// IfLost, if set, is a node that must not have joined again, or else the change is ErrStale.
	IfLost string
	// Copy, if it has a capture, is from now on the only one of its disk.
	Copy Copy
}

func (c Change) finish(tx *statements, events ...Event) error {
	r, sb := run{tx: tx}, c.Sandbox
	if c.Due.IsZero() {
		r.exec("DELETE FROM tasks WHERE sandbox = $1", sb.ID)
	} else {
		r.exec("INSERT INTO tasks (sandbox, node, due) VALUES ($1, $2, $3) ON CONFLICT (sandbox) DO UPDATE SET node = $2, due = $3", sb.ID, sb.Node, micros{&c.Due})
	}
	if c.Setup != nil {
		r.exec("UPDATE setups SET setup = $2 WHERE sandbox = $1", sb.ID, document{c.Setup})
	}
	if c.Parent != "" {
		r.exec("UPDATE sandboxes SET parent = $2 WHERE id = $1", sb.ID, c.Parent)
	}
	if sb.State == Ended {
		r.exec("DELETE FROM setups WHERE sandbox = $1", sb.ID)
		r.exec("DELETE FROM halts WHERE scope = 'sandbox' AND value = $1", sb.ID)
	}
	if sb.State == Ended && len(sb.Contract.Mounts) > 0 || c.Unmounted {
		r.exec("DELETE FROM mounts WHERE sandbox = $1", sb.ID)
	}
	if r.meter(c); r.err == nil {
		_, r.err = appendEvents(tx, sb.ID, events...)
	}
	if r.err == nil && c.Copy.Capture != "" {
		r.err = settleCopy(tx, c.Copy, never)
	}
	if r.err == nil {
		r.err = c.Admit.check(tx, sb.Tenant)
	}
	if r.err == nil && c.Reserve {
		r.err = reserve(tx, sb)
	}
	if r.err == nil && c.IfLost != "" {
		r.err = checkLost(tx, c.IfLost)
	}
	if r.err == nil && c.Mounts {
		r.err = keepVolumes(tx, sb)
	}
	return r.err
}

// AddSandbox stores a new sandbox, and returns its record. It is ErrExists if a live sandbox of the
// tenant has the name, or any has the idempotency key, and ErrReference if one of its volumes has gone.
func (s *Store) AddSandbox(ctx context.Context, c Change, setup Setup, volumes []string) (Sandbox, error) {
	sb := &c.Sandbox
	c.Event.Fields = maps.Collect(maps.All(c.Event.Fields))
	for _, first := range sb.revise(c.Event.Actor) {
		c.Event.Fields["contract"] = first.Fields["contract"]
	}
	return *sb, s.write(ctx, func(tx *statements) error {
		r, resources := run{tx: tx}, sb.Contract.Resources
		r.exec(insertSandbox, append(sb.columns(), sb.Contract.Template, resources.CPUMillis(), int64(resources.Memory), int64(resources.Disk), int64(resources.GPUs.Int()))...)
		r.exec("INSERT INTO setups (sandbox, setup) VALUES ($1, $2)", sb.ID, document{setup})
		for key, value := range sb.Labels {
			r.exec("INSERT INTO sandbox_labels (sandbox, key, value) VALUES ($1, $2, $3)", sb.ID, key, value)
		}
		for _, volume := range volumes {
			r.exec("INSERT INTO mounts (sandbox, volume) VALUES ($1, $2) ON CONFLICT DO NOTHING", sb.ID, volume)
		}
		if r.err != nil {
			return r.err
		}
		return c.finish(tx, c.Event)
	})
}

// Transition makes a change if the record is still at the revision that the
// change was made from, and returns the new record. Otherwise it is ErrStale.
func (s *Store) Transition(ctx context.Context, c Change) (next Sandbox, err error) {
	_ = s.FlushEvents() // they came first; but a full disk must not keep a sandbox from being deleted
	err = s.writeVital(ctx, func(tx *statements) (err error) {
		next, err = transition(tx, c)
		return err
	})
	if err == nil && c.Sync {
		err = s.sync()
	}
	return next, err
}

func transition(tx *statements, c Change) (Sandbox, error) {
	next := c.Sandbox
	next.Revision++
	if next.Capture == "" {
		next.Saved = 0
	}
	events := append([]Event{c.Event}, next.revise(c.Event.Actor)...)
	if next.State == Ended {
		events = events[:1] // it is the last
	}
	next.Detail = strings.ToValidUTF8(strings.ReplaceAll(next.Detail, "\x00", ""), "\uFFFD")
	if err := tx.change(ErrStale, updateSandbox, append([]any{next.ID, c.Sandbox.Revision}, next.changing()...)...); err != nil {
		return c.Sandbox, err
	}
	c.Sandbox = next
	return next, c.finish(tx, events...)
}

// DropSandbox removes every trace of a sandbox that is still starting.
func (s *Store) DropSandbox(ctx context.Context, id string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		return tx.change(ErrStale, "DELETE FROM sandboxes WHERE id = $1 AND state = 'starting'", id)
	})
}

// Sandbox finds a sandbox of any tenant.
func (s *Store) Sandbox(_ context.Context, id string) (Sandbox, error) {
	return one(s.readers, (*Sandbox).columns, selectSandboxes+"WHERE id = $1", id)
}

// Setup returns that of a sandbox that has not ended.
func (s *Store) Setup(_ context.Context, id string) (Setup, error) {
	return one(s.readers, func(v *Setup) []any { return []any{document{v}} }, "SELECT setup FROM setups WHERE sandbox = $1", id)
}

// SandboxByName finds the live sandbox of that name, or else the latest.
func (s *Store) SandboxByName(_ context.Context, tenant, name string) (Sandbox, error) {
	const where = selectSandboxes + "WHERE tenant = $1 AND name = $2 AND name <> '' "
	sb, err := one(s.readers, (*Sandbox).columns, where+"AND state <> 'ended'", tenant, name)
	if err != ErrNotFound {
		return sb, err
	}
	return one(s.readers, (*Sandbox).columns, where+"ORDER BY created_at DESC LIMIT 1", tenant, name)
}

// SandboxByKey finds the sandbox that was created with an idempotency key.
func (s *Store) SandboxByKey(_ context.Context, tenant, key string) (Sandbox, error) {
	return one(s.readers, (*Sandbox).columns, selectSandboxes+"WHERE tenant = $1 AND idempotency_key = $2 AND idempotency_key <> ''", tenant, key)
}

// onNode returns the sandboxes of a node, or with "" of any, that a condition picks.
func (s *Store) onNode(node, tenant, condition string) ([]Sandbox, error) {
	var q query
	q.add(selectSandboxes + "WHERE " + condition)
	q.equal("node", node)
	q.equal("tenant", tenant)
	return all(s.readers, (*Sandbox).columns, q.text.String(), q.args...)
}

// AwakeSandboxes returns those that neither sleep nor have ended, however many do. What is empty picks nothing out.
func (s *Store) AwakeSandboxes(_ context.Context, node, tenant string) ([]Sandbox, error) {
	if node == "" && tenant != "" {
		return s.onNode(node, tenant, awake+" AND state <> 'ended'") // as the tenant's index has it
	}
	return s.onNode(node, tenant, awake)
}

// EndingWith returns those that are ending, and name a disk or a capture.
func (s *Store) EndingWith(_ context.Context, id string) ([]Sandbox, error) {
	return all(s.readers, (*Sandbox).columns, selectSandboxes+"WHERE state = 'ending' AND $1 IN (disk, capture, step_capture)", id)
}

// LastCapture is the one that has an ending sandbox's files, unless its guest or its disk has.
func (sb Sandbox) LastCapture() string {
	if sb.Capture == "" && sb.Step.Epoch == 0 && !sb.StartedAt.IsZero() {
		return sb.Step.Capture // it may have been saved just now
	}
	return sb.Capture
}

// CountSandboxes counts those of a node, or with "" all, that have not ended. Every such state has an entry.
func (s *Store) CountSandboxes(_ context.Context, node string) (map[State]int64, error) {
	var q query
	q.add("SELECT state, COUNT(*) FROM sandboxes WHERE state <> 'ended'")
	q.equal("node", node)
	found, err := counts[State](s.readers, q.text.String()+" GROUP BY state", q.args...)
	if err != nil {
		return nil, err
	}
	every := map[State]int64{Starting: 0, Running: 0, Pausing: 0, Paused: 0, Stopping: 0, Stopped: 0, Resuming: 0, Ending: 0}
	maps.Copy(every, found)
	return every, nil
}

// WatchedSandboxes returns those of a node, or with "" of any, that run and are Watched.
func (s *Store) WatchedSandboxes(_ context.Context, node string) ([]Sandbox, error) {
	return s.onNode(node, "", "state = 'running' AND watched")
}

// LiveIDs returns the IDs of every tenant's sandboxes that have not ended.
func (s *Store) LiveIDs(context.Context) ([]string, error) {
	return all(s.readers, itself[string], "SELECT id FROM sandboxes WHERE state <> 'ended'")
}

// A Filter picks a page of a tenant's sandboxes, by default the newest first.
type Filter struct {
	Labels map[string]string
	Ended  bool // those too
	// Lineage, if set, starts theirs.
	Lineage string
	// These pick nothing out if they are zero.
	States   []State
	Template string
	Since    time.Time // created then or later
	Search   string    // in the name, the ID or the template
	LabelKey string
	Source   string // the nearest of their Ancestry, or "*" for any
	IDs      []string

	OldestFirst bool
	// After is the last of the page before. Only its CreatedAt and ID are read.
	After *Sandbox
	Limit int
}

// Sandboxes lists a tenant's sandboxes.
func (s *Store) Sandboxes(_ context.Context, tenant string, f Filter) ([]Sandbox, error) {
	var q query
	add := q.add
	add(selectSandboxes+"WHERE tenant = $%d", tenant)
	q.below(f.Lineage)
	if !f.Ended {
		add(" AND state <> 'ended'")
	}
	if len(f.States) > 0 {
		add(" AND state IN (''")
		for _, state := range f.States {
			add(", $%d", state)
		}
		add(")")
	}
	q.equal("template", f.Template)
	if !f.Since.IsZero() {
		add(" AND created_at >= $%d", micros{&f.Since})
	}
	if f.Search != "" {
		add(` AND LOWER(name || ' ' || id || ' ' || template) LIKE $%d ESCAPE '\'`, "%"+likeText.Replace(strings.ToLower(f.Search))+"%")
	}
	if f.LabelKey != "" {
		add(" AND EXISTS (SELECT 1 FROM sandbox_labels WHERE sandbox = id AND key = $%d)", f.LabelKey)
	}
	if f.Source == "*" {
		add(" AND family <> ''")
	} else if f.Source != "" {
		add(` AND family <> '' AND ancestry LIKE $%d ESCAPE '\'`, `{"sandboxes":["`+likeText.Replace(f.Source)+`"%`)
	}
	if len(f.IDs) > 0 {
		add(" AND id IN (''")
		for i := range 1 << bits.Len(uint(len(f.IDs)-1)) { // few lengths, since each text is prepared and kept
			add(", $%d", f.IDs[min(i, len(f.IDs)-1)])
		}
		add(")")
	}
	beyond, order := "<", "DESC"
	if f.OldestFirst {
		beyond, order = ">", "ASC"
	}
	if f.After != nil {
		add(" AND (created_at, id) "+beyond+" ($%d, $%d)", micros{&f.After.CreatedAt}, f.After.ID)
	}
	for key, value := range f.Labels {
		add(" AND EXISTS (SELECT 1 FROM sandbox_labels WHERE sandbox = id AND key = $%d AND value = $%d AND SUBSTR(value, 1, 64) = $%d)", key, value, fmt.Sprintf("%.64s", value))
	}
	add(" ORDER BY created_at "+order+", id "+order+" LIMIT $%d", f.Limit)
	return all(s.readers, (*Sandbox).columns, q.text.String(), q.args...)
}
