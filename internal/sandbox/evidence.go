package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/redact"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/wire"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// guestActor is who did what the sandbox's own programs did.
const guestActor = "guest"

// Announce puts an action in the evidence before it is taken, and returns the event's number. After an error it must not be taken.
func (s *Session) Announce(ctx context.Context, kind string, fields map[string]string) (string, error) {
	seq, err := s.service.store.AddEvent(ctx, s.Sandbox.ID, store.Event{Type: kind, Actor: s.actor, Fields: fields})
	if errors.Is(err, store.ErrSealed) || errors.Is(err, store.ErrNotFound) {
		return "", s.broken(ctx, err)
	} else if err != nil {
		return "", fmt.Errorf("it was not done, since it could not be put in the sandbox's evidence: %w", err)
	}
	return fmt.Sprint(seq), nil
}

// introduce puts a key in a sandbox's evidence before it can act there, unless it is in it. Not all that it can then do, such as typing, is an event.
func (s *Service) introduce(ctx context.Context, sb store.Sandbox, actor, kind string) error {
	if actor == sb.Creator() || actor == serverActor || over(sb) {
		return nil
	} else if last, _ := s.entered.Load(sb.ID); last == actor {
		return nil
	}
	actors, err := s.store.Actors(ctx, sb.ID)
	if err == nil && !slices.Contains(actors, actor) {
		_, err = s.session(sb, actor).Announce(ctx, kind, nil)
	}
	if err == nil {
		s.entered.Store(sb.ID, actor)
	}
	return err
}

// record adds an event on something that has happened, so it cannot refuse it, and does not wait.
// In a cluster it does, since the caller's next request may have another replica end the sandbox.
func (s *Session) record(kind, actor string, fields map[string]string) {
	s.service.store.AddEventLater(s.Sandbox.ID, store.Event{Type: kind, Actor: actor, Fields: fields})
	if s.service.fleet.Clustered() && kind != "command.started" { // which its end follows
		_ = s.service.store.FlushEvents() // or else it is with the next
	}
}

// Record is record of what the session's caller has brought about.
func (s *Session) Record(kind string, fields map[string]string) { s.record(kind, s.actor, fields) }

// witnessFiles is a guestclient.Client's Witness.
func (s *Session) witnessFiles(ctx context.Context, op string, paths ...string) (func(int64, []byte, bool), error) {
	fields := map[string]string{"op": op, "path": redact.Text(paths[0])}
	if len(paths) > 1 {
		fields["to"] = redact.Text(paths[1])
	}
	request, err := s.Announce(ctx, "file.requested", fields)
	return func(size int64, sum []byte, whole bool) {
		s.record("file.transferred", s.actor, map[string]string{
			"request": request, "op": op, "path": fields["path"], "bytes": fmt.Sprint(size), "sha256": fmt.Sprintf("%x", sum), "whole": fmt.Sprint(whole),
		})
	}, err
}

// AnnounceCode puts a cell in the evidence. After an error it must not be run.
func (s *Session) AnnounceCode(ctx context.Context, code string, env map[string]string) error {
	setup, _ := s.service.store.Setup(ctx, s.Sandbox.ID) // it is missing only if the sandbox has ended
	_, err := s.Announce(ctx, "code.requested", map[string]string{"code": redact.Text(code, setup.Env, env), "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(code)))})
	return err
}

// Connect is Dial for a caller with a key, whose every connection is in the evidence.
func (s *Session) Connect(ctx context.Context, port uint32) (wire.Stream, error) {
	if _, err := s.Announce(ctx, "port.requested", map[string]string{"port": fmt.Sprint(port)}); err != nil {
		return nil, err
	}
	return s.Dial(ctx, port)
}

// Events returns a page of a sandbox's events.
func (s *Service) Events(ctx context.Context, p tenant.Principal, idOrName string, f store.EventFilter) ([]store.Event, error) {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err = first(err, checkSought(f.Kinds...)); err != nil {
		return nil, err
	}
	if f.Limit, err = pageSize(f.Limit); err != nil {
		return nil, err
	}
	return s.store.Events(ctx, sb.ID, f)
}

// followEvery is how often a follower looks for more events, which any server may add.
const followEvery = 100 * time.Millisecond

// StreamEvents gives send a sandbox's events after a number, in pages. With follow it goes on to the sandbox's end.
func (s *Service) StreamEvents(ctx context.Context, p tenant.Principal, idOrName string, after int64, follow bool, send func([]store.Event) error) error {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err == nil && !over(sb) {
		_ = s.on(sb).Flush(ctx) // what is not recorded yet comes later
	}
	for err == nil {
		ended := sb.State == store.Ended
		var page []store.Event
		if page, err = s.store.Events(ctx, sb.ID, store.EventFilter{After: after, Limit: 200}); len(page) > 0 {
			after, err = page[len(page)-1].Seq, send(page)
		} else if ended || !follow || err != nil {
			break
		} else {
			select {
			case <-time.After(followEvery):
				sb, err = s.find(ctx, p, tenant.Read, sb.ID)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}

// collectFiles reads what the receipt needs of an ending sandbox's files. Nothing of the sandbox runs or connects meanwhile.
func (s *Service) collectFiles(ctx context.Context, sb store.Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	if s.cutNetwork(ctx, sb); sb.Disk != "" {
		if err := s.destroyGuests(ctx, sb); err != nil {
			return err
		}
	}
	req := &nodev1.InspectRequest{Ref: ref(sb), Shape: shapeOf(sb), Disk: sb.Disk, Capture: sb.LastCapture()}
	err := s.evidence.Collect(ctx, sb, func(read func(io.Reader) error) error { return s.inspect(ctx, sb, req, read) })
	if fault.DiskFull.Has(err) {
		return nil // its own files may be what fills the disk; the receipt says that they were not read
	}
	return err
}

// inspect has any node read the files of a sandbox that is in the bucket.
func (s *Service) inspect(ctx context.Context, sb store.Sandbox, req *nodev1.InspectRequest, read func(io.Reader) error) error {
	if sb.Disk != "" && (sb.Node == "" || sb.Step.Archived) {
		c, err := s.copyOf(ctx, sb)
		if req.DiskFrom = c.Capture; err != nil {
			return err
		}
	}
	if sb.Node != "" {
		return s.on(sb).Inspect(ctx, req, read)
	}
	return s.place(ctx, sb.Tenant, nil, &fleet.Want{Isolation: sb.Contract.Isolation, Image: sb.Image}, func(at fleet.Spot) error { return s.fleet.Node(at.Node).Inspect(ctx, req, read) })
}

// followed reports whether the end of a command of an ending sandbox's may be about to be recorded, here or by another replica.
func (s *Service) followed(ctx context.Context, sb store.Sandbox, waited time.Duration) bool {
	if here := s.following.any(sb.ID); here || !s.fleet.Clustered() || waited > 100*time.Millisecond || sb.Capture != "" {
		return here
	}
	n, _ := s.store.CountEvents(ctx, sb.ID)
	return n["command.requested"] > n["command.failed"]+n["command.ended"]+n[store.EventSucceeded]
}

// closeEvidence brings in all that is still on its way, before a sandbox's last event. None of it may keep the sandbox from ending.
func (s *Service) closeEvidence(ctx context.Context, sb store.Sandbox, last map[string]string) {
	// Those who follow its commands learn at once that it has ended, unless their own client has stalled.
	for wait := time.Millisecond / 4; wait < time.Second && s.followed(ctx, sb, wait); wait *= 2 {
		time.Sleep(wait)
	}
	_ = s.approvals.Withdraw(ctx, store.ApprovalFilter{Sandbox: sb.ID})
	if err := errors.Join(s.on(sb).Flush(ctx), s.store.FlushEvents()); err != nil {
		last[evidence.FieldLost] = "its last events or its last usage could not be stored"
	} else if sb.History.Severed {
		last[evidence.FieldLost] = "a node that it was on was lost, with whatever that had not reported yet"
	}
	kept, _ := s.Kept(ctx, tenant.Acting(sb.Tenant, serverActor), sb)
	for _, snap := range kept.Snapshots {
		last[evidence.FieldSnapshots] = strings.TrimSpace(last[evidence.FieldSnapshots] + " " + snap.ID)
	}
	if len(kept.Volumes) > 0 {
		last[evidence.FieldVolumes] = strings.Join(kept.Volumes, " ")
	}
}

// Receipt returns that of a sandbox that has ended.
func (s *Service) Receipt(ctx context.Context, p tenant.Principal, idOrName string) ([]byte, error) {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return nil, err
	} else if !over(sb) {
		return nil, fault.Conflict.Errorf("sandbox %s is %s, and gets its receipt when it ends; `forkpen rm` ends it, and `forkpen logs` shows its evidence so far", sb.ID, sb.State)
	} else if !s.fleet.Reaches(sb.Node) && sb.State == store.Ending {
		return nil, fault.Unavailable.Retryf(time.Second, "sandbox %s is being cleared away; try again", sb.ID)
	}
	ended, err := s.finish(ctx, sb)
	if err != nil {
		return s.evidence.Interim(ctx, sb, err)
	}
	return s.evidence.Receipt(ctx, ended)
}

// CheckChain checks the stored events of the sandbox that a receipt is for. It is fault.Damaged if they are not the receipt's.
func (s *Service) CheckChain(ctx context.Context, p tenant.Principal, r *receipt.Sandbox) error {
	chain, head := receipt.Chain{Sandbox: r.Sandbox.Value.ID}, r.Evidence.Value
	var broken error
	err := s.StreamEvents(ctx, p, chain.Sandbox, 0, false, func(page []store.Event) error {
		for _, e := range page {
			if broken == nil && e.Seq <= head.Events { // an interim receipt is older than the last
				broken = chain.Add(e.Line)
			}
		}
		return nil
	})
	if broken = cmp.Or(broken, chain.EndsAt(head)); err == nil && broken != nil {
		return fault.Damaged.Errorf("%w", broken)
	}
	return err
}

// Artifacts lists those of a sandbox.
func (s *Service) Artifacts(ctx context.Context, p tenant.Principal, idOrName string) ([]store.Artifact, error) {
	sb, err := s.findEnded(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return nil, err
	}
	return s.store.Artifacts(ctx, sb.ID)
}

func (s *Service) findEnded(ctx context.Context, p tenant.Principal, action tenant.Action, idOrName string) (store.Sandbox, error) {
	sb, err := s.find(ctx, p, action, idOrName)
	if err == nil && !over(sb) {
		err = fault.Conflict.Errorf("sandbox %s is %s, and its artifacts are collected when it ends; until then, `forkpen cp` gets its files", sb.ID, sb.State)
	} else if err == nil && !s.fleet.Reaches(sb.Node) {
		err = fault.Unsupported.Errorf("sandbox %s was on another machine; ask that one's server", sb.ID)
	} else if err == nil {
		_, _ = s.finish(ctx, sb) // what it has by then is listed
	}
	return sb, err
}

// OpenArtifact opens one.
func (s *Service) OpenArtifact(ctx context.Context, p tenant.Principal, idOrName, path string) (io.ReadCloser, error) {
	sb, err := s.findEnded(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return nil, err
	}
	a, err := s.store.Artifact(ctx, sb.ID, path)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.NotFound.Errorf("sandbox %s has no artifact %.300q; `forkpen artifact ls` lists them", sb.ID, path)
	} else if err != nil {
		return nil, err
	}
	f, err := s.templates.Blobs.Open(ctx, a.Blob)
	if errors.Is(err, blob.ErrDamaged) {
		return nil, fault.Damaged.Errorf("the artifact is missing from the server's disk: %w", err)
	} else if err != nil {
		return nil, err
	}
	return f, nil
}

// DeleteArtifacts frees those of a sandbox.
func (s *Service) DeleteArtifacts(ctx context.Context, p tenant.Principal, idOrName string) error {
	sb, err := s.findEnded(ctx, p, tenant.Run, idOrName)
	if err == nil {
		err = s.store.DeleteArtifacts(ctx, sb.ID)
	}
	if err != nil {
		return err
	}
	return s.collector.ReleaseBuilds(ctx, nil)
}

// Witness implements node.Control.
func (s *Service) Witness(ctx context.Context, ref *nodev1.Ref, d *nodev1.Decision) error {
	e := store.Event{Type: "network.allowed", Actor: guestActor, Fields: decisionOf(d).Fields()}
	if d.Secrets != "" {
		e.Type = "secret.used"
	}
	_, err := s.store.AddEvent(ctx, ref.Sandbox, e)
	return err
}

// Ask implements node.Control.
func (s *Service) Ask(ctx context.Context, ref *nodev1.Ref, h *nodev1.Held) (*nodev1.Verdict, error) {
	sb, err := s.store.Sandbox(ctx, ref.Sandbox)
	if err != nil {
		return nil, err
	}
	return s.approvals.Ask(ctx, sb, h)
}

// ModelCalls returns the events of a sandbox's last so many calls to models since a time, with all that have ended by now.
func (s *Service) ModelCalls(ctx context.Context, p tenant.Principal, id string, since time.Time, limit int) ([]store.Event, error) {
	sb, err := s.find(ctx, p, tenant.Read, id)
	if err != nil || len(sb.Contract.Evidence.ModelHosts) == 0 {
		return nil, err
	} else if err := s.on(sb).Flush(ctx); err != nil {
		return nil, err
	}
	return s.store.EventsOfType(ctx, sb.ID, EventModelCalled, since, limit)
}

// Interventions returns the first so many events of a sandbox's that p did not cause, but for its creation.
func (s *Service) Interventions(ctx context.Context, p tenant.Principal, id string, limit int) ([]store.Event, error) {
	sb, err := s.find(ctx, p, tenant.Read, id)
	if err != nil {
		return nil, err
	}
	return s.store.EventsNotBy(ctx, sb.ID, [3]string{p.Actor, serverActor, guestActor}, limit)
}
