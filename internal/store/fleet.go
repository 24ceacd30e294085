package store

import (
	"context"
	"errors"
	"time"
)

// A Node is the record of one of a cluster's.
type Node struct {
	ID, Name string
	// Session is that of its lease when it last joined.
	Session string
	// Lost says that what ran on it has been given up. The operator sets Draining, and its own end Leaving.
	Lost, Draining, Leaving bool
	MaxSandboxes, GPUs      int64
	// Since is when it joined, or was lost.
	Since time.Time
}

const nodeColumns = "id, name, session, lost, draining, leaving, max_sandboxes, gpus, since"

func (n *Node) columns() []any {
	return []any{&n.ID, &n.Name, &n.Session, &n.Lost, &n.Draining, &n.Leaving, &n.MaxSandboxes, &n.GPUs, micros{&n.Since}}
}

// Open reports whether it may be given anything new.
func (n Node) Open() bool { return !n.Lost && !n.Draining && !n.Leaving }

// Node finds one.
func (s *Store) Node(_ context.Context, id string) (Node, error) {
	return one(s.readers, (*Node).columns, "SELECT "+nodeColumns+" FROM fleet WHERE id = $1", id)
}

// Nodes lists them by name.
func (s *Store) Nodes(context.Context) ([]Node, error) {
	return all(s.readers, (*Node).columns, "SELECT "+nodeColumns+" FROM fleet ORDER BY name, since")
}

// JoinNode records a node's new session. It is ErrStale for one that is lost, until nothing on it is awake.
func (s *Store) JoinNode(ctx context.Context, n Node) error {
	return s.write(ctx, func(tx *statements) error {
		lost, err := one(tx, itself[bool], "SELECT lost FROM fleet WHERE id = $1"+tx.forUpdate(""), n.ID)
		if lost {
			err = atMost(tx, 0, "SELECT COUNT(*) FROM sandboxes WHERE node = $1 AND "+awake+" AND state <> 'ending'", n.ID)
		}
		if errors.Is(err, ErrTooMany) {
			return ErrStale
		} else if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		_, err = tx.exec("INSERT INTO fleet ("+nodeColumns+") VALUES ("+placeholders(1, 9)+`)
			ON CONFLICT (id) DO UPDATE SET name = $2, session = $3, lost = $4, leaving = $6, max_sandboxes = $7, gpus = $8, since = $9, spare = 0`, n.columns()...)
		return err
	})
}

// changeNode is ErrStale if the node has joined again.
func (s *Store) changeNode(ctx context.Context, n Node, set string, args ...any) error {
	return s.write(ctx, func(tx *statements) error {
		return tx.change(ErrStale, "UPDATE fleet SET "+set+" WHERE id = $1 AND session = $2", append([]any{n.ID, n.Session}, args...)...)
	})
}

// LoseNode gives one up, unless it has joined again.
func (s *Store) LoseNode(ctx context.Context, n Node) error {
	return s.changeNode(ctx, n, "lost = TRUE, since = $3", Now().UnixMicro())
}

// CloseNode says that one is leaving, unless it has joined again.
func (s *Store) CloseNode(ctx context.Context, n Node) error {
	return s.changeNode(ctx, n, "leaving = TRUE")
}

// DrainNode sets a node's Draining, which outlasts its sessions.
func (s *Store) DrainNode(ctx context.Context, id string, draining bool) error {
	return s.write(ctx, func(tx *statements) error {
		return tx.change(ErrNotFound, "UPDATE fleet SET draining = $2 WHERE id = $1", id, draining)
	})
}

// DropNode deletes the record of one that is lost and holds nothing, or else is ErrStale.
func (s *Store) DropNode(ctx context.Context, n Node) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx, tx.change(ErrStale, "DELETE FROM fleet WHERE id = $1 AND session = $2 AND lost", n.ID, n.Session)}
		if r.exec("DELETE FROM warm WHERE node = $1", n.ID); r.err != nil {
			return r.err
		}
		held, err := holdingsOf(tx, n.ID)
		if err == nil && held != (NodeHoldings{}) {
			return ErrStale
		}
		return err
	})
}

// NodeHoldings counts what records have on a node.
type NodeHoldings struct{ Awake, Asleep, Volumes int64 }

func holdingsOf(s *statements, node string) (NodeHoldings, error) {
	return one(s, func(h *NodeHoldings) []any { return []any{&h.Awake, &h.Asleep, &h.Volumes} },
		"SELECT (SELECT COUNT(*) FROM sandboxes WHERE node = $1 AND "+awake+"), (SELECT COUNT(*) FROM sandboxes WHERE node = $1 AND "+asleep+"), (SELECT COUNT(*) FROM volumes WHERE node = $1 AND quota <> '')", node)
}

// NodeHoldings counts them at one instant.
func (s *Store) NodeHoldings(_ context.Context, node string) (NodeHoldings, error) {
	return holdingsOf(s.readers, node)
}

// ErrFull says that a node has no room, or takes nothing new.
var ErrFull = errors.New("the node has no room")

// ErrMoved says that a volume is not at rest on the node that needs it.
var ErrMoved = errors.New("the volume is elsewhere")

// lockOpenNode makes those who add to a node, and whoever closes it, take turns.
func lockOpenNode(tx *statements, id string) (Node, error) {
	n, err := one(tx, (*Node).columns, "SELECT "+nodeColumns+" FROM fleet WHERE id = $1"+tx.forUpdate(""), id)
	if errors.Is(err, ErrNotFound) || err == nil && !n.Open() {
		err = ErrFull
	}
	return n, err
}

// checkLost is ErrStale if a node has joined again, and keeps it from that until the commit.
func checkLost(tx *statements, id string) error {
	lost, err := one(tx, itself[bool], "SELECT lost FROM fleet WHERE id = $1"+tx.forUpdate(""), id)
	if err == nil && !lost {
		return ErrStale
	} else if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// reserve checks, for a sandbox whose record has just been put on a node, that it fits there. A place that is freed is not noted:
// when those that were last found free are used up, the node's sandboxes are counted again. So the figure cannot drift, and few creates pay for it.
func reserve(tx *statements, sb Sandbox) error {
	type booking struct {
		Node
		spare int64
	}
	n, err := one(tx, func(b *booking) []any { return append(b.columns(), &b.spare) }, "UPDATE fleet SET spare = spare - 1 WHERE id = $1 RETURNING "+nodeColumns+", spare", sb.Node)
	if err == nil && n.spare < 0 {
		n.spare, err = one(tx, itself[int64], "UPDATE fleet SET spare = max_sandboxes - (SELECT COUNT(*) FROM sandboxes WHERE node = $1 AND "+awake+") WHERE id = $1 RETURNING spare", n.ID)
	}
	if err == nil && sb.Contract.HasGPUs() {
		err = atMost(tx, n.GPUs, "SELECT COALESCE(SUM(gpus), 0) FROM sandboxes WHERE node = $1 AND "+awake, n.ID)
	}
	if errors.Is(err, ErrTooMany) || errors.Is(err, ErrNotFound) || err == nil && (!n.Open() || n.spare < 0) {
		return ErrFull
	}
	return err
}

// keepVolumes checks that a sandbox's volumes are on its node, and keeps them there until the commit.
func keepVolumes(tx *statements, sb Sandbox) error {
	return scan(tx, (*Volume).columns, func(v Volume) error {
		if v.Node != sb.Node || v.Step != "" {
			return ErrMoved
		}
		return nil
	}, "SELECT "+volumeColumns+" FROM volumes WHERE id IN (SELECT volume FROM mounts WHERE sandbox = $1) ORDER BY id"+tx.forUpdate(""), sb.ID)
}

// A Placed sandbox is the little of an awake one's record that is compared with its node.
type Placed struct {
	ID              string
	State           State
	Epoch, Revision int64
	Step            Step
	History         History
	Since           time.Time
}

// Placed returns those of a node.
func (s *Store) Placed(_ context.Context, node string) ([]Placed, error) {
	return all(s.readers, func(p *Placed) []any {
		return []any{&p.ID, &p.State, &p.Epoch, &p.Revision, document{&p.Step}, document{&p.History}, micros{&p.Since}}
	}, "SELECT id, state, epoch, revision, step, history, since FROM sandboxes WHERE node = $1 AND "+awake, node)
}

// Moving counts the sandboxes that wait to go on elsewhere. Each has a task that is due, or has just been claimed.
func (s *Store) Moving(context.Context) (int64, error) {
	var q query
	q.add("SELECT COUNT(*) FROM tasks JOIN sandboxes ON id = sandbox WHERE due < $%d AND "+moving, Now().Add(time.Minute).UnixMicro())
	return one(s.readers, itself[int64], q.text.String(), q.args...)
}

// Sleepers returns up to so many of a node's that have slept since before a time, the longest first.
func (s *Store) Sleepers(_ context.Context, node string, before time.Time, limit int) ([]Sandbox, error) {
	return all(s.readers, (*Sandbox).columns, selectSandboxes+"WHERE node = $1 AND "+asleep+" AND since < $2 ORDER BY since LIMIT $3", node, micros{&before}, limit)
}

// Clustered reports whether the records are a cluster's.
func (s *Store) Clustered(context.Context) (bool, error) {
	return one(s.readers, itself[bool], "SELECT clustered FROM installation")
}

// BecomeCluster makes the records a cluster's. It is ErrReference if any names what a single machine has.
func (s *Store) BecomeCluster(ctx context.Context) error {
	return s.write(ctx, func(tx *statements) error {
		if was, err := one(tx, itself[bool], "SELECT clustered FROM installation"+tx.forUpdate("")); was || err != nil {
			return err
		} else if err := atMost(tx, 0, "SELECT (SELECT COUNT(*) FROM builds) + (SELECT COUNT(*) FROM volumes) + (SELECT COUNT(*) FROM sandboxes) + (SELECT COUNT(*) FROM secrets)"); errors.Is(err, ErrTooMany) {
			return ErrReference
		} else if err != nil {
			return err
		}
		return tx.change(ErrNotFound, "UPDATE installation SET clustered = TRUE")
	})
}

// LeaveMachine makes a single machine's records a cluster's, once all that they name is in the bucket.
func (s *Store) LeaveMachine(ctx context.Context, copies []Copy) error {
	return s.writeSynced(ctx, func(tx *statements) error {
		r := run{tx: tx}
		for _, c := range copies {
			c.Ready = true
			r.exec(insertCopy, c.columns()...)
		}
		for _, statement := range []string{
			"UPDATE installation SET clustered = TRUE", "DELETE FROM warm", "DELETE FROM nodes", "UPDATE sandboxes SET node = ''", "UPDATE tasks SET node = ''",
			"UPDATE snapshots SET node = ''", "UPDATE volumes SET node = '', disk = ''",
		} {
			r.exec(statement)
		}
		return r.err
	})
}

// OnOtherNodes reports whether a single machine's records share the database with another's.
func (s *Store) OnOtherNodes(_ context.Context, node string) (bool, error) {
	return one(s.readers, itself[bool], `SELECT EXISTS (SELECT 1 FROM sandboxes WHERE state <> 'ended' AND node <> $1)
		OR EXISTS (SELECT 1 FROM snapshots WHERE node <> $1) OR EXISTS (SELECT 1 FROM volumes WHERE node <> $1)`, node)
}
