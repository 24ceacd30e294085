// Package flight lets callers share long work, which goes on for as long as any of them waits for it.
package flight

import (
	"context"
	"sync"
)

// A Group does one piece of work at a time for each key. Its zero value is ready.
type Group struct {
	mu      sync.Mutex
	flights map[string]*flight
}

type flight struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{} // closed once err is set
	err     error
}

// Do joins the work under way for a key, or else starts work.
func (g *Group) Do(ctx context.Context, key string, work func(context.Context) error) error {
	for {
		f, joined := g.join(ctx, key, work)
		select {
		case <-f.done:
		case <-ctx.Done():
			g.leave(f, joined)
			return context.Cause(ctx)
		}
		if g.leave(f, joined); joined {
			return f.err
		}
	}
}

// join does not join work that all have left, and that is being broken off.
func (g *Group) join(ctx context.Context, key string, work func(context.Context) error) (_ *flight, joined bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.flights[key]; f != nil {
		if joined = f.waiters > 0; joined {
			f.waiters++
		}
		return f, joined
	} else if g.flights == nil {
		g.flights = map[string]*flight{}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{waiters: 1, cancel: cancel, done: make(chan struct{})}
	g.flights[key] = f
	go func() {
		f.err = work(ctx)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.flights, key)
		close(f.done)
	}()
	return f, true
}

func (g *Group) leave(f *flight, joined bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if joined {
		if f.waiters--; f.waiters == 0 {
			f.cancel()
		}
	}
}
