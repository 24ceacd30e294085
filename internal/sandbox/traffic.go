package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/redact"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Past the first of these, a sandbox's log gets no new paths, and past the second no new hosts.
const maxLoggedPaths, maxLoggedHosts = 10_000, 20_000

func decisionOf(d *nodev1.Decision) store.Decision {
	return store.Decision{
		Allowed: d.Allowed, Protocol: d.Protocol, Host: d.Host, Port: d.Port, Method: d.Method, Path: d.Path,
		Reason: d.Reason, Remedy: d.Remedy, Secrets: d.Secrets, Count: d.Count, Last: time.UnixMicro(d.LastMicros),
	}
}

func executionOf(e *nodev1.Execution, env map[string]string) store.Event {
	args := make([]string, len(e.Args))
	for i, arg := range e.Args {
		args[i] = string(arg)
	}
	return store.Event{Type: "process.executed", Actor: guestActor, Time: time.Unix(0, e.UnixNano).Truncate(time.Microsecond), Fields: map[string]string{
		"path": redact.Text(string(e.Path), env), "args": redact.Words(args, env), "dir": redact.Text(string(e.Dir), env), "uid": fmt.Sprint(e.Uid), "pid": fmt.Sprint(e.Pid),
	}}
}

// EventModelCalled is the type of the event for a call to a model, whose time is the call's end.
const EventModelCalled = "model.called"

func modelCallOf(c *nodev1.ModelCall) store.Event {
	return store.Event{Type: EventModelCalled, Actor: guestActor, Time: time.UnixMicro(c.EndMicros), Fields: map[string]string{
		"host": c.Host, "model": c.Model, "status": fmt.Sprint(c.Status), "micros": fmt.Sprint(c.EndMicros - c.StartMicros),
		"input_tokens": fmt.Sprint(c.InputTokens), "cached_tokens": fmt.Sprint(c.CachedTokens), "output_tokens": fmt.Sprint(c.OutputTokens),
	}}
}

// newExecutions redacts those that the store does not have yet. After a restart it is told of all again.
func (s *Service) newExecutions(ctx context.Context, m *nodev1.Traffic) (list []store.Execution, _ error) {
	if len(m.Executions) == 0 {
		return nil, nil
	}
	had, err := s.store.Executed(ctx, m.Sandbox, m.Epoch)
	if err != nil {
		return nil, err
	}
	setup, err := s.store.Setup(ctx, m.Sandbox)
	if err != nil && !errors.Is(err, store.ErrNotFound) { // it is missing only if the sandbox has ended
		return nil, err
	}
	for _, e := range m.Executions {
		if e.Number > had {
			list = append(list, store.Execution{Number: e.Number, Event: executionOf(e, setup.Env)})
		}
	}
	return list, nil
}

// Record implements node.Control.
func (s *Service) Record(ctx context.Context, traffic []*nodev1.Traffic) error {
	var list []store.Traffic
	for _, m := range traffic {
		t := store.Traffic{Sandbox: m.Sandbox, Sent: m.Sent, Received: m.Received}
		telemetry.Bytes.WithLabelValues("sent").Add(float64(m.Sent))
		telemetry.Bytes.WithLabelValues("received").Add(float64(m.Received))
		for _, d := range m.Decisions {
			telemetry.Decisions.WithLabelValues(strconv.FormatBool(d.Allowed)).Add(float64(d.Count))
			t.Decisions = append(t.Decisions, decisionOf(d))
		}
		for _, c := range m.ModelCalls {
			t.Events = append(t.Events, modelCallOf(c))
		}
		if m.CpuNanos > 0 {
			t.Reading = &store.Reading{Sandbox: m.Sandbox, Epoch: m.Epoch, CPUNanos: m.CpuNanos}
		}
		if t.Epoch, t.Executed = m.Epoch, m.Executed; m.ExecutionGap {
			t.Gaps = 1
		}
		var err error
		if t.Executions, err = s.newExecutions(ctx, m); err != nil {
			return err
		}
		list = append(list, t)
	}
	return s.store.AddTraffic(ctx, list, func(d store.Decision, size int64) store.Decision {
		if size >= maxLoggedHosts {
			return store.Decision{Allowed: d.Allowed, Reason: egress.Overflow(d.Allowed).Reason, Count: d.Count, Last: d.Last}
		} else if size >= maxLoggedPaths && d.Path != "" {
			d.Path, d.Remedy = "", ""
		}
		return d
	})
}

// Traffic returns a page of a sandbox's network log, which outlives it, with all that has happened so far.
func (s *Service) Traffic(ctx context.Context, p tenant.Principal, idOrName string, after int64, limit int) (store.Traffic, error) {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err == nil {
		limit, err = pageSize(limit)
	}
	if err == nil && sb.State != store.Ended {
		err = s.on(sb).Flush(ctx)
	}
	if err != nil {
		return store.Traffic{}, err
	}
	return s.store.Traffic(ctx, sb.ID, after, limit)
}
