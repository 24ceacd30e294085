package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// A server is a `forkpen serve` with its defaults, reached over TCP with a key.
type server struct {
	*testenv.Server
	home *testenv.Home
	api  *client.Client
	key  string
}

// serve starts a server that lasts until the group's end.
func (b *bench) serve(flags ...string) (*server, error) { return b.serveOn(testenv.NewHome, flags...) }

func (b *bench) serveOn(fill func(dir string) (*testenv.Home, error), flags ...string) (_ *server, err error) {
	dir, err := os.MkdirTemp(b.dir, "home-")
	if err != nil {
		return nil, err
	}
	s := &server{}
	if s.home, err = fill(dir); err != nil {
		return nil, err
	}
	b.undo = append(b.undo, s.home.Shutdown, func() error { return os.RemoveAll(dir) })
	if s.Server, err = s.home.Serve(flags...); err != nil {
		return nil, err
	}
	return s, b.connect(s)
}

func (b *bench) connect(s *server) error {
	key, err := s.Client.CreateKey(b.ctx, client.KeyOptions{Name: "bench"})
	if err != nil {
		return err
	}
	s.key = key.Secret
	s.api, err = client.New(client.Options{URL: s.URL, APIKey: s.key})
	return err
}

// settle waits until the server's pools have stopped filling.
func (s *server) settle() error {
	for last := -1; ; time.Sleep(400 * time.Millisecond) {
		status, err := s.api.Status(context.Background())
		if err != nil || status.Pooled == last {
			return err
		}
		last = status.Pooled
	}
}

func (b *bench) exec(sb *client.Sandbox, args ...string) error {
	exit, err := sb.Exec(b.ctx, client.Command{Args: args})
	if err == nil && !exit.Success() {
		err = errors.New(exit.Detail)
	}
	return err
}

// creating times a create and any command in the new sandbox.
func (b *bench) creating(name string, s *server, args ...string) *subject {
	return b.pooled(name, s, func() (func() (*client.Sandbox, error), error) {
		sb, err := s.api.Create(b.ctx, client.CreateOptions{})
		if err == nil && len(args) > 0 {
			err = b.exec(sb, args...)
		}
		return func() (*client.Sandbox, error) { return sb, nil }, err
	})
}

// pooled times a job that makes a sandbox. Untimed, it then finds that, counts whether it was warm, and deletes it.
func (b *bench) pooled(name string, s *server, job func() (find func() (*client.Sandbox, error), err error)) *subject {
	var hits, all atomic.Int64
	return &subject{
		name: name, settle: s.settle,
		do: func() (func() error, error) {
			find, err := job()
			if err != nil {
				return nil, err
			}
			return func() error {
				sb, err := find()
				if err != nil {
					return err
				}
				if all.Add(1) > 1 && sb.Pooled {
					hits.Add(1)
				}
				return sb.Delete(b.ctx)
			}, nil
		},
		note: func() string {
			status, _ := s.api.Status(b.ctx)
			// The first create was not timed.
			return fmt.Sprintf("pool of up to %d, %d%% hits", status.PoolSize, 100*hits.Load()/(all.Load()-1))
		},
	}
}

func (b *bench) create(m mode) error {
	warm, warmErr := b.serve()
	cold, coldErr := b.serve("--pool-size=0")
	runc, runcErr := b.baselines.runc("true")
	runsc, runscErr := b.baselines.runsc("true")
	if err := errors.Join(warmErr, coldErr, runcErr, runscErr); err != nil {
		return err
	}
	pooled, unpooled := b.creating("forkpen", warm, "true"), b.creating("forkpen, pool off", cold, "true")
	const job = "create and true"
	if err := b.measure(job, m, pooled, unpooled, runc, b.baselines.bubblewrap("true"), runsc); err != nil {
		return err
	}
	var pooledGoal, unpooledGoal *float64
	switch m.name {
	case paced.name:
		pooledGoal, unpooledGoal = new(0.6), new(1.25)
		b.report.add(job+", "+m.name+": forkpen's p99 / its p50", pooled.percentile(0.99)/pooled.percentile(0.5), "x", new(3.0))
	case atOnce.name:
		unpooledGoal = new(1.2)
		b.report.add(job+", "+m.name+": the last with the pool off / the last of runsc", unpooled.percentile(1)/runsc.percentile(1), "x", unpooledGoal)
	}
	b.report.addRatio(job+", "+m.name, pooled, runc, pooledGoal)
	b.report.addRatio(job+", "+m.name, unpooled, runsc, unpooledGoal)
	return nil
}

// sandbox returns one on a server that does nothing else.
func (b *bench) sandbox() (*server, *client.Sandbox, error) {
	s, err := b.serve()
	if err != nil {
		return nil, nil, err
	}
	sb, err := s.api.Create(b.ctx, client.CreateOptions{})
	return s, sb, errors.Join(err, s.settle())
}

func (b *bench) command() error {
	_, sb, err := b.sandbox()
	if err != nil {
		return err
	}
	runsc, end, err := b.baselines.runscExec("true")
	if b.undo = append(b.undo, end); err != nil {
		return err
	}
	ours := &subject{name: "forkpen", do: func() (func() error, error) { return nil, b.exec(sb, "true") }}
	const job = "true in a running sandbox"
	if err := b.measure(job, backToBack, ours, runsc); err != nil {
		return err
	}
	b.report.addRatio(job, ours, runsc, new(0.6))
	return nil
}

// cli measures what the command line adds: its own start, finding the server, and finding the sandbox.
func (b *bench) cli() error {
	s, sb, err := b.sandbox()
	if err != nil {
		return err
	}
	program := func(args ...string) *subject {
		return &subject{name: "forkpen " + args[0], do: func() (func() error, error) { return nil, s.home.Command(args...).Run() }}
	}
	whole, alone := program("exec", sb.ID, "true"), program("--version")
	native := &subject{name: "the Go client", do: func() (func() error, error) { return nil, b.exec(sb, "true") }}
	const job = "true from the command line"
	if err := b.measure(job, backToBack, whole, alone, native); err != nil {
		return err
	}
	b.report.add(job+": less the Go client", whole.percentile(0.5)-native.percentile(0.5), "ms", new(25.0))
	return nil
}

// cpuTime returns how long a process's threads have run.
func cpuTime(pid int) (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		var nanos time.Duration
		data, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(data), &nanos)
		total += nanos
	}
	return total
}

// idle measures sandboxes that have run one command, as theirs and as the server's cost.
func (b *bench) idle() error {
	s, err := b.serve("--pool-size=0")
	if err != nil {
		return err
	}
	group := s.home.Cgroup()
	add := func(n int) (guests, server int64, err error) {
		for range n {
			sb, err := s.api.Create(b.ctx, client.CreateOptions{})
			if err == nil {
				err = b.exec(sb, "true")
			}
			if err != nil {
				return 0, 0, err
			}
		}
		time.Sleep(2 * time.Second)
		guests, guestsErr := group.Charged()
		server, err = testenv.Memory(s.PID, "VmRSS")
		return guests, server, errors.Join(guestsErr, err)
	}
	// The first pays for the pages that all share.
	guestsBefore, serverBefore, err := add(1)
	if err != nil {
		return err
	}
	guests, server, err := add(*crowd)
	if err != nil {
		return err
	}
	each := float64(*crowd << 20)
	b.report.add("idle sandbox: memory", float64(guests-guestsBefore)/each, "MiB", new(18.0))
	b.report.add("idle sandbox: the server's memory for it", float64(server-serverBefore)/each, "MiB", nil)

	window := time.Duration(*samples) * 100 * time.Millisecond
	guestCPU, beforeErr := group.CPU()
	serverCPU := cpuTime(s.PID)
	time.Sleep(window)
	guestsAfter, err := group.CPU()
	share := func(d time.Duration) float64 { return 100 * float64(d) / float64(window) / float64(*crowd+1) }
	b.report.add("idle sandbox: CPU", share(guestsAfter-guestCPU), "% of a core", nil)
	b.report.add("idle sandbox: the server's CPU for it", share(cpuTime(s.PID)-serverCPU), "% of a core", nil)
	return errors.Join(beforeErr, err)
}
