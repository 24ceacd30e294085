package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/testenv"
)

func TestVMSmoke(t *testing.T) {
	r, ctx := serveVMs(t), t.Context()
	must(r.api.SetSecret(ctx, "key", "the-value", "secret.vm.test"))(t)
	sb := r.vm(t, "network: {allow: [open.vm.test, secret.vm.test]}\nsecrets: [{name: key, env: KEY}]\nresources: {memory: 256MiB}"+collected)
	contains(t, sh(t, sb, "uname -r; cat /proc/modules"), "cloud", "virtio_blk")
	contains(t, curl(t, sb, "https://open.vm.test"), "GET ")
	contains(t, curl(t, sb, `-H "Authorization: $KEY" https://secret.vm.test`), digest("the-value"))
	contains(t, curl(t, sb, "https://closed.vm.test"), "access denied")
	equal(t, run(t, sb, python("a = b'x' * (300 << 20)")).Cause, client.OutOfMemory)

	info := startCounter(t, sb)
	fork := must(sb.Fork(ctx, client.ForkOptions{}))(t)[0]
	check(t, sb.Pause(ctx))
	check(t, r.Holds(1))
	for _, each := range []*client.Sandbox{fork, sb} {
		equal(t, count(t, each), fmt.Sprint(info.PID, " 1"))
	}
	sh(t, sb, oneResult)
	wantOneResult(t, sb)
	end := receiptOf(t, sb)
	equal(t, end.Isolation.Value.Kind, receipt.EmulatedVM)
	contains(t, end.Isolation.Why+end.Isolation.Value.Runtime, "no security boundary", "qemu-", "emulated")
	contains(t, r.cli(t, "doctor").stdout, "EMULATED", "no security boundary", "booted Linux")
	contains(t, r.cli(t, "contract", "check", writeFile(t, filepath.Join(t.TempDir(), "c.yaml"), "isolation: vm")).ok(t), "no security boundary")
}

func TestVMState(t *testing.T) {
	vmRig(t)
	onBothDisks(t, func(t *testing.T, o client.CreateOptions) {
		t.Parallel()
		r, ctx := serveVMs(t), t.Context()
		sb := r.vm(t, o.Contract+collected)
		mark(t, sb, "first")
		snap := must(sb.Snapshot(ctx, client.SnapshotOptions{}))(t)
		mark(t, sb, "second")
		must(sb.Snapshot(ctx, client.SnapshotOptions{}))(t)
		r.cli(t, "gc").ok(t) // the first is now packed
		check(t, sb.Pause(ctx))
		equal(t, marks(t, sb), "files=second memory=second")
		check(t, sb.Rollback(ctx, client.RollbackOptions{Snapshot: snap.ID}))
		equal(t, marks(t, sb), "files=first memory=first")
		if snap.Size > 300<<20 {
			t.Errorf("a snapshot of an idle VM counts as %d bytes", snap.Size)
		}

		// What it has only just written is kept, by a stop and by a server's crash.
		mark(t, sb, "third")
		check(t, sb.Stop(ctx))
		check(t, r.Holds(0))
		equal(t, marks(t, sb), "files=third memory=")
		mark(t, sb, "fourth")
		r.server.Stop(syscall.SIGKILL)
		check(t, r.startOnline("--pool-size=0"))
		equal(t, marks(t, sb), "files=fourth memory=fourth")
		equal(t, r.Loops(), 0)

		check(t, sb.Pause(ctx))
		check(t, sb.Resume(ctx, client.ResumeOptions{FilesOnly: true}))
		equal(t, marks(t, sb), "files=fourth memory=")
		if o.Contract == workspace { // its memory went before the boot, which writes to its disk
			events := eventsOf(t, sb, "sandbox.stopped", "sandbox.paused", "sandbox.resuming")
			equal(t, events[len(events)-2].Type, "sandbox.stopped")
		}

		refused(t, second(r.api.Create(ctx, client.CreateOptions{Snapshot: snap.ID, FilesOnly: true, Contract: "isolation: gvisor"})), client.Conflict, "isolation: vm")
		sh(t, sb, "rm mark; "+oneResult)
		wantOneResult(t, sb)
	})
}

func TestVMBackup(t *testing.T) {
	t.Parallel()
	r := serveVMs(t)
	check(t, r.KeepOnlyBase())
	paused, running := r.vm(t, workspace), r.vm(t, workspace)
	mark(t, paused, "paused")
	mark(t, running, "running")
	check(t, paused.Pause(t.Context()))
	var file bytes.Buffer
	equal(t, len(must(r.server.Client.Backup(t.Context(), &file))(t).Failures), 0)

	next := vmRig(t)
	for _, name := range []string{"forkpen.db", "blobs"} {
		check(t, os.RemoveAll(filepath.Join(next.Dir, name)))
	}
	restore := next.Command("restore", "-")
	restore.Stdin = &file
	finish(t, restore).ok(t)
	next.resumeAs(t, r)
	equal(t, marks(t, must(next.api.Get(t.Context(), paused.ID))(t)), "files=paused memory=paused")
	equal(t, marks(t, must(next.api.Get(t.Context(), running.ID))(t)), "files=running memory=")
}

func TestVMEnds(t *testing.T) {
	t.Parallel()
	r := serveVMs(t)
	signal := func(s syscall.Signal) func(*client.Sandbox) {
		return func(*client.Sandbox) { check(t, syscall.Kill(r.VMMs()[0], s)) }
	}
	key := func(letter string) func(*client.Sandbox) {
		return func(sb *client.Sandbox) {
			_, _ = sb.As("root").Run(t.Context(), bash("echo "+letter+" > /proc/sysrq-trigger"))
		}
	}
	for _, c := range []struct {
		end    func(*client.Sandbox)
		cause  client.Cause
		detail string
	}{
		{key("c"), client.GuestFault, "its kernel panicked: sysrq triggered crash"},
		{key("b"), client.GuestFault, "it shut its machine down, or restarted it"},
		{signal(syscall.SIGKILL), client.PlatformFault, "its VMM was killed on the host"},
		{signal(syscall.SIGTERM), client.PlatformFault, "its VMM was told to end, on the host"},
	} {
		sb := r.vm(t, "")
		c.end(sb)
		equal(t, r.awaitEnd(t, sb.ID, c.cause).CauseDetail, c.detail)
		check(t, r.Holds(0))
	}

	// A workspace keeps what it had synced.
	sb := r.vm(t, workspace)
	sh(t, sb, "echo synced > mark; sync")
	signal(syscall.SIGKILL)(sb)
	r.awaitState(t, sb, client.Stopped)
	check(t, r.Holds(0))
	equal(t, marks(t, sb), "files=synced memory=")
}

func TestVMMIsConfined(t *testing.T) {
	t.Parallel()
	r := serveVMs(t)
	r.vm(t, "")
	proc := fmt.Sprint("/proc/", r.VMMs()[0])
	status := readFile(t, proc, "status")
	contains(t, status, "CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "Seccomp_filters:\t2")
	if strings.Contains(status, fmt.Sprintf("Uid:\t%d\t", os.Getuid())) {
		t.Error("it runs as the server's user")
	}
	contains(t, readFile(t, proc, "cmdline"), "spawn=deny")
	keeper := fmt.Sprint("/proc/", r.Processes(testenv.Bin("forkpen"), "keeper")[0])
	for _, name := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		if must(os.Readlink(proc+"/ns/"+name))(t) == must(os.Readlink(keeper+"/ns/"+name))(t) {
			t.Errorf("it shares the keeper's %s namespace", name)
		}
	}
	for line := range strings.Lines(readFile(t, proc, "mounts")) {
		if fields := strings.Fields(line); !strings.HasPrefix(fields[3], "ro") || strings.HasPrefix(r.Dir, fields[1]) && fields[1] != "/" {
			t.Errorf("it has the mount %s", line)
		}
	}
	// Its own disk is the only file that it can write to. Others start from the same memory.
	for _, fd := range must(filepath.Glob(proc + "/fd/*"))(t) {
		if file, _ := os.Readlink(fd); strings.HasPrefix(file, "/") && must(os.Lstat(fd))(t).Mode()&0o200 != 0 && filepath.Base(file) != "scratch" {
			t.Errorf("it can write to %s", file)
		}
	}
}

func TestVMsByCeiling(t *testing.T) {
	t.Parallel()
	r, ctx := serveVMs(t), t.Context()
	before := r.create(t, client.CreateOptions{})
	r.cli(t, "tenant", "set", "default", "--ceiling", testenv.Path("e2e", "testdata", "only-vms.yaml")).ok(t)
	refused(t, second(r.api.Create(ctx, client.CreateOptions{Contract: "isolation: gvisor"})), client.Denied, "isolation is gvisor", "is vm")
	// One from before is never taken for a VM.
	check(t, before.Pause(ctx))
	refused(t, before.Resume(ctx, client.ResumeOptions{}), client.Denied, "isolation")
	equal(t, endOf(t, before).Isolation.Value.Kind, "gvisor")

	// Builds and templates' memory are held to it too.
	r.build(t, "made", "FROM base\nUSER root\nRUN uname -r > /kernel && ln /kernel /same && chown user /same && chmod 4750 /same && rm -r /etc/apt /etc/issue && mkdir /etc/apt",
		"--start", "echo $$ > /dev/shm/started; sleep 1000", "--ready", "test -s /dev/shm/started").ok(t)
	contains(t, r.runIn(t, "made", "cat /kernel; stat -c '%U %a %h' /same; ls /etc/apt /etc/issue 2>&1 | xargs; test -s /dev/shm/started"), "cloud", "user 4750 2", "No such file or directory /etc/apt:")
}

func TestVMTemplatesAreBootedOnce(t *testing.T) {
	t.Parallel()
	r := serveVMs(t).withTools(t)
	booted := func() int { return len(r.glob("node/booted/*/image")) }
	var boxes []*client.Sandbox
	for range 2 {
		boxes = append(boxes, r.vm(t, "template: tools"))
		equal(t, booted(), 1)
	}
	equal(t, must(os.Stat(r.glob("node/booted/*/memory")[0]))(t).Sys().(*syscall.Stat_t).Nlink, 3)
	contains(t, r.kept(t), "booted")
	r.cli(t, "rm", boxes[0].ID, boxes[1].ID).ok(t)
	r.cli(t, "gc").ok(t)
	equal(t, booted(), 1)
	r.cli(t, "template", "rm", "tools").ok(t)
	r.cli(t, "gc").ok(t)
	equal(t, booted(), 0)
	equal(t, r.kept(t), "")
}

// kept lists what du shows of VMs.
func (r *rig) kept(t *testing.T) (ids string) {
	for _, item := range must(r.server.Client.DiskUse(t.Context()))(t).Items {
		if item.Kind == "vms" {
			ids += item.ID + " "
		}
	}
	return ids
}

func TestVMOutlivesItsSnapshot(t *testing.T) {
	t.Parallel()
	r, ctx := serveVMs(t), t.Context()
	first := r.vm(t, "")
	mark(t, first, "kept")
	snap := must(first.Snapshot(ctx, client.SnapshotOptions{}))(t)
	copies := []*client.Sandbox{r.create(t, client.CreateOptions{Snapshot: snap.ID}), r.create(t, client.CreateOptions{Snapshot: snap.ID})}
	equal(t, r.kept(t), "booted ")
	r.cli(t, "snapshot", "rm", snap.ID).ok(t)
	r.cli(t, "gc").ok(t)
	for _, sb := range copies {
		contains(t, r.kept(t), "memory")
		equal(t, marks(t, sb), "files=kept memory=kept")
		check(t, sb.Delete(ctx))
	}
	equal(t, r.kept(t), "booted ")
}

func TestVMPoolsFollowTheKernel(t *testing.T) {
	t.Parallel()
	r := vmRig(t)
	check(t, r.start("--pool-size=1"))
	r.vm(t, "")
	r.awaitStatus(t, func(s client.Status) bool { return s.Pooled == 1 })
	// Its own kernel, with no modules, cannot boot.
	check(t, os.Remove(filepath.Join(r.Dir, "kernel")))
	kernel, modules := filepath.Join(testenv.Kernel(), "kernel"), project(t, "modules.builtin", "virtio_mmio.ko virtio_blk.ko virtio_net.ko erofs.ko ext4.ko overlay.ko")
	r.cli(t, "kernel", "install", kernel).fails(t, 125, "--modules")
	r.cli(t, "kernel", "install", kernel, "--modules", modules).ok(t)
	r.cli(t, "run", "--isolation", "vm", "--", "true").fails(t, 125, "it needs virtio_mmio", "install another kernel")
}

func TestVMBuildsStayInVMs(t *testing.T) {
	t.Parallel()
	r := serveVMs(t)
	r.build(t, "made", "FROM base\nRUN uname -r > /tmp/built", "--isolation", "vm", "--start", "uname -r > /dev/shm/started; sleep 1000", "--ready", "test -s /dev/shm/started").ok(t)
	contains(t, r.runIn(t, "made", "cat /tmp/built"), "cloud")
	r.cli(t, "map", "--isolation", "vm", "--out", t.TempDir(), "one", "--", "sh", "-c", "uname -r | grep cloud").ok(t)
	// That run had its own start command: the build's, with its secrets, never runs under gVisor.
	for sb, err := range r.api.List(t.Context(), client.ListOptions{IncludeEnded: true}) {
		if check(t, err); sb.Labels["forkpen.build"] != "" {
			equal(t, receiptOf(t, sb).Isolation.Value.Kind, receipt.EmulatedVM)
		}
	}
}

func TestVMOfAnOrdinaryUser(t *testing.T) {
	vmRig(t)
	t.Parallel()
	r := asNobody(t)
	kernel := filepath.Join(r.Dir, "kernel")
	check(t, errors.Join(os.Remove(kernel), os.CopyFS(kernel, os.DirFS(testenv.Kernel()))))
	finish(t, exec.Command("chown", "-R", fmt.Sprint(nobody, ":", nobody), kernel)).ok(t)
	ranges := writeFile(t, filepath.Join(filepath.Dir(r.Dir), "ranges"), "nobody:900000:65536\n")
	plain := r.Wrap
	for user, wrap := range map[string][]string{"65534": nil, "9655": {"unshare", "--mount", "sh", "-ec", `mount --bind "$0" /etc/subuid; mount --bind "$0" /etc/subgid; exec "$@"`, ranges}} {
		r.Wrap = append(wrap, plain...)
		check(t, r.start("--no-limits", "--pool-size=0"))
		r.Wrap = plain
		sb := r.vm(t, workspace)
		contains(t, readFile(t, fmt.Sprint("/proc/", r.VMMs()[0]), "status"), "Uid:\t"+user, "CapEff:\t0000000000000000")
		mark(t, sb, "a")
		check(t, sb.Pause(t.Context()))
		equal(t, marks(t, sb), "files=a memory=a")
		check(t, errors.Join(sb.Delete(t.Context()), r.stores(0, 0), r.Shutdown()))
	}
}

func TestVMsInACluster(t *testing.T) {
	vmRig(t)
	t.Parallel()
	f, ctx := startFleet(t, "--allow-emulation", "--no-kvm", "--node-lease=60s", "--lost-after=5m"), t.Context()
	refused(t, second(f.api.Create(ctx, client.CreateOptions{Contract: "isolation: vm"})), client.Unsupported, "no node runs VMs", "needs a kernel")
	equip := func(p *testenv.Pod) { check(t, os.Symlink(testenv.Kernel(), filepath.Join(p.Dir, "kernel"))) }
	equip(f.Nodes[1])
	var scratch *client.Sandbox
	testenv.Eventually(t, func() (err error) {
		scratch, err = f.api.Create(ctx, client.CreateOptions{Contract: "isolation: vm"})
		return err
	})
	boxes := []*client.Sandbox{scratch, f.vm(t, workspace)}
	for _, sb := range boxes {
		own, _ := f.podOf(sb)
		equal(t, own, f.Nodes[1])
		mark(t, sb, "moved")
	}
	equip(f.Nodes[0])
	f.cli(t, "node", "drain", f.Nodes[1].Name).ok(t)
	for _, sb := range boxes {
		testenv.Eventually(t, func() error { return f.Nodes[1].Holds(0) })
		equal(t, marks(t, sb), "files=moved memory=moved")
		own, _ := f.podOf(sb)
		equal(t, own, f.Nodes[0])
	}
}

// TestVMUnderKVM is the only one here that could show a hardware boundary.
func TestVMUnderKVM(t *testing.T) {
	r := vmRig(t)
	r.Settings = nil
	check(t, r.start("--pool-size=0"))
	sb, err := r.api.Create(t.Context(), client.CreateOptions{Contract: "isolation: vm"})
	if err != nil {
		refused(t, err, client.Unsupported, "needs KVM", "--allow-emulation")
		check(t, r.Holds(0))
		t.Skip(err)
	}
	mark(t, sb, "kept")
	check(t, sb.Pause(t.Context()))
	equal(t, marks(t, sb), "files=kept memory=kept")
	var now int64
	must(fmt.Sscan(sh(t, sb, "date +%s"), &now))(t)
	equal(t, time.Since(time.Unix(now, 0)).Abs() < 30*time.Second, true)
	end := endOf(t, sb).Isolation
	equal(t, end.Value.Kind+end.Why, "vm")
}
