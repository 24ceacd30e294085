package store

import (
	"context"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/image"
)

// A BuildState is how far a build has come.
type BuildState string

// The states. A build is Waiting from when it is announced until it is given its steps.
const (
	Waiting   BuildState = "waiting"
	Building  BuildState = "building"
	Ready     BuildState = "ready"
	Failed    BuildState = "failed"
	Cancelled BuildState = "cancelled"
)

// Over reports whether the state is final.
func (s BuildState) Over() bool { return s != Waiting && s != Building }

// A Build is one attempt at a template. Once it is ready, what it gives a sandbox never changes.
type Build struct {
	ID, Tenant, Name string
	CreatedAt        time.Time

	State BuildState
	Node  string
	// Files stands for all that made Image, which is a blob.
	Files, Image string
	Size         int64
	// Source is the ID of an imported image, or the hash of a built-in recipe.
	Source string
	BuildTerms
	Failure         BuildFailure
	EndedAt, UsedAt time.Time
}

// BuildTerms are what a build was asked for, and the defaults that it gives.
type BuildTerms struct {
	// Tags move to it when it is ready.
	Tags      []string           `json:"tags,omitempty"`
	Config    image.Config       `json:"config,omitzero"`
	Resources contract.Resources `json:"resources,omitzero"`
	Start     string             `json:"start,omitempty"`
	Ready     string             `json:"ready,omitempty"`
	// Contract is what its start command runs under whenever it is warmed, and Actor for whom.
	Contract contract.Contract `json:"contract,omitzero"`
	Actor    string            `json:"actor,omitempty"`
}

// A BuildFailure says why a build did not become ready. Class is a fault's.
type BuildFailure struct {
	Class   string `json:"class,omitempty"`
	Step    string `json:"step,omitempty"`
	Message string `json:"message,omitempty"`
}

const (
	buildChanging = "state, node, files, image, size, source, terms, failure, ended_at, used_at"
	selectBuilds  = "SELECT id, tenant, name, created_at, " + buildChanging + " FROM builds WHERE "
)

func (b *Build) changing() []any {
	return []any{&b.State, &b.Node, &b.Files, &b.Image, &b.Size, &b.Source, document{&b.BuildTerms}, document{&b.Failure}, micros{&b.EndedAt}, micros{&b.UsedAt}}
}

func (b *Build) columns() []any {
	return append([]any{&b.ID, &b.Tenant, &b.Name, micros{&b.CreatedAt}}, b.changing()...)
}

// AddBuild records a build, and its template if that is new.
func (s *Store) AddBuild(ctx context.Context, b Build) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("INSERT INTO templates (tenant, name, public, created_at) VALUES ($1, $2, FALSE, $3) ON CONFLICT DO NOTHING", b.Tenant, b.Name, micros{&b.CreatedAt})
		if err == nil {
			_, err = tx.exec("INSERT INTO builds (id, tenant, name, created_at, "+buildChanging+") VALUES ("+placeholders(1, len(b.columns()))+")", b.columns()...)
		}
		return err
	})
}

// UpdateBuild is ErrStale unless the build is still in state was. One that becomes ready takes its tags.
func (s *Store) UpdateBuild(ctx context.Context, b Build, was BuildState) error {
	err := s.transact(ctx, b.State != Ready, func(tx *statements) error {
		values := b.changing()
		err := tx.change(ErrStale, "UPDATE builds SET ("+buildChanging+") = ("+placeholders(3, len(values))+") WHERE id = $1 AND state = $2", append([]any{b.ID, was}, values...)...)
		if err != nil || b.State != Ready {
			return err
		}
		return setTags(tx, b, b.Tags)
	})
	if err != nil || b.State != Ready {
		return err
	}
	return s.sync()
}

// TouchBuild notes that a build is in use.
func (s *Store) TouchBuild(ctx context.Context, id string) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("UPDATE builds SET used_at = $2 WHERE id = $1", id, Now().UnixMicro())
		return err
	})
}

// Build finds one of any tenant's.
func (s *Store) Build(_ context.Context, id string) (Build, error) {
	return one(s.readers, (*Build).columns, selectBuilds+"id = $1", id)
}

// ReadyBuild finds a template's build by a tag, or by its ID.
func (s *Store) ReadyBuild(_ context.Context, tenant, name, tag string) (Build, error) {
	return one(s.readers, (*Build).columns, selectBuilds+`id = COALESCE((SELECT build FROM tags WHERE tenant = $1 AND name = $2 AND tag = $3), $3)
		AND tenant = $1 AND name = $2 AND state = 'ready'`, tenant, name, tag)
}

// Builds lists a template's, newest first.
func (s *Store) Builds(_ context.Context, tenant, name string) ([]Build, error) {
	return all(s.readers, (*Build).columns, selectBuilds+"tenant = $1 AND name = $2 ORDER BY created_at DESC, id", tenant, name)
}

// UnfinishedBuilds returns those that have begun and not ended.
func (s *Store) UnfinishedBuilds(context.Context) ([]Build, error) {
	return all(s.readers, (*Build).columns, selectBuilds+"state = 'building'")
}

// BuildWithFiles finds a tenant's ready build that has these files.
func (s *Store) BuildWithFiles(_ context.Context, tenant, files string) (Build, error) {
	return one(s.readers, (*Build).columns, selectBuilds+"tenant = $1 AND files = $2 AND state = 'ready' ORDER BY created_at DESC LIMIT 1", tenant, files)
}

// BuildWithImage finds a build, of any tenant, that refers to a blob.
func (s *Store) BuildWithImage(_ context.Context, image string) (Build, error) {
	return one(s.readers, (*Build).columns, selectBuilds+"image = $1 ORDER BY tenant, name LIMIT 1", image)
}

// A LogEntry is a line of a build's log.
type LogEntry struct {
	Time time.Time
	// Level is "debug", "info", "warn" or "error". A step's own output is "debug".
	Level, Step, Message string
	// Percent, if not 0, is how far a long step has come.
	Percent int
}

func (e *LogEntry) columns() []any {
	return []any{micros{&e.Time}, &e.Level, &e.Step, &e.Percent, &e.Message}
}

// AppendLog adds entries after the first so many. It is ErrStale once the build is over.
func (s *Store) AppendLog(ctx context.Context, build string, after int, entries []LogEntry) error {
	return s.write(ctx, func(tx *statements) error {
		err := tx.change(ErrStale, "UPDATE builds SET state = state WHERE id = $1 AND state = 'building'", build)
		for i := 0; i < len(entries) && err == nil; i++ {
			_, err = tx.exec("INSERT INTO build_logs (build, seq, time, level, step, percent, message) VALUES ("+placeholders(1, 7)+") ON CONFLICT DO NOTHING",
				append([]any{build, after + i}, entries[i].columns()...)...)
		}
		return err
	})
}

// Log returns a page of a build's log, without its first so many entries.
func (s *Store) Log(_ context.Context, build string, after, limit int) ([]LogEntry, error) {
	return all(s.readers, (*LogEntry).columns, "SELECT time, level, step, percent, message FROM build_logs WHERE build = $1 AND seq >= $2 ORDER BY seq LIMIT $3", build, after, limit)
}

// Warm is a build's saved memory.
type Warm struct {
	Build, Node string
	Fit
	// Runtime is what the node ran guests under.
	Runtime, Capture string
	Size             int64
}

// A Fit is what a sandbox must have in common with the one whose memory it starts with.
type Fit struct {
	Isolation string
	Resources contract.Resources
}

// Warm finds the memory that fits a node and a sandbox's resources.
func (s *Store) Warm(_ context.Context, build, node string, fit Fit) (Warm, error) {
	w, err := one(s.readers, func(w *Warm) []any { return []any{&w.Runtime, &w.Capture, &w.Size} },
		"SELECT runtime, capture, size FROM warm WHERE build = $1 AND node = $2 AND resources = $3 AND isolation = $4", build, node, document{fit.Resources}, fit.Isolation)
	w.Build, w.Node, w.Fit = build, node, fit
	return w, err
}

// PutWarm keeps a few of a build's for each node and isolation, and returns the captures of the
// others. It keeps that for the build's own resources, and then the newest.
func (s *Store) PutWarm(ctx context.Context, w Warm, own contract.Resources, keep int) (dropped []string, _ error) {
	err := s.writeSynced(ctx, func(tx *statements) (err error) {
		dropped, err = all(tx, itself[string], `DELETE FROM warm WHERE build = $1 AND node = $2 AND isolation = $7 AND capture NOT IN
			(SELECT capture FROM warm WHERE build = $1 AND node = $2 AND resources <> $3 AND runtime = $4 ORDER BY resources = $6 DESC, created_at DESC LIMIT $5) RETURNING capture`,
			w.Build, w.Node, document{w.Resources}, w.Runtime, keep-1, document{own}, w.Isolation)
		if err == nil {
			_, err = tx.exec("INSERT INTO warm (build, node, resources, runtime, capture, size, created_at, isolation) VALUES ("+placeholders(1, 8)+")",
				w.Build, w.Node, document{w.Resources}, w.Runtime, w.Capture, w.Size, Now().UnixMicro(), w.Isolation)
		}
		return err
	})
	return dropped, err
}

// DropWarm forgets memory that cannot be used.
func (s *Store) DropWarm(ctx context.Context, capture string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		_, err := tx.exec("DELETE FROM warm WHERE capture = $1", capture)
		return err
	})
}
