//go:build cluster

package cluster

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// A load is clients that each repeat a call, and fail the test with its first error.
type load struct {
	t        *testing.T
	stopping chan struct{}
	clients  sync.WaitGroup
	// stop lets each finish the call that it is in.
	stop func()
}

func newLoad(t *testing.T) *load {
	l := &load{t: t, stopping: make(chan struct{})}
	l.stop = sync.OnceFunc(func() {
		close(l.stopping)
		l.clients.Wait()
	})
	t.Cleanup(l.stop)
	return l
}

// repeat numbers the calls from 1.
func (l *load) repeat(what string, call func(ctx context.Context, n int) error) {
	l.clients.Go(func() {
		var slowest time.Duration
		pace := time.NewTicker(200 * time.Millisecond)
		defer pace.Stop()
		for n := 1; ; n++ {
			began := time.Now()
			ctx, cancel := context.WithTimeout(context.Background(), kube.Patience)
			err := call(ctx, n)
			if cancel(); err != nil {
				l.t.Errorf("%s: number %d, begun at %s, failed after %v: %v", what, n, began.Format(time.StampMilli), time.Since(began), err)
				return
			}
			slowest = max(slowest, time.Since(began))
			select {
			case <-pace.C:
			case <-l.stopping:
				l.t.Logf("%d %s, the slowest in %v", n, what, slowest.Round(time.Millisecond))
				return
			}
		}
	})
}

// send makes a call that is safe to repeat, and once more if it is cut: by a move, or as a replica closes its connections.
func (l *load) send(call func() error) error {
	err := call()
	if client.HasReason(err, client.Unavailable) {
		l.t.Logf("a call is sent again: %v", err)
		err = call()
	}
	return err
}

// run sends a script. Once that has started, the client must follow it to a good end by itself.
func (l *load) run(ctx context.Context, sb *client.Sandbox, script string) (string, error) {
	var out strings.Builder
	c := bash(script)
	c.Stdout = &out
	var p *client.Process
	if err := l.send(func() (err error) { p, err = sb.Start(ctx, c); return err }); err != nil {
		return "", err
	}
	exit, err := p.Wait()
	if err == nil && !exit.Success() {
		err = errors.New(exit.Detail)
	}
	return out.String(), err
}
