package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/redact"
)

// A Decision is one kind of thing that a sandbox tried on the network, and what came of it.
type Decision struct {
	Allowed  bool   `json:"allowed,omitempty"`
	Protocol string `json:"protocol,omitempty"`
	Host     string `json:"host,omitempty"`
	Port     uint32 `json:"port,omitempty"`
	Method   string `json:"method,omitempty"`
	Path     string `json:"path,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Remedy   string `json:"remedy,omitempty"`
	Secrets  string `json:"secrets,omitempty"`

	// Seq orders a sandbox's decisions by when each was last made.
	Seq, Count  int64     `json:"-"`
	First, Last time.Time `json:"-"`
}

// Traffic is a sandbox's, in all or since it was last added to.
type Traffic struct {
	Sandbox        string
	Sent, Received int64
	Decisions      []Decision
	// Events go into its evidence as they are.
	Events []Event

	// Executions are of the guest of an Epoch, up to the one whose number is Executed. Each counts once, however
	// often it is added: as Recorded, or as Dropped if it was skipped or the sandbox has MaxExecutions.
	Executions              []Execution
	Epoch, Executed         int64
	Recorded, Dropped, Gaps int64
	// Reading, if set, is a guest's last.
	Reading *Reading
}

// An Execution is an event, with its number among those of its guest.
type Execution struct {
	Number int64
	Event
}

// MaxExecutions is how many a sandbox's evidence has.
const MaxExecutions = 100_000

// Fields describes a decision in an event.
func (d Decision) Fields() map[string]string {
	fields := map[string]string{"protocol": d.Protocol, "host": d.Host, "method": d.Method, "path": redact.Text(d.Path), "reason": d.Reason, "secrets": d.Secrets}
	if d.Port != 0 {
		fields["port"] = fmt.Sprint(d.Port)
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return fields
}

// AddTraffic adds to the logs of those sandboxes that there are. coarsen is given
// each decision that is not in its log yet, with the size of that, and may return a less exact one.
func (s *Store) AddTraffic(ctx context.Context, list []Traffic, coarsen func(d Decision, size int64) Decision) error {
	slices.SortStableFunc(list, func(a, b Traffic) int { return strings.Compare(a.Sandbox, b.Sandbox) }) // the order of locks
	return s.write(ctx, func(tx *statements) (err error) {
		for i := 0; i < len(list) && err == nil; i++ {
			err = addTraffic(tx, list[i], coarsen)
		}
		return err
	})
}

func addTraffic(tx *statements, t Traffic, coarsen func(Decision, int64) Decision) error {
	if err := lockSandbox(tx, t.Sandbox); errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	type counters struct{ seq, kinds, executions int64 }
	c, err := one(tx, func(c *counters) []any { return []any{&c.seq, &c.kinds, &c.executions} }, `INSERT INTO traffic (sandbox, sent, received, last_seq, kinds) VALUES ($1, $2, $3, 0, 0)
		ON CONFLICT (sandbox) DO UPDATE SET sent = traffic.sent + $2, received = traffic.received + $3 RETURNING last_seq, kinds, executions`, t.Sandbox, t.Sent, t.Received)
	r := run{tx, err}
	if t.Sent > 0 {
		r.addAmount(t.Sandbox, Span{Sent: t.Sent})
	}
	if t.Reading != nil {
		r.addReading(*t.Reading)
	}
	events, executed := r.addExecuted(t, MaxExecutions-c.executions)
	if err = r.err; err != nil || len(t.Decisions)+len(t.Events) == 0 && executed+t.Gaps == 0 {
		return err
	}
	recorded := int64(len(events))
	events = append(events, t.Events...)
	repeat := func(d Decision) (hash string, found bool) {
		text, _ := json.Marshal(d) // has no value that fails
		hash = fmt.Sprintf("%.12x", sha256.Sum256(text))
		var n int64
		if err == nil {
			n, err = tx.exec("UPDATE decisions SET seq = $3, count = count + $4, last_at = $5 WHERE sandbox = $1 AND hash = $2", t.Sandbox, hash, c.seq, d.Count, micros{&d.Last})
		}
		return hash, n > 0
	}
	for _, d := range t.Decisions {
		c.seq++
		hash, found := repeat(d)
		if coarse := coarsen(d, c.kinds); !found && coarse != d {
			d = coarse
			hash, found = repeat(d)
		}
		if !found && err == nil {
			if c.kinds++; !d.Allowed { // what is allowed is in the evidence before it happens
				events = append(events, Event{Type: "network.denied", Actor: "guest", Time: d.Last, Fields: d.Fields()})
			}
			_, err = tx.exec("INSERT INTO decisions (sandbox, hash, decision, seq, count, first_at, last_at) VALUES ($1, $2, $3, $4, $5, $6, $6)", t.Sandbox, hash, document{d}, c.seq, d.Count, micros{&d.Last})
		}
	}
	r.err = err
	r.exec("UPDATE traffic SET last_seq = $2, kinds = $3, executions = executions + $4, dropped = dropped + $5, gaps = gaps + $6 WHERE sandbox = $1",
		t.Sandbox, c.seq, c.kinds, recorded, executed-recorded, t.Gaps)
	if r.err == nil && len(events) > 0 {
		return appendUnlessSealed(tx, t.Sandbox, events...)
	}
	return r.err
}

const selectExecuted = "SELECT COALESCE(MAX(executed), 0) FROM traces WHERE sandbox = $1 AND epoch = $2"

// addExecuted returns how many executions are new, and the events of as many of them as there is room for.
func (r *run) addExecuted(t Traffic, room int64) (events []Event, executed int64) {
	if r.err != nil || t.Executed == 0 {
		return nil, 0
	}
	var had int64
	if had, r.err = one(r.tx, itself[int64], selectExecuted, t.Sandbox, t.Epoch); t.Executed <= had {
		return nil, 0
	}
	for _, e := range t.Executions {
		if e.Number > had && int64(len(events)) < room {
			events = append(events, e.Event)
		}
	}
	r.exec("INSERT INTO traces (sandbox, epoch, executed) VALUES ($1, $2, $3) ON CONFLICT (sandbox, epoch) DO UPDATE SET executed = $3", t.Sandbox, t.Epoch, t.Executed)
	return events, t.Executed - had
}

// Executed returns the number of the last execution that has been counted of a sandbox's guest.
func (s *Store) Executed(_ context.Context, sandbox string, epoch int64) (int64, error) {
	return one(s.readers, itself[int64], selectExecuted, sandbox, epoch)
}

// Traffic returns a sandbox's totals, and up to limit of the decisions that were last made after a Seq.
func (s *Store) Traffic(_ context.Context, sandbox string, after int64, limit int) (Traffic, error) {
	t, err := one(s.readers, func(t *Traffic) []any {
		return []any{&t.Sandbox, &t.Sent, &t.Received, &t.Recorded, &t.Dropped, &t.Gaps}
	},
		"SELECT sandbox, sent, received, executions, dropped, gaps FROM traffic WHERE sandbox = $1", sandbox)
	if errors.Is(err, ErrNotFound) {
		return t, nil
	} else if err == nil && limit > 0 {
		t.Decisions, err = all(s.readers, func(d *Decision) []any {
			return []any{document{d}, &d.Seq, &d.Count, micros{&d.First}, micros{&d.Last}}
		},
			"SELECT decision, seq, count, first_at, last_at FROM decisions WHERE sandbox = $1 AND seq > $2 ORDER BY seq LIMIT $3", sandbox, after, limit)
	}
	return t, err
}
