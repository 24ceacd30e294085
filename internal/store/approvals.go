package store

import (
	"context"
	"time"
)

// Pending is the state of an approval that is not over.
const Pending = "pending"

// An Approval is a request that is held for a person, or was.
type Approval struct {
	ID, Sandbox, Tenant, State string
	Summary                    struct {
		Method, Origin, Path, URL, Reason, Digest string // URL has no query
		BodySize                                  int64
	}
	// Request is read only by Store.Approval, and only while it is pending.
	Request struct {
		URL     string   `json:",omitempty"`
		Headers [][]byte `json:",omitempty"`
		Body    []byte   `json:",omitempty"`
	}
	Verdict Verdict

	CreatedAt, ExpiresAt time.Time
	// These are its sandbox's.
	SandboxName, Lineage string
}

// A Verdict says who decided, and what more they allowed.
type Verdict struct {
	Actor, Note string `json:",omitempty"`
	// Path, if set, is allowed from now on. It is a pattern only if Wild: a guest's path may have a "*" of its own.
	Path string `json:",omitempty"`
	Wild bool   `json:",omitempty"`
}

const selectApprovals = "SELECT a.id, sandbox, a.tenant, a.state, summary, verdict, a.created_at, expires_at, name, lineage"
const fromApprovals = " FROM approvals AS a JOIN sandboxes ON sandboxes.id = sandbox WHERE "

func (a *Approval) columns() []any {
	return []any{&a.ID, &a.Sandbox, &a.Tenant, &a.State, document{&a.Summary}, document{&a.Verdict}, micros{&a.CreatedAt}, micros{&a.ExpiresAt}, &a.SandboxName, &a.Lineage}
}

// AddApproval stores a pending one, with its event. It is ErrTooMany if the sandbox has had most.
func (s *Store) AddApproval(ctx context.Context, a Approval, e Event, most int64) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx, lockSandbox(tx, a.Sandbox)}
		r.exec("INSERT INTO approvals (id, sandbox, tenant, state, summary, request, verdict, standing, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, '{}', FALSE, $7, $8)",
			a.ID, a.Sandbox, a.Tenant, Pending, document{a.Summary}, document{a.Request}, micros{&a.CreatedAt}, micros{&a.ExpiresAt})
		if r.err == nil {
			_, r.err = appendEvents(tx, a.Sandbox, e)
		}
		if r.err != nil {
			return r.err
		}
		return atMost(tx, most, "SELECT COUNT(*) FROM approvals WHERE sandbox = $1", a.Sandbox)
	})
}

// SettleApproval ends one that is pending, with its state, its verdict and an event. Otherwise it is ErrStale.
func (s *Store) SettleApproval(ctx context.Context, a Approval, e Event) error {
	return s.write(ctx, func(tx *statements) error {
		err := lockSandbox(tx, a.Sandbox)
		if err == nil {
			err = tx.change(ErrStale, "UPDATE approvals SET state = $2, verdict = $3, standing = $4, request = '{}' WHERE id = $1 AND state = 'pending'",
				a.ID, a.State, document{a.Verdict}, a.Verdict.Path != "")
		}
		if err == nil {
			err = appendUnlessSealed(tx, a.Sandbox, e)
		}
		return err
	})
}

// Approval finds one of any tenant, and its request too if whole.
func (s *Store) Approval(_ context.Context, id string, whole bool) (Approval, error) {
	if !whole {
		return one(s.readers, (*Approval).columns, selectApprovals+fromApprovals+"a.id = $1", id)
	}
	return one(s.readers, func(a *Approval) []any { return append(a.columns(), document{&a.Request}) }, selectApprovals+", request"+fromApprovals+"a.id = $1", id)
}

// An ApprovalFilter picks the newest. What is empty picks nothing out.
type ApprovalFilter struct {
	ExpiredBy                      time.Time
	Tenant, Lineage, Sandbox, Node string
	// Standing picks those that allow later requests too.
	Pending, Standing bool
	Limit             int
}

// Approvals lists them, newest first.
func (s *Store) Approvals(_ context.Context, f ApprovalFilter) ([]Approval, error) {
	var q query
	q.add(selectApprovals + fromApprovals + "TRUE")
	q.equal("a.tenant", f.Tenant)
	q.equal("sandbox", f.Sandbox)
	q.equal("node", f.Node)
	if !f.ExpiredBy.IsZero() {
		q.add(" AND expires_at <> 0 AND expires_at < $%d", micros{&f.ExpiredBy})
	}
	if q.below(f.Lineage); f.Pending {
		q.add(" AND a.state = 'pending'")
	}
	if f.Standing {
		q.add(" AND standing = TRUE")
	}
	q.add(" ORDER BY a.created_at DESC LIMIT $%d", f.Limit)
	return all(s.readers, (*Approval).columns, q.text.String(), q.args...)
}
