package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/headtail"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

const (
	// BuildLabel has the ID of the build that a sandbox is part of. Anyone can set a label, so Echo says it too.
	BuildLabel = "forkpen.build"
	echoBuild  = "build"

	// startService is no name that a contract can give.
	startService = "(start)"
	readyLimit   = 10 * time.Minute
	// keepWarm is how many sets of resources a build keeps memory for.
	keepWarm = 4
	// maxWarmers bounds the builds that are being warmed for other resources than their own.
	maxWarmers = 2
	// After a failure to warm a build, its sandboxes start cold for this long.
	retryWarmAfter = time.Minute
)

// startState returns how the template's start command is doing.
func (s *Session) startState(ctx context.Context) (*guestv1.ServiceState, error) {
	states, err := s.Guest.Services(ctx)
	if i := slices.IndexFunc(states, func(st *guestv1.ServiceState) bool { return st.Name == startService }); i >= 0 {
		return states[i], nil
	}
	return nil, cmp.Or(err, fault.Conflict.Errorf("the template's start command was not started"))
}

// copyStart writes the start command's output so far or, with follow, all that it will have.
func (s *Session) copyStart(ctx context.Context, w io.Writer, follow bool) {
	state, err := s.startState(ctx)
	if err != nil || len(state.Runs) == 0 {
		return
	}
	p, err := s.Attach(ctx, state.Runs[0], &guestv1.Follow{NoWait: !follow})
	if err != nil {
		return
	}
	defer p.Close()
	for chunk, err := p.Next(); err == nil && chunk.Exit == nil; chunk, err = p.Next() {
		_, _ = w.Write(chunk.Data)
	}
}

// awaitReady repeats the template's ready command until it succeeds. It tells log why, if that takes long.
func (s *Session) awaitReady(ctx context.Context, setup store.Setup, log io.Writer) error {
	if setup.Start == "" {
		return nil
	}
	deadline, nextWord := time.Now().Add(readyLimit), time.Now().Add(5*time.Second)
	for wait := 50 * time.Millisecond; ; wait = min(wait*3/2, time.Second) {
		r, err := s.Run(ctx, Command{Args: []string{"/bin/sh", "-c", setup.Ready}, Timeout: max(time.Until(deadline), time.Second)}, nil, 1000)
		var state *guestv1.ServiceState
		if err == nil {
			state, err = s.startState(ctx)
		}
		switch {
		case err != nil:
			return fmt.Errorf("wait for the template's ready command: %w", err)
		case state.LastEnd != "" && state.LastEnd != "exit status 0":
			said := headtail.Writer{Limit: 2000}
			ctx, cancel := context.WithTimeout(ctx, endGrace)
			s.copyStart(ctx, &said, false)
			cancel()
			return fault.Conflict.Errorf("the start command failed: %s%s", plain.Short(state.LastEnd, 500), quoted(said.Text()))
		case r.Exit.Code == 0:
			return nil
		case time.Now().After(deadline):
			return fault.Conflict.Errorf("the ready command did not succeed within %s: %s%s%s", readyLimit, r.Exit.Detail, quoted(r.Stdout), quoted(r.Stderr))
		case time.Now().After(nextWord):
			nextWord = time.Now().Add(time.Minute)
			fmt.Fprintf(log, "The ready command does not succeed yet: %s%s%s\n", r.Exit.Detail, quoted(r.Stdout), quoted(r.Stderr))
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// quoted returns output as indented lines.
func quoted(t headtail.Text) (text string) {
	for line := range strings.Lines(string(t.Head) + strings.Repeat("…", int(min(t.Dropped, 1))) + string(t.Tail)) {
		text += "\n  " + plain.Text(strings.TrimRight(line, "\r\n"))
	}
	return text
}

// Warm runs a build's start command until it is ready, and keeps the memory for
// sandboxes with these resources. It returns the build's contract as it may be stored.
func (s *Service) Warm(ctx context.Context, b store.Build, r contract.Resources, output io.Writer) (contract.Contract, error) {
	return s.warmOn(ctx, "", b, store.Fit{Isolation: b.Contract.Isolation, Resources: r}, output)
}

// warmOn is Warm on a node, or with "" on any.
func (s *Service) warmOn(ctx context.Context, node string, b store.Build, fit store.Fit, output io.Writer) (contract.Contract, error) {
	p, c := tenant.Acting(b.Tenant, b.Actor), b.Contract
	c.Isolation, c.Resources, c.Mounts = fit.Isolation, fit.Resources, nil
	sb, _, err := s.Create(ctx, p, Request{Contract: c, Build: &b, Timeout: 2 * readyLimit, on: node})
	if err != nil {
		return c, err
	}
	defer s.end(context.WithoutCancel(ctx), sb, serverActor, contract.Deleted, "its template is warmed") //nolint:errcheck // or else its task does

	session := s.session(sb, b.Actor)
	var following sync.WaitGroup
	followCtx, stop := context.WithCancel(ctx)
	following.Go(func() { session.copyStart(followCtx, output, true) })
	err = session.awaitReady(ctx, store.Setup{Start: b.Start, Ready: b.Ready}, output)
	stop()
	if following.Wait(); err != nil {
		return c, err
	}

	if sb.Contract.HasGPUs() {
		fmt.Fprintln(output, noWarmMemory)
		return sb.Contract, nil
	}
	_, snap, err := s.capture(ctx, sb, b.Actor, true, false)
	if err != nil {
		return c, err
	}
	defer s.dropSnapshot(context.WithoutCancel(ctx), snap) //nolint:errcheck // or else it expires
	dropped, err := s.store.PutWarm(ctx, store.Warm{Build: b.ID, Node: sb.Node, Fit: fitOf(sb.Contract), Runtime: sb.History.Runtime, Capture: snap.Capture, Size: snap.Size}, ownResources(b), keepWarm)
	for _, id := range dropped {
		s.releaseLater(sb.Node, collect.Capture(id))
	}
	return sb.Contract, err
}

func ownResources(b store.Build) contract.Resources {
	return fromBuild(b, contract.Contract{}).contract.Resources
}

type warmKey struct {
	node, build string
	fit         store.Fit
}

func fitOf(c contract.Contract) store.Fit {
	return store.Fit{Isolation: c.Isolation, Resources: c.Resources}
}

// WarmUp returns once a ready build has memory for its own resources.
func (s *Service) WarmUp(ctx context.Context, b store.Build) error {
	if b.Start == "" {
		return nil
	}
	own := fromBuild(b, contract.Contract{Isolation: b.Contract.Isolation}).contract
	want := wantOf(store.Sandbox{Image: b.Image, Contract: own})
	return s.place(ctx, b.Tenant, nil, &want, func(at fleet.Spot) error {
		_, err := s.warmFor(ctx, b, fitOf(own), at)
		return err
	})
}

// warmFor returns the capture of a build's memory, and makes it if need be: after
// an upgrade, on another node, or for other resources. With none, a sandbox starts cold.
func (s *Service) warmFor(ctx context.Context, b store.Build, fit store.Fit, at fleet.Spot) (string, error) {
	r := fit.Resources
	if r.GPUs > 0 || b.Contract.IsVM() && fit.Isolation != contract.IsolationVM { // its start command has the build's secrets
		return "", nil
	}
	find := func() (string, error) {
		w, err := s.store.Warm(ctx, b.ID, at.Node, fit)
		if errors.Is(err, store.ErrNotFound) || err == nil && at.Runtime != "" && w.Runtime != at.Runtime {
			return "", nil
		}
		return w.Capture, err
	}
	if capture, err := find(); capture != "" || err != nil {
		return capture, err
	}
	key, done := warmKey{at.Node, b.ID, fit}, make(chan struct{})
	if other, begun := s.warming.LoadOrStore(key, done); begun {
		done = other.(chan struct{})
	} else {
		s.wg.Go(func() { // it goes on if this caller leaves
			defer close(done)
			if r != ownResources(b) && !s.warmers.TryAcquire(1) {
				s.warming.Delete(key)
				return
			} else if r != ownResources(b) {
				defer s.warmers.Release(1)
			}
			if _, err := s.warmOn(s.ctx, at.Node, b, fit, io.Discard); err != nil {
				s.log.Warn("warm a template, whose sandboxes start cold for now", "template", b.Name, "build", b.ID, "err", err)
				time.AfterFunc(retryWarmAfter, func() { s.warming.Delete(key) })
			} else {
				s.warming.Delete(key)
			}
		})
	}
	select {
	case <-done:
		return find()
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (s *Service) dropWarm(ctx context.Context, capture string, why error) {
	s.log.Warn("a template's memory cannot be used, and will be made again", "capture", capture, "err", errors.Join(why, s.store.DropWarm(ctx, capture)))
}

// DeleteOfBuild deletes the sandboxes of a build that is over.
func (s *Service) DeleteOfBuild(ctx context.Context, b store.Build) error {
	list, err := s.store.Sandboxes(ctx, b.Tenant, store.Filter{Labels: map[string]string{BuildLabel: b.ID}, Limit: maxPage})
	return first(err, each(list, func(sb store.Sandbox) (err error) {
		if sb.Echo[echoBuild] == b.ID {
			_, err = s.end(ctx, sb, serverActor, contract.Deleted, buildEnded)
		}
		return ignore(err, fault.NotFound)
	}))
}

const buildEnded = "its build ended with the last server"
