package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

const workspace = "state: {disk: durable}"

// onBothDisks runs a test with the options of a scratch sandbox, and of a workspace.
func onBothDisks(t *testing.T, test func(*testing.T, client.CreateOptions)) {
	t.Run("scratch", func(t *testing.T) { test(t, client.CreateOptions{}) })
	t.Run("durable", func(t *testing.T) { test(t, client.CreateOptions{Contract: workspace}) })
}

func (r *rig) state(t *testing.T, sb *client.Sandbox) client.State {
	t.Helper()
	return must(r.api.Get(t.Context(), sb.ID))(t).State
}

func (r *rig) awaitState(t *testing.T, sb *client.Sandbox, want client.State) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got := r.state(t, sb); got != want {
			return fmt.Errorf("it is %s, not %s", got, want)
		}
		return nil
	})
}

// counter answers each connection to port 9000 with its PID and how many it has had.
const counter = `
import os, socket
listener, count = socket.create_server(("127.0.0.1", 9000)), 0
open("/dev/shm/listening", "w")
while True:
    conn, _ = listener.accept()
    count += 1
    conn.sendall(b"%d %d" % (os.getpid(), count))
    conn.close()
    print(count, flush=True)`

func startCounter(t *testing.T, sb *client.Sandbox) client.CommandInfo {
	t.Helper()
	info := must(sb.Spawn(t.Context(), python(counter)))(t)
	until(t, sb, "test -e /dev/shm/listening")
	return info
}

func count(t *testing.T, sb *client.Sandbox) string {
	t.Helper()
	conn := must(sb.Dial(t.Context(), 9000))(t)
	defer conn.Close()
	return string(must(io.ReadAll(conn))(t))
}

// mark leaves a word in a sandbox's files and in its memory, and marks reads both.
func mark(t *testing.T, sb *client.Sandbox, word string) {
	t.Helper()
	sh(t, sb, "echo "+word+" | tee ~/mark /dev/shm/mark")
}

func marks(t *testing.T, sb *client.Sandbox) string {
	t.Helper()
	return sh(t, sb, `echo "files=$(cat ~/mark) memory=$(cat /dev/shm/mark)"`)
}

func TestTenPauses(t *testing.T) {
	t.Parallel()
	onBothDisks(t, func(t *testing.T, o client.CreateOptions) {
		r := serve(t, "--pool-size=0")
		sb := r.create(t, o)
		info := startCounter(t, sb)
		for round := 1; round <= 10; round++ {
			check(t, sb.Pause(t.Context()))
			equal(t, r.state(t, sb), client.Paused)
			check(t, r.Holds(0))
			if round == 5 {
				check(t, r.Shutdown())
				check(t, r.start("--pool-size=0"))
			}
			if round%2 == 0 { // or else the connection wakes it
				check(t, sb.Resume(t.Context(), client.ResumeOptions{}))
			}
			equal(t, count(t, sb), fmt.Sprint(info.PID, " ", round))
		}
		var out strings.Builder
		p := must(sb.Attach(t.Context(), info.ID, client.AttachOptions{Stdout: &out}))(t)
		until(t, sb, fmt.Sprintf("grep -q sleeping /proc/%d/status", info.PID))
		check(t, sb.Signal(t.Context(), info.ID, int(syscall.SIGTERM)))
		equal(t, must(p.Wait())(t).Cause, client.Signalled)
		equal(t, out.String(), numbers(10))
	})
}

// Both use vfork, whose parent cannot stand still until its child has gone on.
func TestPauseWhileProgramsAreStarted(t *testing.T) {
	sb := sandbox(t)
	must(sb.Spawn(t.Context(), client.Command{Args: []string{"sh", "-c", "while :; do /bin/true; echo >> sh; done"}}))(t)
	must(sb.Spawn(t.Context(), python("import subprocess\nwhile True: subprocess.run('true'); open('python', 'w').close()")))(t)
	for range 10 {
		sh(t, sb, "rm -f sh python")
		until(t, sb, "test -e sh -a -e python")
		check(t, sb.Pause(t.Context()))
	}
}

func TestPauseWhileProgramsWait(t *testing.T) {
	sb := sandbox(t)
	must(sb.Spawn(t.Context(), bash("mkfifo fifo; exec cat fifo > heard")))(t)
	must(sb.Spawn(t.Context(), python(`
import ctypes, os, signal
ptrace = ctypes.CDLL(None).ptrace
if (child := os.fork()) == 0:
    ptrace(0, 0, 0, 0)  # it is traced from here on
    os.kill(os.getpid(), signal.SIGUSR1)
    os._exit(7)
os.waitpid(child, 0)
os.mkfifo("breakpoint")
open("breakpoint").read()
ptrace(7, child, 0, 0)  # it goes on
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=open("debugged", "w"), flush=True)`)))(t)
	until(t, sb, "test -p breakpoint && grep -q sleeping /proc/$(pgrep -x cat)/status")
	check(t, sb.Pause(t.Context()))
	until(t, sb, `timeout 5 sh -c 'echo said > fifo'`)
	sh(t, sb, "echo > breakpoint")
	until(t, sb, `[ "$(cat heard debugged | xargs)" = "said 7" ]`)
}

func TestTerminalAndTimeoutGoOnAfterAPause(t *testing.T) {
	t.Parallel()
	sb := sandbox(t)
	c := bash(`v=kept; touch ready; until test -e go; do sleep 0.01; done; echo $v $(stty size); sleep 600`)
	c.Terminal, c.Timeout = &client.TerminalSize{Cols: 100, Rows: 30}, 20*time.Second
	p := must(sb.Start(t.Context(), c))(t)
	until(t, sb, "test -e ready")
	check(t, sb.Pause(t.Context()))
	refused(t, second(p.Wait()), client.Asleep, "paused")
	equal(t, shared.state(t, sb), client.Paused) // whoever was attached does not wake it again

	sh(t, sb, "touch go")
	var out strings.Builder
	equal(t, must(must(sb.Attach(t.Context(), p.ID, client.AttachOptions{Stdout: &out}))(t).Wait())(t).Cause, client.TimedOut)
	contains(t, out.String(), "kept 30 100")
}

func TestStopKeepsFilesOnly(t *testing.T) {
	onBothDisks(t, func(t *testing.T, o client.CreateOptions) {
		o.Env = map[string]string{"V": "env"}
		sb := shared.create(t, o)
		for i, commands := range [][]string{{"stop", "start"}, {"pause", "stop"}, {"pause", "start --files"}} {
			mark(t, sb, fmt.Sprint(i))
			sh(t, sb, "echo tmp > /tmp/f; echo host | sudo tee -a /etc/hosts; sleep 600 >&- 2>&- &")
			for _, command := range commands {
				shared.cli(t, append(strings.Fields(command), sb.ID)...).ok(t)
			}
			equal(t, marks(t, sb), fmt.Sprintf("files=%d memory=", i))
			equal(t, sh(t, sb, "echo $V $(cat /tmp/f) $(grep -cx host /etc/hosts) $(pgrep -c sleep) $(sudo id -u)"), fmt.Sprintf("env tmp %d 0 0", i+1))
		}
	})
}

func TestContractCanForbidWaking(t *testing.T) {
	sb := shared.create(t, client.CreateOptions{Contract: "state: {wake: never}"})
	check(t, sb.Pause(t.Context()))
	check(t, sb.Pause(t.Context()))
	refused(t, second(sb.Run(t.Context(), bash("true"))), client.Asleep, "forkpen resume")
	shared.cli(t, "resume", sb.ID).ok(t)
	sh(t, sb, "true")
}

func TestLifecycleCallsRace(t *testing.T) {
	onBothDisks(t, func(t *testing.T, o client.CreateOptions) {
		r := serve(t, "--pool-size=0")
		ctx, random := t.Context(), rand.New(rand.NewPCG(3, 4))
		for _, deleting := range []bool{false, true} {
			sb := r.create(t, o)
			mark(t, sb, "a")
			must(sb.Snapshot(ctx, client.SnapshotOptions{}))(t)
			calls := []func() error{
				func() error { return sb.Pause(ctx) },
				func() error { return sb.Resume(ctx, client.ResumeOptions{}) },
				func() error { return sb.Rollback(ctx, client.RollbackOptions{}) },
				func() error { return second(sb.Snapshot(ctx, client.SnapshotOptions{})) },
				func() error { return second(sb.Fork(ctx, client.ForkOptions{})) },
			}
			var wg sync.WaitGroup
			for worker := range 4 {
				order := random.Perm(len(calls))
				wg.Go(func() {
					for n, i := range order {
						err := calls[i]()
						if deleting && worker == 0 && n == 1 {
							err = errors.Join(err, sb.Delete(ctx))
						}
						if err != nil && (!deleting || !client.HasReason(err, client.SandboxEnded)) {
							t.Errorf("call %d: %v", i, err)
						}
					}
				})
			}
			wg.Wait()
			equal(t, r.state(t, sb) == client.Ended, deleting)
			for each, err := range r.api.List(ctx, client.ListOptions{}) {
				check(t, err)
				equal(t, marks(t, each), "files=a memory=a")
				check(t, each.Delete(ctx))
			}
			for snap, err := range r.api.Snapshots(ctx, "") {
				check(t, errors.Join(err, r.api.DeleteSnapshot(ctx, snap.ID)))
			}
			testenv.Eventually(t, func() error { return errors.Join(r.Holds(0), r.stores(0, 0)) })
		}
	})
}

func TestAcknowledgedUploadsSurviveASave(t *testing.T) {
	patient := serve(t, "--pool-size=0", "--stall-timeout=5m") // the first upload waits for the last
	onBothDisks(t, func(t *testing.T, o client.CreateOptions) {
		sb, ctx := patient.create(t, o), t.Context()
		for round, save := range []func() error{
			func() error { return sb.Pause(ctx) },
			func() error { return sb.Stop(ctx) },
			func() error { return second(sb.Snapshot(ctx, client.SnapshotOptions{})) },
		} {
			// The uploads are open as the save begins, and end one by one during it.
			var wg sync.WaitGroup
			errs, ends := make([]error, 40), make([]io.Closer, 40)
			for i := range errs {
				r, w := io.Pipe()
				wg.Go(func() {
					errs[i] = sb.WriteFile(ctx, fmt.Sprint(round, "/", i), io.MultiReader(bytes.NewReader(make([]byte, 1<<19)), r), 0)
				})
				ends[i] = w
			}
			until(t, sb, fmt.Sprintf("test $(ls -A %d | wc -l) = 40", round))
			wg.Go(func() { check(t, save()) })
			for _, end := range ends {
				time.Sleep(4 * time.Millisecond) // this picks the moments; any will do
				check(t, end.Close())
			}
			wg.Wait()
			for i, err := range errs {
				if err == nil {
					must(sb.Stat(ctx, fmt.Sprint(round, "/", i)))(t)
				}
			}
		}
		check(t, sb.Rollback(ctx, client.RollbackOptions{}))
	})
}

func TestAttachFromTheCommandLine(t *testing.T) {
	sb := sandbox(t)
	c := bash(`v=kept; echo earlier; read line; echo "$v $line"; exit 3`)
	c.Terminal = &client.TerminalSize{Cols: 80, Rows: 24}
	info := must(sb.Spawn(t.Context(), c))(t)
	check(t, sb.Pause(t.Context()))
	cmd := shared.Command("attach", sb.ID, fmt.Sprint(info.ID))
	cmd.Stdin = strings.NewReader("typed\n")
	out := finish(t, cmd)
	equal(t, out.status, 3)
	contains(t, out.stdout, "earlier", "kept typed")
}

func TestPauseIsRefusedIfItCouldNotBeResumed(t *testing.T) {
	sb := sandbox(t)
	apart := func(code string) client.CommandInfo {
		code = "import signal, socket\n" + code + "\nopen('/dev/shm/apart', 'w'); signal.pause()"
		info := must(sb.As("root").Spawn(t.Context(), client.Command{Args: []string{"unshare", "--net", "sh", "-c", `ip link set lo up; exec python -c "$0"`, code}}))(t)
		until(t, sb, "sudo rm /dev/shm/apart")
		return info
	}
	apart("")
	info := apart("l = socket.create_server(('127.0.0.1', 80)); c = socket.create_connection(l.getsockname())")
	refused(t, sb.Pause(t.Context()), client.Conflict, "network namespace", fmt.Sprint("process ", info.PID), "still running")
	must(sb.Snapshot(t.Context(), client.SnapshotOptions{FilesOnly: true, Keep: time.Second}))(t)
	check(t, sb.Signal(t.Context(), info.ID, 9))
	check(t, sb.Pause(t.Context()))
	equal(t, sh(t, sb, "pgrep -c python"), "1")
}

func TestGuestCannotOutstayItsDeadline(t *testing.T) {
	for script, want := range map[string]client.State{
		"sudo umount -l /sys/fs/cgroup": client.Paused,
		"sudo sh -c 'echo $$ > /sys/fs/cgroup/cgroup.procs; cd /sys/fs/cgroup; for p in $(cat commands/cgroup.procs); do echo $p > cgroup.procs; done; rmdir commands'": client.Stopped,
	} {
		sb := shared.create(t, client.CreateOptions{Contract: "state: {on_timeout: pause}"})
		sh(t, sb, script)
		must(sb.SetTimeout(t.Context(), 0))(t)
		shared.awaitState(t, sb, want)
	}
}
