package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

// ErrUnknown says that there is no such task: it was never started, it was
// forgotten, or it went with the keeper that had it.
var ErrUnknown = fault.Unavailable.Errorf("the keeper that held it has ended; try again")

// A Client talks to the keeper of one directory. It is safe for concurrent use.
type Client struct {
	dir string

	mu    sync.Mutex
	hello *net.UnixConn // nil while no keeper is known to run
	info  Info
}

// NewClient returns a client for the keeper whose files are in dir.
func NewClient(dir string) *Client { return &Client{dir: dir} }

// Ensure finds the keeper, or starts one, and keeps it running until Close.
func (c *Client) Ensure(ctx context.Context) (Info, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hello != nil {
		return c.info, nil
	}
	err := c.greet(ctx)
	if errors.Is(err, ErrUnknown) {
		if err = startKeeper(c.dir); err == nil {
			err = c.greet(ctx)
		}
	}
	return c.info, err
}

// Pin returns a check that fails once the keeper may be another, which has none of this one's mounts.
func (c *Client) Pin(ctx context.Context) (check func() error) {
	current := func() *net.UnixConn {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.hello
	}
	_, _ = c.Ensure(ctx) // the caller's next call has any error
	first := current()
	return func() error {
		if first == nil || current() != first {
			return fault.Unavailable.Errorf("the keeper ended meanwhile; try again")
		}
		return nil
	}
}

// greet requires c.mu.
func (c *Client) greet(ctx context.Context) error {
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	rep, _, err := exchange(ctx, conn, request{Op: opHello}, nil)
	if err == nil && (rep.Info == nil || rep.Info.Version != protocolVersion) {
		err = errors.New("this home's keeper speaks another protocol; run `forkpen shutdown` with the version that started it")
	}
	if err != nil {
		_ = conn.Close()
		return err
	}
	c.hello, c.info = conn, *rep.Info
	reapIfOurs(conn)
	go func() { // ends when the keeper does, or at Close
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.hello == conn {
			c.hello = nil
		}
	}()
	return nil
}

// Close lets go of the keeper, which stays for as long as it has tasks.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hello != nil {
		_ = c.hello.Close()
		c.hello = nil
	}
}

func (c *Client) dial(ctx context.Context) (*net.UnixConn, error) {
	for {
		conn, err := hostfs.Dial("unixpacket", filepath.Join(c.dir, socketName))
		switch {
		case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
			return nil, ErrUnknown
		case errors.Is(err, syscall.EAGAIN) && ctx.Err() == nil: // its backlog is full
			time.Sleep(time.Millisecond)
		default:
			return conn, err
		}
	}
}

func exchange(ctx context.Context, conn *net.UnixConn, req request, f *os.File) (reply, *os.File, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var rep reply
	err := send(conn, req, f)
	if err == nil {
		f, err = receive(conn, &rep)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return rep, nil, ctx.Err()
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET), rep.Unknown:
		return rep, nil, ErrUnknown
	case err != nil:
		return rep, nil, fmt.Errorf("keeper: %w", err)
	case rep.Error != "":
		return rep, nil, fmt.Errorf("keeper: %s", rep.Error)
	}
	return rep, f, nil
}

func (c *Client) call(ctx context.Context, req request, f *os.File) (reply, *os.File, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return reply{}, nil, err
	}
	defer conn.Close()
	return exchange(ctx, conn, req, f)
}

func (c *Client) exit(ctx context.Context, op, name string) (Exit, error) {
	rep, _, err := c.call(ctx, request{Op: op, Name: name}, nil)
	if err != nil {
		return Exit{}, err
	}
	return *rep.Exit, nil
}

// Start runs a program as a new task. It cannot be cancelled, so that when it
// returns the task either exists or never will.
func (c *Client) Start(name string, p Program) error { return c.StartWith(name, p, nil) }

// StartWith is Start for a program that gets a copy of f as its descriptor 3.
func (c *Client) StartWith(name string, p Program, f *os.File) error {
	_, _, err := c.call(context.Background(), request{Op: opStart, Name: name, Program: &p}, f)
	return err
}

// Launched waits for the program that Start ran.
func (c *Client) Launched(ctx context.Context, name string) (Exit, error) {
	return c.exit(ctx, opLaunched, name)
}

// Wait waits for a task to end. It answers at once for one that has.
func (c *Client) Wait(ctx context.Context, name string) (Exit, error) {
	return c.exit(ctx, opWait, name)
}

// Hold has the keeper keep a copy of f until the task is removed.
func (c *Client) Hold(ctx context.Context, name string, f *os.File) error {
	_, _, err := c.call(ctx, request{Op: opHold, Name: name}, f)
	return err
}

// Held returns a copy of what Hold was given, or nil.
func (c *Client) Held(ctx context.Context, name string) (*os.File, error) {
	_, f, err := c.call(ctx, request{Op: opHeld, Name: name}, nil)
	return f, err
}

// Remove kills a task, waits for it and forgets it. An unknown one is no error.
func (c *Client) Remove(ctx context.Context, name string) error {
	_, err := c.exit(ctx, opKill, name)
	if err == nil {
		_, _, err = c.call(ctx, request{Op: opForget, Name: name}, nil)
	}
	if errors.Is(err, ErrUnknown) {
		return nil
	}
	return err
}

// List names the tasks, ended ones too.
func (c *Client) List(ctx context.Context) ([]string, error) {
	var names []string
	for after := ""; ; after = names[len(names)-1] {
		rep, _, err := c.call(ctx, request{Op: opList, Name: after}, nil)
		if err != nil || len(rep.Names) == 0 {
			return names, err
		}
		names = append(names, rep.Names...)
	}
}

// Quit ends the keeper with all its tasks, and removes its cgroup subtree.
func (c *Client) Quit(ctx context.Context) error {
	defer c.Close()
	if _, _, err := c.call(ctx, request{Op: opQuit}, nil); !errors.Is(err, ErrUnknown) {
		return err
	}
	// A keeper that was killed has left its subtree.
	lock, err := awaitLock(filepath.Join(c.dir, lockName))
	if err != nil {
		return err
	}
	defer lock.Close()
	return removeCgroup(c.dir)
}

// Remains reports whether dir has a keeper, or what a killed one left.
func Remains(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, cgroupName))
	return err == nil
}
