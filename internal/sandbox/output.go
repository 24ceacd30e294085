package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/store"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// An outputSum has the digests of a command's output, from its start up to the first gap.
type outputSum struct {
	// next is the offset, over both streams, up to which that is.
	next  int64
	sums  [2]hash.Hash
	sizes [2]int64
}

func newOutputSum() *outputSum { return &outputSum{sums: [2]hash.Hash{sha256.New(), sha256.New()}} }

// add does nothing to a nil sum.
func (o *outputSum) add(out *guestv1.Output) {
	if o == nil || out.Offset != o.next {
		return
	}
	i := 0 // a terminal's counts as standard output
	if out.Stream == guestv1.Stream_STREAM_STDERR {
		i = 1
	}
	_, _ = o.sums[i].Write(out.Data) // never fails
	o.next, o.sizes[i] = o.next+int64(len(out.Data)), o.sizes[i]+int64(len(out.Data))
}

// owe makes p the one that records its command's end.
func (p *Process) owe(sum *outputSum) {
	p.unrecorded, p.output = true, sum
	p.session.service.following.add(p.session.Sandbox.ID, 1)
}

// recordEnd is given the agent's last message, if the command had one.
func (p *Process) recordEnd(exit Exit, last *guestv1.Output) {
	if p.unrecorded {
		p.unrecorded = false
		defer p.session.service.following.add(p.session.Sandbox.ID, -1)
		p.session.recordExit(p.Info, exit, p.output, last)
	}
}

func (s *Session) recordExit(cmd *guestv1.Command, exit Exit, o *outputSum, last *guestv1.Output) {
	fields := map[string]string{"command": fmt.Sprint(cmd.Id), "cause": string(exit.Cause), "code": fmt.Sprint(exit.Code), "whole": fmt.Sprint(last != nil && last.Offset == o.next)}
	for i, name := range []string{"stdout", "stderr"} {
		if o.sizes[i] > 0 {
			fields[name+"_bytes"], fields[name+"_sha256"] = fmt.Sprint(o.sizes[i]), fmt.Sprintf("%x", o.sums[i].Sum(nil))
		}
	}
	s.record("command.ended", serverActor, fields)
}

// maxCatchUp is more output than the agent keeps of a command that has ended.
const maxCatchUp = 64 << 20

// recordEndOf waits for the end of a command that no caller follows, without keeping the sandbox awake.
// Its output is read only then, so that one which never stops printing costs the server nothing.
func (s *Session) recordEndOf(cmd *guestv1.Command, sum *outputSum) {
	quiet, ctx := s.background(), s.service.ctx
	if s.standIn {
		key := standInKey{run{s.Sandbox.ID, s.Sandbox.Epoch}, cmd.Id}
		if _, has := s.service.standingIn.LoadOrStore(key, nil); has {
			return
		}
		defer s.service.standingIn.Delete(key)
	} else {
		s.service.following.add(s.Sandbox.ID, 1)
		defer s.service.following.add(s.Sandbox.ID, -1)
	}
	var end Chunk
	p, err := quiet.Attach(ctx, cmd.Id, &guestv1.Follow{NoOutput: true})
	if err == nil {
		end, err = p.Next()
		p.stream.Close()
	}
	if ended, ok := errors.AsType[*EndedError](err); ok {
		end.Exit = new(sandboxExit(ended))
	} else if end.Exit == nil {
		return
	}
	var last *guestv1.Output
	if end.Exit.Code >= 0 {
		if rest, err := quiet.Guest.Attach(ctx, cmd.Id, &guestv1.Follow{Offset: sum.next, NoWait: true}); err == nil {
			defer rest.Close()
			for limit := sum.next + maxCatchUp; sum.next < limit; {
				out, _, err := rest.Next()
				if err != nil || out.Exit != nil || out.Offset != sum.next {
					if out.GetExit() != nil {
						last = out
					}
					break
				}
				sum.add(out)
			}
		}
	}
	if !s.standIn || s.unrecorded(ctx, cmd) {
		s.recordExit(cmd, *end.Exit, sum, last)
	}
}

type standInKey struct {
	run
	command uint64
}

// standIn follows a sandbox's commands, in case the replica that did has gone.
func (s *Service) standIn(ctx context.Context, sb store.Sandbox) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // a guest must not hold up the rest
	defer cancel()
	session := s.session(sb, serverActor)
	session.standIn = true
	session.followEarlier(ctx, time.Now())
}

// unrecorded gives any other replica time to record a command's end, and reports whether none has.
func (s *Session) unrecorded(ctx context.Context, cmd *guestv1.Command) bool {
	select {
	case <-time.After(2*time.Second + rand.N(time.Second)):
	case <-ctx.Done():
		return false
	}
	ended, err := s.service.store.EventsOfType(ctx, s.Sandbox.ID, "command.ended", time.Now().Add(-time.Minute), maxPage)
	return err == nil && !slices.ContainsFunc(ended, func(e store.Event) bool { return e.Fields["command"] == fmt.Sprint(cmd.Id) })
}
