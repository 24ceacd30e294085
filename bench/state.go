package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/wire"
)

// holder keeps some MiB of random memory. It answers each connection to its port, after changing a little.
const holder = `
import os, socket, sys
memory = bytearray(int(sys.argv[1]) << 20)
for at in range(0, len(memory), 1 << 20): memory[at:at + (1 << 20)] = os.urandom(1 << 20)
listener, notes = socket.create_server(("", int(sys.argv[2]))), []
open("/dev/shm/ready", "w")
while True:
    conn, _ = listener.accept()
    notes.append(os.urandom(1 << 16))
    conn.sendall(b"here")
    conn.close()`

const holderRoom = 2 << 30

var awaitHolder = []string{"sh", "-c", "until test -e /dev/shm/ready; do sleep 0.05; done"}

func holderArgs(mib, port int) []string {
	return []string{"python3", "-c", holder, fmt.Sprint(mib), fmt.Sprint(port)}
}

// holding returns a sandbox that runs holder, on a server that does nothing else.
func (b *bench) holding(mib int, contract string) (*server, *client.Sandbox, error) {
	s, err := b.serve("--pool-size=0")
	if err != nil {
		return nil, nil, err
	}
	sb, err := b.hold(s, mib, contract)
	return s, sb, err
}

func (b *bench) hold(s *server, mib int, contract string) (*client.Sandbox, error) {
	sb, err := s.api.Create(b.ctx, client.CreateOptions{Contract: contract, Resources: client.Resources{Memory: holderRoom}})
	if err == nil {
		_, err = sb.Spawn(b.ctx, client.Command{Args: holderArgs(mib, 9000)})
	}
	if err == nil {
		err = b.exec(sb, awaitHolder...)
	}
	return sb, err
}

func (b *bench) askHolder(sb *client.Sandbox) error {
	conn, err := sb.Dial(b.ctx, 9000)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.ReadFull(conn, make([]byte, len("here")))
	return err
}

// cycle samples subjects that each leave things as the next needs them. The first round is not timed.
func (b *bench) cycle(job string, subjects ...*subject) error {
	return b.cycleFor(max(*samples/10, 1), job, subjects...)
}

func (b *bench) cycleFor(rounds int, job string, subjects ...*subject) error {
	for round := range 1 + rounds {
		for _, s := range subjects {
			took, tidy, err := s.sample()
			if err = errors.Join(err, tidy(), b.ctx.Err()); err != nil {
				return err
			}
			if round > 0 {
				s.times = append(s.times, took)
			}
			// What one frees in the background must not be charged to the next.
			time.Sleep(200*time.Millisecond + min(took, 2*time.Second))
			syscall.Sync()
		}
	}
	for _, s := range subjects {
		b.report.addTimes(job, "in turn", s)
	}
	return nil
}

func simply(name string, do func() error) *subject {
	return &subject{name: name, do: func() (func() error, error) { return nil, do() }}
}

// saving compares pause, resume and rollback with runsc's own, at a fraction of -gib.
func (b *bench) saving(fraction float64) error {
	mib := int(fraction * *gib * 1024)
	_, sb, err := b.holding(mib, "")
	if err != nil {
		return err
	}
	if _, err := sb.Snapshot(b.ctx, client.SnapshotOptions{}); err != nil {
		return err
	}
	checkpoint, restore, end, err := b.baselines.runscSaving(holderRoom, holderArgs(mib, wire.AgentPort), awaitHolder)
	if b.undo = append(b.undo, end); err != nil {
		return err
	}
	pause := simply("pause", func() error { return sb.Pause(b.ctx) })
	resume := simply("resume and reply", func() error { return cmp.Or(sb.Resume(b.ctx, client.ResumeOptions{}), b.askHolder(sb)) })
	rollback := simply("rollback and reply", func() error { return cmp.Or(sb.Rollback(b.ctx, client.RollbackOptions{}), b.askHolder(sb)) })
	job := fmt.Sprintf("%d MiB dirty", mib)
	if err := b.cycle(job, pause, resume, rollback, checkpoint, restore); err != nil {
		return err
	}
	b.report.addRatio(job, pause, checkpoint, new(1.25))
	b.report.addRatio(job, resume, restore, new(1.25))
	b.report.addRatio(job, rollback, restore, new(1.25))
	return nil
}

// waking compares the thaw of a sandbox that has just gone idle with the restore that it is spared, with no dirty memory.
func (b *bench) waking() error {
	_, sb, err := b.holding(0, "state: {idle: {after: 2s, then: pause}}")
	if err != nil {
		return err
	}
	checkpoint, restore, end, err := b.baselines.runscSaving(holderRoom, holderArgs(0, wire.AgentPort), awaitHolder)
	if b.undo = append(b.undo, end); err != nil {
		return err
	}
	var seen int64
	idle := simply("until it is frozen", func() error {
		for e, err := range sb.FollowEvents(b.ctx, seen) {
			if seen = e.Seq; err != nil || e.Type == "sandbox.frozen" {
				return err
			}
		}
		return errors.New("it has ended")
	})
	wake := simply("thaw and reply", func() error { return b.askHolder(sb) })
	const job = "a sandbox that has just gone idle"
	for range max(*samples/10, 1) {
		for _, s := range []*subject{idle, wake, checkpoint, restore} {
			took, tidy, err := s.sample()
			if err = errors.Join(err, tidy()); err != nil {
				return err
			}
			s.times = append(s.times, took)
			time.Sleep(200 * time.Millisecond)
		}
	}
	b.report.addTimes(job, "in turn", wake)
	b.report.addTimes(job, "in turn", restore)
	b.report.addRatio(job, wake, restore, new(0.2))
	return nil
}

// countCreated counts the directories that are made in dir during work.
func countCreated(dir string, work func() error) (n int, _ error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CREATE); err != nil {
		return 0, err
	}
	err = work()
	events := make([]byte, 1<<20)
	size, _ := unix.Read(fd, events)
	for at := 0; at < size; at += unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[at+12:])) {
		n++
	}
	return n, err
}

func (b *bench) fork() error {
	mib, count := int(*gib*256), min(*crowd, 20)
	s, sb, err := b.holding(mib, "")
	if err != nil {
		return err
	}
	start := time.Now()
	// Each checkpoint begins as a draft there.
	checkpoints, err := countCreated(filepath.Join(s.home.Dir, "saved", ".tmp"), func() error {
		forks, err := sb.Fork(b.ctx, client.ForkOptions{Count: count})
		for _, f := range forks {
			err = errors.Join(err, b.askHolder(f))
		}
		return err
	})
	job := fmt.Sprintf("fork of %d MiB into %d", mib, count)
	b.report.add(job+": until all have replied", time.Since(start).Seconds(), "s", nil)
	b.report.add(job+": checkpoints", float64(checkpoints), "", new(1.0))
	return err
}

func (b *bench) snapshots() error {
	for _, fraction := range []float64{0, 0.25, 1} {
		mib := int(fraction * *gib * 1024)
		s, sb, err := b.holding(mib, "")
		if err != nil {
			return err
		}
		var sizes []int64
		for i := range 10 {
			if err := errors.Join(b.askHolder(sb), b.exec(sb, "sh", "-c", "head -c 64K /dev/urandom >> file")); err != nil {
				return err
			}
			if _, err = sb.Snapshot(b.ctx, client.SnapshotOptions{}); err == nil && i == 9 {
				_, err = s.Client.Collect(b.ctx) // it would come to this by itself
			}
			if sizes = append(sizes, hostfs.DiskUse(filepath.Join(s.home.Dir, "saved"))); err != nil {
				return err
			}
		}
		b.report.add(fmt.Sprintf("%d MiB dirty: disk of ten snapshots / that of one", mib), float64(sizes[9])/float64(sizes[0]), "x", new(2.0))
		if err := sb.Delete(b.ctx); err != nil {
			return err
		}
	}
	return nil
}
