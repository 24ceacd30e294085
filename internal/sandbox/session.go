package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/wire"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// endGrace is how long a broken call waits to learn that its sandbox ended.
const endGrace = 3 * time.Second

// A Session is one caller's access to a running sandbox, for one request.
type Session struct {
	Sandbox store.Sandbox
	// Guest makes the calls on files and ports. Once the sandbox has ended they
	// fail with an EndedError, and once it sleeps with fault.Asleep. Commands go
	// through the Session's own methods.
	Guest guestclient.Client

	service *Service
	actor   string
	standIn bool // another replica may be following the same commands
	quiet   bool // it is the server's own, and neither wakes the sandbox nor keeps it awake

	mu     sync.Mutex
	ref    *nodev1.Ref
	node   string // the one that has that guest
	opened bool   // it is bound to that guest
}

// Enter opens a session on a sandbox, and wakes it if its contract allows that. It waits while another has taken that over.
func (s *Service) Enter(ctx context.Context, p tenant.Principal, idOrName string) (*Session, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err == nil && !p.Operator {
		err = s.introduce(ctx, sb, p.Actor, "sandbox.entered")
	}
	if err == nil {
		sb, err = s.awaitTurn(ctx, p, sb)
	}
	if err != nil {
		return nil, err
	} else if !p.Console {
		return s.enter(ctx, sb, p.Actor)
	} else if sb, err = s.stillRunning(ctx, sb); err != nil { // a page that is left open must not undo a pause
		return nil, err
	}
	session := s.session(sb, p.Actor)
	session.opened = true
	return session, nil
}

// stillRunning is awake for a caller that is only to look.
func (s *Service) stillRunning(ctx context.Context, sb store.Sandbox) (store.Sandbox, error) {
	sb, err := s.settled(ctx, sb)
	if err == nil && moving(sb) {
		return s.awake(ctx, sb, serverActor)
	} else if err == nil && sb.State != store.Running {
		err = fault.Asleep.Errorf("sandbox %s is %s, and looking at it does not wake it; `forkpen resume %[1]s` does", sb.ID, sb.State)
	}
	return sb, err
}

func (s *Service) enter(ctx context.Context, sb store.Sandbox, actor string) (*Session, error) {
	sb, err := s.awake(ctx, sb, actor)
	if err != nil {
		return nil, err
	}
	return s.session(sb, actor), nil
}

func (s *Service) session(sb store.Sandbox, actor string) *Session {
	session := &Session{Sandbox: sb, service: s, actor: actor, ref: ref(sb), node: sb.Node}
	session.Guest = guestclient.Client{Open: session.open, Broken: session.broken, Witness: session.witnessFiles}
	return session
}

// background returns a quiet session on the same guest.
func (s *Session) background() *Session {
	other := s.service.session(s.Sandbox, serverActor)
	s.mu.Lock()
	defer s.mu.Unlock()
	other.quiet, other.ref, other.node = true, s.ref, s.node
	return other
}

func (s *Session) current() *nodev1.Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ref
}

// on returns the node that has the current guest.
func (s *Session) on() node.Node {
	s.mu.Lock()
	id := s.node
	s.mu.Unlock()
	return s.service.fleet.Node(id)
}

// open wakes a sandbox that went to sleep between Enter and the session's
// first call. Later calls belong to the guest that the first one reached.
func (s *Session) open(ctx context.Context) (wire.Stream, error) {
	for {
		s.mu.Lock()
		at, first := s.ref, !s.opened && !s.quiet
		s.mu.Unlock()
		stream, err := s.on().Open(ctx, &nodev1.OpenRequest{Ref: at, Background: s.quiet})
		if err == nil || !first {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.opened = true
			return stream, err
		}
		sb, readErr := s.service.store.Sandbox(ctx, at.Sandbox)
		if readErr != nil || sb.State == store.Running && sb.Epoch == at.Epoch && (!errors.Is(err, node.ErrUnknown) || !s.service.runs(ctx, sb)) {
			return nil, err
		}
		if sb, err = s.service.awake(ctx, sb, s.actor); err != nil {
			return nil, err
		}
		s.mu.Lock()
		s.ref, s.node = ref(sb), sb.Node
		s.mu.Unlock()
	}
}

// broken says why a call got no answer.
func (s *Session) broken(ctx context.Context, err error) error {
	grace := endGrace
	if _, gone := s.on().Usage(ctx, s.current()); errors.Is(gone, node.ErrUnknown) {
		grace = taskLease / 2 // the report of its end is on its way
	} else if errors.Is(gone, node.ErrAway) { // which is not the guest's doing
		return fmt.Errorf("sandbox %s: %w", s.Sandbox.ID, gone)
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	epoch := s.current().Epoch
	sb, waitErr := s.service.awaitUntil(ctx, s.Sandbox.ID, func(sb store.Sandbox) bool { return sb.State != store.Running || sb.Epoch != epoch })
	switch {
	case waitErr != nil:
		return fmt.Errorf("sandbox %s: %w; if it stays so, delete it", s.Sandbox.ID, err)
	case over(sb):
		return endedError(sb)
	case sb.Step.Moving || sb.State == store.Running && sb.Node != s.Sandbox.Node: // as after a restart, clients attach again
		return fault.Unavailable.Errorf("sandbox %s was moved to another node under the call; its commands go on there", sb.ID)
	case sb.State == store.Pausing || sb.State == store.Paused:
		return fault.Asleep.Errorf("sandbox %s was paused under the call; its commands go on when it is resumed", sb.ID)
	case sb.State == store.Stopping || sb.State == store.Stopped:
		return fault.Asleep.Errorf("sandbox %s has stopped, and keeps its files: %s", sb.ID, sb.Detail)
	}
	return fault.Asleep.Errorf("sandbox %s was paused, stopped or rolled back under the call", sb.ID)
}

// runs reports whether the node has a sandbox's guest alive.
func (s *Service) runs(ctx context.Context, sb store.Sandbox) bool {
	_, err := s.on(sb).Usage(ctx, ref(sb))
	return !errors.Is(err, node.ErrUnknown)
}

// Export ends all of the sandbox's processes, and gives read its changes to its files, as node.Node does.
func (s *Session) Export(ctx context.Context, read func(io.Reader) error) error {
	if err := s.Guest.Unbind(ctx); err != nil {
		return err
	}
	return s.on().Export(ctx, s.current(), read)
}

// Samples returns all that is known of the sandbox's use over time.
func (s *Session) Samples(ctx context.Context) ([]*nodev1.Sample, error) {
	return s.service.samples(ctx, s.Sandbox, time.Time{}, time.Time{})
}
