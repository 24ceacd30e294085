// Package drivertest is the suite that every driver must pass. It boots real
// guests, and judges them by what a command inside can see and do.
package drivertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/testenv"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// Run tests a driver. Each call of open returns a new driver on the same
// state, as a restarted server would have. image is the base template's.
func Run(t *testing.T, open func(*testing.T) driver.Driver, image string) {
	for name, test := range map[string]func(*testing.T, *suite){
		"Boots":                  testBoots,
		"GuestsShareNothing":     testGuestsShareNothing,
		"NothingGetsOut":         testNothingGetsOut,
		"AgentAnswersOnlyHost":   testAgentAnswersOnlyHost,
		"DiskLimit":              testDiskLimit,
		"TmpfsLimits":            testTmpfsLimits,
		"ProcessLimit":           testProcessLimit,
		"CPULimit":               testCPULimit,
		"MemoryLimit":            testMemoryLimit,
		"Adopt":                  testAdopt,
		"SaveAndRestore":         testSaveAndRestore,
		"CopiesDiffer":           testCopiesDiffer,
		"LargerDisk":             testLargerDisk,
		"FailedSaveLosesNothing": testFailedSave,
		"HalfLoadedFilesFail":    testHalfLoadedFiles,
		"Export":                 testExport,
		"Halt":                   testHalt,
		"Trace":                  testTrace,
		"Mounts":                 testMounts,
		"GPUFiles":               testGPUFiles,
		"GuestFault":             testGuestFault,
		"FailedStartLeavesNone":  testFailedStart,
		"CancelledStartLeftNone": testCancelledStart,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{open: open, Driver: open(t), spec: driver.Spec{Image: image, CPUMillis: 1000, Memory: 256 << 20, Disk: 64 << 20, Processes: 64}}
			t.Cleanup(func() {
				if ids, err := s.List(context.Background()); err != nil || len(ids) > 0 {
					t.Errorf("left behind: %v, %v", ids, err)
				}
			})
			test(t, s)
		})
	}
}

type suite struct {
	driver.Driver
	open func(*testing.T) driver.Driver
	spec driver.Spec
}

type guest struct {
	driver.Guest
	id    string
	link  *gateway.Link
	agent guestclient.Client
}

func (s *suite) boot(t *testing.T) *guest {
	t.Helper()
	id := ident.New()
	g, err := s.Start(t.Context(), id, s.spec)
	check(t, err)
	t.Cleanup(func() {
		check(t, s.Destroy(context.Background(), id))
		check(t, s.Destroy(context.Background(), id))
	})
	check(t, g.Activate())
	return attach(t, id, g)
}

func attach(t *testing.T, id string, g driver.Guest) *guest {
	t.Helper()
	link, err := gateway.Attach(g.Link(), gateway.Nowhere{})
	check(t, err)
	t.Cleanup(link.Close)
	agent := guestclient.Client{Open: link.DialAgent}
	_, err = agent.Hello(t.Context(), "")
	check(t, err)
	return &guest{g, id, link, agent}
}

// refuses reports whether the driver says that it cannot start such a guest, as only a Hypervisor may.
func (s *suite) refuses(t *testing.T) bool {
	t.Helper()
	if _, may := s.Driver.(driver.Hypervisor); !may {
		return false
	} else if _, err := s.Start(t.Context(), ident.New(), s.spec); !fault.Unsupported.Has(err) {
		t.Errorf("Start = %v, want it refused", err)
	}
	return true
}

// save freezes a guest first, as a node does, and leaves it so.
func (g *guest) save(t *testing.T, dir string, memory bool) {
	t.Helper()
	check(t, g.agent.Freeze(t.Context()))
	_, err := g.Save(t.Context(), dir, memory)
	check(t, err)
}

func (g *guest) thaw(t *testing.T) *guest {
	t.Helper()
	check(t, g.agent.Thaw(t.Context()))
	return g
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (g *guest) start(t *testing.T, script string) *guestclient.Stream {
	t.Helper()
	stream, err := g.agent.Start(t.Context(), &pb.Start{Args: [][]byte{[]byte("bash"), []byte("-c"), []byte(script)}, Follow: &pb.Follow{}})
	check(t, err)
	t.Cleanup(stream.Close)
	return stream
}

// sh runs a script as root, and returns all that it printed.
func (g *guest) sh(t *testing.T, script string) string {
	t.Helper()
	var text strings.Builder
	for stream := g.start(t, script); ; {
		out, _, err := stream.Next()
		check(t, err)
		text.Write(out.Data)
		if out.Exit != nil {
			return strings.TrimSpace(text.String())
		}
	}
}

func (g *guest) want(t *testing.T, script, want string) {
	t.Helper()
	if got := g.sh(t, script); !strings.Contains(got, want) {
		t.Errorf("%s\nprinted %q, want %q in it", script, got, want)
	}
}

func testBoots(t *testing.T, s *suite) {
	g := s.boot(t)
	g.want(t, `echo "$(hostname) $(id -u)"`, "sandbox 0")
	// A kernel of its own comes on top.
	var memory float64
	if _, err := fmt.Sscan(g.sh(t, `awk '/MemTotal/ {print $2 / 1024}' /proc/meminfo`), &memory); err != nil || memory < 256 || memory > 256+32 {
		t.Errorf("it has %v MiB, %v", memory, err)
	}
	g.want(t, `setpriv --reuid user --regid user --init-groups sudo id -un`, "root")
	g.want(t, `touch /x; chown user /x; stat -c %U /x`, "user")
	if ids, err := s.List(t.Context()); err != nil || !slices.Equal(ids, []string{g.id}) {
		t.Errorf("List = %v, %v; want %s", ids, err, g.id)
	}
}

func testGuestsShareNothing(t *testing.T, s *suite) {
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, nil, 0o644))
	a, b := s.boot(t), s.boot(t)
	a.want(t, `echo changed > /etc/passwd; touch /tmp/a /dev/shm/a; rm -r /usr/share; sleep 1000 >/dev/null 2>&1 & echo done`, "done")
	b.want(t, `head -c 5 /etc/passwd; ls -A /tmp /dev/shm | grep -cx a; ls -d /usr/share; pgrep -c sleep`, "root:0\n/usr/share\n0")
	b.want(t, "ls "+secret, "No such file")
	// The agent's file is the one thing that comes from the host.
	a.sh(t, `exe=$(readlink /proc/1/exe); mount -o remount,rw "${exe%/*}"; touch "${exe%/*}/x"; rm "$exe"`)
	s.boot(t).want(t, `exe=$(readlink /proc/1/exe); test -x "$exe" && ! test -e "${exe%/*}/x" && echo untouched`, "untouched")
}

func testNothingGetsOut(t *testing.T, s *suite) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	port := l.Addr().(*net.TCPAddr).Port
	g := s.boot(t)
	// Loopback is the guest's own, and the gateway is the guest's end of the world.
	gateway := g.sh(t, `ip route | awk '/default/ {print $3}'`)
	for _, host := range []string{"127.0.0.1", gateway} {
		g.want(t, fmt.Sprintf("exec 3<>/dev/tcp/%s/%d", host, port), "Connection refused")
	}
	g.want(t, `timeout 20 getent hosts example.test; echo status $?`, "status 2")
}

func testAgentAnswersOnlyHost(t *testing.T, s *suite) {
	// These bytes are a Hello, to which the host gets a greeting.
	s.boot(t).want(t, `python3 -c '
import socket
address = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
address.connect((open("/etc/resolv.conf").read().split()[1], 53))
try:
    s = socket.create_connection((address.getsockname()[0], 1))
    s.sendall(b"\1\0\0\0\2\x0a\0")
    print("got", s.recv(100))
except ConnectionError:
    print("got", b"")'`, "got b''")
}

func testDiskLimit(t *testing.T, s *suite) {
	g := s.boot(t)
	for _, dir := range []string{"/root", "/tmp"} {
		g.want(t, "head -c 80M /dev/zero > "+dir+"/fill", "No space left")
		g.want(t, "rm "+dir+"/fill; head -c 50M /dev/zero > "+dir+"/fill && rm "+dir+"/fill && echo fits", "fits")
	}
}

func testTmpfsLimits(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, "mkdir /mnt/own; mount -t tmpfs none /mnt/own")
	for _, dir := range []string{"/dev/shm", "/dev", "/mnt/own"} {
		g.want(t, "head -c 200M /dev/zero > "+dir+"/fill; rm "+dir+"/fill", "No space left")
	}
}

func testProcessLimit(t *testing.T, s *suite) {
	s.boot(t).want(t, `python3 -c '
import os, signal
n = 1
try:
    while True:
        if os.fork() == 0:
            signal.pause()
        n += 1
except BlockingIOError:
    print("stopped at", n, flush=True)
    os.killpg(0, 9)'`, "stopped at 64")
}

func (g *guest) meter(t *testing.T) driver.Meter {
	t.Helper()
	m := g.Meter()
	if m == nil {
		t.Fatal("this user has no cgroup here; `forkpen doctor` says how to get one")
	}
	return m
}

func testCPULimit(t *testing.T, s *suite) {
	s.spec.CPUMillis = 200
	g := s.boot(t)
	before, err := g.meter(t).Usage()
	check(t, err)
	start := time.Now()
	g.sh(t, `timeout 2 sh -c 'while :; do :; done' & timeout 2 sh -c 'while :; do :; done'; wait`)
	after, err := g.meter(t).Usage()
	check(t, err)
	seconds := time.Since(start).Seconds()
	// Two busy loops would take ten times the limit. A busy machine only lowers the figure.
	if used := (after.CPU - before.CPU).Seconds(); used <= 0 || used > 0.3*seconds+0.1 {
		t.Errorf("used %.2f s of CPU in %.2f s, under a limit of 0.2", used, seconds)
	}
}

func testMemoryLimit(t *testing.T, s *suite) {
	g := s.boot(t)
	m := g.meter(t)
	guard, guarded := m.(driver.Guard)
	if !guarded {
		g.want(t, `exec 2>/dev/null; for n in 200 300; do python3 -c "a = b'x' * ($n << 20)"; echo $?; done`, "0\n137")
		// Root can lift that limit, and then meets the machine's.
		g.want(t, `echo max > /sys/fs/cgroup/memory.max; python3 -c 'a = b"x" * (400 << 20)'; echo status $?`, "status 137")
		if u, err := m.Usage(); err != nil || u.Memory < 200<<20 || u.Memory > s.spec.Memory+256<<20 {
			t.Errorf("the guest holds %d bytes, %v", u.Memory, err)
		}
		return
	}
	if room, err := guard.Headroom(); err != nil || room < s.spec.Memory*9/10 {
		t.Errorf("an idle guest has %d bytes of room, %v", room, err)
	}
	g.start(t, `python3 -c 'import signal; a = b"x" * (300 << 20); signal.pause()'`)
	testenv.Eventually(t, func() error {
		if room, err := guard.Headroom(); err != nil || room >= 0 {
			return fmt.Errorf("room for %d bytes more, %w", room, err)
		}
		return nil
	})

	// With nobody to act on that, the host's kernel does.
	g.start(t, `python3 -c 'a = b"x" * (2 << 30); open("/survived", "w")'`)
	testenv.Eventually(t, func() error {
		u, err := m.Usage()
		if u.Memory > s.spec.Memory+256<<20 {
			t.Fatalf("the guest holds %d bytes", u.Memory)
		}
		if err == nil && u.OOMKills == 0 {
			err = errors.New("nothing was killed")
		}
		return err
	})
}

func testAdopt(t *testing.T, s *suite) {
	g := s.boot(t)
	pid := g.sh(t, `echo kept > /file; sleep 1000 >/dev/null 2>&1 & until pgrep -x sleep >/dev/null; do :; done; echo $!`)
	g.link.Close()

	next := s.open(t)
	found, err := next.Adopt(t.Context(), g.id)
	check(t, err)
	g = attach(t, g.id, found)
	g.want(t, "cat /file /proc/"+pid+"/comm", "kept\nsleep")
	if guard, guarded := g.meter(t).(driver.Guard); guarded {
		if room, err := guard.Headroom(); err != nil || room < s.spec.Memory/2 || room > 2*s.spec.Memory {
			t.Errorf("the adopted guest has %d bytes of room, %v", room, err)
		}
	} else if u, err := g.meter(t).Usage(); err != nil || u.CPU == 0 {
		t.Errorf("the adopted guest has used %+v, %v", u, err)
	}
	if _, err := next.Adopt(t.Context(), ident.New()); !errors.Is(err, driver.ErrLost) {
		t.Errorf("adopting an unknown guest: %v", err)
	}
}

func testGuestFault(t *testing.T, s *suite) {
	g := s.boot(t)
	g.want(t, `for s in KILL STOP TERM INT HUP; do kill -$s 1; done; echo alive`, "alive")
	// Linux has a key to crash it. For gVisor, the requests are PTRACE_ATTACH and PTRACE_KILL.
	g.sh(t, `(until [ -e /now ]; do sleep 0.01; done; echo c > /proc/sysrq-trigger; python3 -c '
import ctypes, os
ptrace = ctypes.CDLL(None).ptrace
ptrace(16, 1, 0, 0); os.waitpid(1, 0); ptrace(8, 1, 0, 0)') >/dev/null 2>&1 &`)
	_, _ = g.agent.WriteFile(t.Context(), &pb.WriteFile{Path: &pb.Path{Path: "/now"}}, io.MultiReader())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	exit, err := g.Wait(ctx)
	if err != nil || exit.Cause != contract.GuestFault {
		t.Fatalf("Wait = %+v, %v; want a guest fault", exit, err)
	}
	// A later server learns the same.
	found, err := s.open(t).Adopt(t.Context(), g.id)
	check(t, err)
	defer found.Link().Close()
	if again, err := found.Wait(t.Context()); err != nil || again.Cause != exit.Cause {
		t.Errorf("after adoption, Wait = %+v, %v", again, err)
	}
}

func testFailedStart(t *testing.T, s *suite) {
	junk := filepath.Join(t.TempDir(), "junk")
	check(t, os.WriteFile(junk, make([]byte, 1<<20), 0o644))
	for _, s.spec.Image = range []string{junk, junk + "-missing"} {
		if _, err := s.Start(t.Context(), ident.New(), s.spec); err == nil {
			t.Errorf("booted from %s", s.spec.Image)
		}
	}
}

func testCancelledStart(t *testing.T, s *suite) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Start(ctx, ident.New(), s.spec); !errors.Is(err, context.Canceled) {
		t.Errorf("Start = %v, want it cancelled", err)
	}
}
