package qemu

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/plain"
)

const (
	// maxLine has room for the console's text, however that is escaped.
	maxLine = 8 * consoleSize
	// QEMU's events are read no faster than one in eventGap, after the first few.
	eventGap = 20 * time.Millisecond
)

// A monitor speaks QMP. QEMU answers one connection at a time on each.
type monitor struct {
	ctx   context.Context
	conn  *net.UnixConn
	lines *bufio.Scanner
	stop  func() bool
}

// errSilent is wrapped when QEMU has gone, or makes no sense.
var errSilent = errors.New("QEMU does not answer")

// dial returns a monitor that breaks when ctx ends.
func (g *guest) dial(ctx context.Context, name string) (*monitor, error) {
	conn, err := hostfs.Dial("unix", g.Path(name))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSilent, err)
	}
	m := newMonitor(ctx, conn)
	if _, err = m.next(); err == nil { // its greeting
		err = m.call("qmp_capabilities", nil, nil)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func newMonitor(ctx context.Context, conn *net.UnixConn) *monitor {
	m := &monitor{ctx, conn, bufio.NewScanner(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })}
	m.lines.Buffer(nil, maxLine)
	return m
}

func (m *monitor) close() {
	m.stop()
	_ = m.conn.Close()
}

type message struct {
	Return json.RawMessage
	Error  *struct{ Desc string }
}

func (m *monitor) next() (msg message, err error) {
	if !m.lines.Scan() {
		err = cmp.Or(m.lines.Err(), io.EOF)
	} else {
		err = json.Unmarshal(m.lines.Bytes(), &msg)
	}
	return msg, m.explain(err)
}

func (m *monitor) explain(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(m.ctx.Err(), fmt.Errorf("%w: %w", errSilent, err))
}

type arguments map[string]any

func (m *monitor) call(command string, args arguments, result any) error {
	return m.callWith(nil, command, args, result)
}

// callWith passes QEMU a file, if there is one.
func (m *monitor) callWith(f *os.File, command string, args arguments, result any) error {
	request, _ := json.Marshal(struct { // has no value that fails
		Execute   string    `json:"execute"`
		Arguments arguments `json:"arguments,omitempty"`
	}{command, args})
	var rights []byte
	if f != nil {
		rights = syscall.UnixRights(int(f.Fd()))
	}
	if _, _, err := m.conn.WriteMsgUnix(append(request, '\n'), rights, nil); err != nil {
		return m.explain(err)
	}
	for events := 0; ; events++ {
		switch msg, err := m.next(); {
		case err != nil:
			return err
		case msg.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, plain.Short(msg.Error.Desc, 300))
		case msg.Return != nil && result != nil:
			return m.explain(json.Unmarshal(msg.Return, result))
		case msg.Return != nil:
			return nil
		case events > 8:
			time.Sleep(eventGap)
		}
	}
}

// status is one of QEMU's run states.
func (m *monitor) status() (string, error) {
	var s struct{ Status string }
	err := m.call("query-status", nil, &s)
	return s.Status, err
}
