package node

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/wire"
)

// writers is what a node knows of who may have written to its disks. Local.mu guards it.
type writers struct {
	// streams are the calls on volumes' files.
	streams map[*volumeStream]bool
	// copies has, by disk, the capture that it was made into, until it next has a writer.
	copies map[string]string
	// sealed are the disks that have been archived for the last time.
	sealed map[string]bool
}

func newWriters() writers {
	return writers{map[*volumeStream]bool{}, map[string]string{}, map[string]bool{}}
}

var errMoved = fault.Unavailable.Retryf(time.Second, "the volume is being moved to another node; try again")

// admit is for whoever is about to use some disks, and to write to some of those.
func (w writers) admit(used, written []string) error {
	if slices.ContainsFunc(used, func(id string) bool { return w.sealed[id] }) {
		return errMoved
	}
	for _, id := range written {
		delete(w.copies, id)
	}
	return nil
}

func (w writers) streamsOf(disk string) []*volumeStream {
	return slices.DeleteFunc(slices.Collect(maps.Keys(w.streams)), func(s *volumeStream) bool { return s.disk != disk })
}

type volumeStream struct {
	wire.Stream
	disk string
	// cut breaks it off, and done is called once it is closed.
	cut  context.CancelFunc
	done func()
}

func (s *volumeStream) Close() error {
	defer s.done()
	return s.Stream.Close()
}

// OpenVolume implements Node.
func (n *Local) OpenVolume(ctx context.Context, id string) (_ wire.Stream, err error) {
	if err := n.lockUnpacked(ctx, id); err != nil {
		return nil, err
	}
	life, cut := context.WithCancel(context.Background())
	s := &volumeStream{disk: id, cut: cut}
	s.done = sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.writers.streams, s)
		cut()
	})
	n.writers.streams[s], err = true, n.writers.admit([]string{id}, []string{id})
	if n.mu.Unlock(); err == nil {
		s.Stream, err = n.disks.Serve(ctx, id)
	}
	if err != nil {
		s.done()
		return nil, err
	}
	context.AfterFunc(life, func() { _ = s.Close() })
	return s, nil
}

// noteCopy says that a disk is about to be made into a capture.
func (n *Local) noteCopy(disk, capture string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.usersLocked(disk, true))+len(n.writers.streamsOf(disk)) == 0 {
		n.writers.copies[disk] = capture
	}
}

func (n *Local) unchanged(disk, since string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return since != "" && n.writers.copies[disk] == since
}

// sealGrace is how long the calls on a volume's files may go on once it is sealed.
const sealGrace = 30 * time.Second

// seal returns once a disk has no user, and can get none.
func (n *Local) seal(ctx context.Context, disk string) error {
	for began := time.Now(); ; {
		n.mu.Lock()
		n.writers.sealed[disk] = true
		users, streams := n.usersLocked(disk, false), n.writers.streamsOf(disk)
		n.mu.Unlock()
		if len(users) > 0 {
			return fault.Unavailable.Retryf(time.Second, "a guest still has the volume: %w", ErrInUse)
		} else if len(streams) == 0 {
			return nil
		} else if time.Since(began) > sealGrace {
			streams[0].cut()
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (n *Local) forgetDisk(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.writers.copies, id)
	delete(n.writers.sealed, id)
}
