package node

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const (
	// fillRate is more than the bytes a second that one CPU can newly touch in a guest.
	fillRate = 1500 << 20
	// overshoot is how far past its limit a guest may get before we look, and
	// restingOvershoot that for one whose memory has not moved since we last did.
	overshoot        = 32 << 20
	restingOvershoot = 96 << 20
	// maxLoan covers the largest read(2), which no signal interrupts, and
	// loanTime is how long a guest has to get back under its limit.
	maxLoan  = 2 << 30
	loanTime = 15 * time.Second
	// A guest may be on loan for one part in loanShare of its time.
	loanShare = 10
	// maxReclaimReports keeps a guest from filling the store with them.
	maxReclaimReports = 100
)

// guardMemory has the agent kill a process whenever the guest is over its
// limit, and returns when the guest has ended.
//
// The host's kernel would do so too, a margin later. But it picks among the
// sandbox's host processes, where the largest may be the guest's kernel, and
// kills again while the first victim's memory is still on its way back.
//
// It looks again just before the limit could be passed at the earliest, so an
// idle guest costs a few reads of one counter each second.
func (n *Local) guardMemory(ref *pb.Ref, g *guest) {
	rate := float64(fillRate * min((g.shape.CpuMillis+999)/1000, int64(runtime.NumCPU())))
	reports := 0
	killed := func(victim *guestv1.Reclaimed) {
		if reports++; reports <= maxReclaimReports {
			n.spool.add(&pb.Report{Ref: ref, What: &pb.Report_Reclaimed{Reclaimed: &pb.Reclaimed{Pid: victim.Pid, Name: victim.Name}}})
		}
	}
	var last int64
	var repaid time.Time // when the guest will have earned back its time on loan
	for wait := 5 * time.Millisecond; sleep(g.ctx, wait); {
		room, err := g.guard.Headroom()
		switch {
		case err != nil:
			wait = time.Second
		case room >= 0:
			ahead := room + overshoot
			if room == last {
				ahead = room + restingOvershoot
			}
			wait = min(time.Duration(float64(ahead)/rate*float64(time.Second)), 5*time.Second)
		default:
			start, owed := time.Now(), max(time.Until(repaid), 0)
			lend := owed < loanShare*loanTime
			if n.reclaim(g, lend, killed); lend {
				repaid = start.Add(owed + loanShare*time.Since(start))
			}
			wait = 10 * time.Millisecond
		}
		last = room
	}
}

// reclaim has processes killed until the guest is under its limit, and ends a
// guest that is not within loanTime: something that is no process holds its
// memory, or its agent does not do as it is told.
//
// A process that is reading a huge file goes on taking memory until that call
// returns, killed or not. So that this does not end the whole sandbox, the
// guest is lent what the machine can spare, briefly.
func (n *Local) reclaim(g *guest, lend bool, killed func(*guestv1.Reclaimed)) {
	if !g.guarding.TryLock() {
		return // it is frozen, and what has grown is the saving of it
	}
	defer g.guarding.Unlock()
	if lend {
		if err := g.guard.Lend(min(maxLoan, n.room.freeMemory()/2)); err != nil {
			n.Log.Warn("lend memory to a guest", "guest", g.id, "err", err)
		}
		defer g.endLoan()
	}
	ctx, cancel := context.WithTimeout(g.ctx, loanTime)
	defer cancel()
	for last := int32(0); g.ctx.Err() == nil; {
		if room, err := g.guard.Headroom(); err != nil || room >= 0 {
			return
		}
		if ctx.Err() != nil {
			g.outOfMemory("it stayed above its memory limit of %s, and killing processes did not help; files in /dev/shm and shared memory count too", "")
			return
		}
		victim, err := g.agent.Reclaim(ctx)
		_, _ = g.usage() // notes the time of any kill by the host
		if err != nil || victim.Pid == 0 {
			sleep(ctx, 50*time.Millisecond) // memory may still be on its way back
			continue
		}
		if victim.Pid != last {
			last = victim.Pid
			killed(victim)
		}
		g.awaitRelease()
	}
}

// outOfMemory ends the guest. format has a verb for its limit.
func (g *guest) outOfMemory(format, log string) {
	g.cancel(ended{driver.Exit{Cause: contract.OutOfMemory, Detail: fmt.Sprintf(format, contract.Size(g.shape.Memory)), Log: log}})
}

// endLoan ends a guest that does not give lent memory back.
func (g *guest) endLoan() {
	if err := g.guard.Lend(0); err != nil {
		g.outOfMemory("it stayed far above its memory limit of %s", err.Error())
	}
}

// awaitRelease gives a killed process's memory time to come back, unless the
// guest goes on growing.
func (g *guest) awaitRelease() {
	best, _ := g.guard.Headroom()
	for improved := time.Now(); best < 0 && time.Since(improved) < time.Second && sleep(g.ctx, 2*time.Millisecond); {
		room, err := g.guard.Headroom()
		if err != nil || room < best-overshoot/2 {
			return
		}
		if room > best {
			best, improved = room, time.Now()
		}
	}
}
