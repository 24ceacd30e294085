package sandbox

import (
	"context"
	"errors"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// tokenActor is who did what a holder of a sandbox's access token asked for.
const tokenActor = "token"

// ErrNotRunning is all that a caller with no key is told of a sandbox that is
// unknown or has ended.
var ErrNotRunning = fault.Ended.Errorf("the sandbox is not running")

// Tokens let a caller with no key into one sandbox, for as long as it lives.
type Tokens struct {
	Access string
	// Traffic is empty if the sandbox's ports are public.
	Traffic string
}

// Tokens returns a sandbox's tokens, if p may use the sandbox.
func (s *Service) Tokens(ctx context.Context, p tenant.Principal, sb store.Sandbox) (t Tokens, err error) {
	if err := tenant.AuthorizeMade(p, tenant.Run, sb.Tenant, sb.Lineage); err != nil {
		return t, err
	}
	// What is done with a token is nobody's in the evidence, so that says who has had it.
	if err := s.introduce(ctx, sb, p.Actor, "token.issued"); err != nil {
		return t, err
	}
	t.Access = s.tokens.For(tenant.Access, sb.ID)
	if sb.Contract.Ingress.Access != contract.Public {
		t.Traffic = s.tokens.For(tenant.Traffic, sb.ID)
	}
	return t, nil
}

// byID finds a live sandbox of any tenant. A name will not do: it can be guessed.
func (s *Service) byID(ctx context.Context, id string) (store.Sandbox, error) {
	sb, err := s.store.Sandbox(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (over(sb) || sb.State == store.Starting || !s.fleet.Reaches(sb.Node)) {
		err = ErrNotRunning
	}
	return sb, err
}

// Alive is nil if a sandbox runs, and ErrNotRunning from the moment that its
// connections break. Knowing the ID is enough to ask, and wakes nothing.
func (s *Service) Alive(ctx context.Context, id string) error {
	sb, err := s.byID(ctx, id)
	if err == nil && !atRest(sb) {
		sb, err = s.awaitRest(ctx, id)
	}
	if err == nil && !moving(sb) && (sb.State != store.Running || !s.runs(ctx, sb)) {
		err = ErrNotRunning
	}
	return err
}

// EnterWithToken is Enter for a holder of the sandbox's access token.
func (s *Service) EnterWithToken(ctx context.Context, id string, proof tenant.Proof) (*Session, error) {
	sb, err := s.byID(ctx, id)
	if err != nil {
		return nil, err
	}
	if !proof(s.tokens.For(tenant.Access, id)) {
		return nil, fault.Unauthenticated.Errorf("the request does not have the sandbox's access token")
	} else if sb, err = s.awaitTurn(ctx, tenant.Principal{}, sb); err != nil {
		return nil, err
	}
	return s.enter(ctx, sb, tokenActor)
}

// FindByToken returns the ID of the live sandbox whose access token a proof
// fits, or "". It tries them all, so its callers must be rationed.
func (s *Service) FindByToken(ctx context.Context, proof tenant.Proof) (string, error) {
	if err := s.searching.Acquire(ctx, 1); err != nil { // or those with no key could take the whole database
		return "", err
	}
	defer s.searching.Release(1)
	ids, err := s.store.LiveIDs(ctx)
	for _, id := range ids {
		if proof(s.tokens.For(tenant.Access, id)) {
			return id, nil
		}
	}
	return "", err
}

// IsToken reports whether text is one of a sandbox's tokens, which its guest must not see.
func (s *Service) IsToken(id, text string) bool {
	is := tenant.Bearing(text)
	return is(s.tokens.For(tenant.Access, id)) || is(s.tokens.For(tenant.Traffic, id))
}
