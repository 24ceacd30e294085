package job

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
)

// outage reports whether an error is that of a database, a bucket or a node that is away for now.
func outage(err error) bool { return fault.Unavailable.Has(err) && fault.RetryAfter(err) > 0 }

// goOn gives a job that runs a new round on this server. Its trials that were under way start again, at no cost in retries.
func (s *Service) goOn(ctx context.Context, record store.Job) error {
	was := record
	record.Round, record.Node = record.Round+1, s.Server
	j, err := s.open(record)
	if err == nil {
		err = s.start(j, func() error { return s.Store.NextRound(ctx, was, s.Server) })
	}
	return ignore(err, store.ErrStale)
}

// outlast is goOn for a round that an outage has ended.
func (r *run) outlast() {
	for ctx := r.engine.ctx; pause(ctx, time.Second) == nil; {
		now, err := r.Store.Job(ctx, r.ID)
		if err == nil && now.State == store.JobRunning && now.Node == r.Server && r.runOf(r.ID) == nil {
			err = r.goOn(ctx, now)
		}
		if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, errStopping) {
			return
		}
	}
}

// Adopt takes over the jobs of replicas that have been gone for so long, until ctx ends. One that is back sooner goes on with its own.
func (s *Service) Adopt(ctx context.Context, gone func(ctx context.Context, replica string) bool, after time.Duration) {
	since := map[string]time.Time{}
	for pause(ctx, after/4) == nil {
		records, _ := s.Store.Jobs(ctx, store.JobFilter{State: store.JobRunning, Limit: math.MaxInt32}) // a database that is down is reported by others
		still := map[string]time.Time{}
		for _, record := range records {
			if !gone(ctx, record.Node) {
				continue
			} else if still[record.Node] = since[record.Node]; still[record.Node].IsZero() {
				still[record.Node] = time.Now()
			} else if time.Since(still[record.Node]) > after {
				s.Log.Warn("take over a job whose replica is gone", "job", record.ID, "replica", record.Node, "err", s.goOn(ctx, record))
			}
		}
		since = still
	}
}
