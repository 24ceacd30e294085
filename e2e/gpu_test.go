package e2e

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/testenv"
)

//go:embed testdata/cuda.py
var cudaProgram string

// sumOfSquares is what cudaProgram prints.
var sumOfSquares = fmt.Sprint(1023 * 1024 * 2047 / 6)

// A gpuRig has one GPU, and a program that uses it.
type gpuRig struct {
	*rig
	program string
}

// onEachGPU runs a test on a real GPU, and on a stand-in.
func onEachGPU(t *testing.T, test func(*testing.T, gpuRig), flags ...string) {
	t.Run("real", func(t *testing.T) { test(t, withGPU(t, flags...)) })
	t.Run("stand-in", func(t *testing.T) { test(t, withStandIns(t, "0", flags...)) })
}

// withGPU starts a server that has only the machine's first GPU, or skips the test with doctor's reason.
func withGPU(t *testing.T, flags ...string) gpuRig {
	t.Helper()
	r := newRig(t)
	r.Settings = []string{"FORKPEN_GPUS=0"}
	var findings []struct {
		Check, Detail string
		OK            bool
	}
	check(t, json.Unmarshal([]byte(r.cli(t, "doctor", "--json").stdout), &findings))
	for _, f := range findings {
		if !f.OK && (f.Check == "GPUs" || f.Check == "NVIDIA driver") {
			t.Skip("it needs a GPU: " + f.Detail)
		}
	}
	check(t, r.start(flags...))
	return gpuRig{r, cudaProgram}
}

func (r gpuRig) computes(t *testing.T, sb *client.Sandbox) {
	t.Helper()
	res := run(t, sb, python(r.program))
	if got := strings.TrimSpace(res.Stdout.String()); got != sumOfSquares {
		t.Fatalf("the GPU gave %q, want %s: %s\n%s", got, sumOfSquares, res.Detail, res.Stderr)
	}
}

// keepBusy leaves a process that launches kernels, and returns a check that it still does.
func (r gpuRig) keepBusy(t *testing.T, sb *client.Sandbox) (goesOn func()) {
	t.Helper()
	sh(t, sb, "cat > /tmp/cuda.py <<'END'\n"+r.program+"END\nrm -f /dev/shm/rounds; python /tmp/cuda.py /dev/shm/rounds >/dev/null 2>&1 &")
	until(t, sb, "test -s /dev/shm/rounds")
	return func() {
		t.Helper()
		until(t, sb, "test $(cat /dev/shm/rounds) -gt "+sh(t, sb, "cat /dev/shm/rounds"))
	}
}

func TestGPUDriver(t *testing.T) {
	r := withGPU(t)
	contains(t, r.cli(t, "doctor").stdout, "which gVisor supports")
	sb := r.create(t, oneGPU)
	t.Log(sh(t, sb, "nvidia-smi --query-gpu=name,driver_version --format=csv,noheader"))
	equal(t, sh(t, sb, "nvidia-smi -L | wc -l"), "1")
	sh(t, sb, "python -c 'import ctypes; ctypes.CDLL(\"libcuda.so\")'")
}

func TestGPUComputes(t *testing.T) { onEachGPU(t, testGPUComputes) }

func testGPUComputes(t *testing.T, r gpuRig) {
	ctx, began := t.Context(), time.Now()
	contains(t, r.cli(t, "doctor").stdout, "ok    NVIDIA driver", "ok    GPUs: sandboxes may have /dev/nvidia")
	sb, running := r.create(t, oneGPU), time.Now()
	equal(t, sb.Resources.GPUs, 1)
	r.computes(t, sb)
	equal(t, sh(t, sb, "ls -d /dev/nvidia* | wc -l"), "3")
	equal(t, sh(t, sb, "bash -lc 'command -v nvidia-smi'"), "/.nvidia/bin/nvidia-smi")
	asRoot := func(sb *client.Sandbox, script string) string {
		res := run(t, sb.As("root"), bash(script))
		return res.Stdout.String() + res.Stderr.String()
	}
	contains(t, asRoot(sb, "echo >> /.nvidia/lib/libcuda.so.1"), "Read-only file system")

	// Another sandbox has no way to it, even with nodes of its own.
	other := r.create(t, client.CreateOptions{})
	equal(t, sh(t, other, "ls -d /dev/nvidia* /.nvidia 2>/dev/null; echo $LD_LIBRARY_PATH"), "")
	contains(t, asRoot(other, "mknod /dev/nvidiactl c 195 255 && exec 3<> /dev/nvidiactl"), "No such device")
	check(t, other.Delete(ctx))
	refused(t, second(r.api.Create(ctx, client.CreateOptions{Resources: client.Resources{GPUs: 2}})), client.NoGPU, "this machine has 1")

	least := time.Since(running).Seconds()
	check(t, sb.Delete(ctx))
	used := r.used(t, client.UsageOptions{}).meters[client.MeterGPU]
	between(t, "gpu", used, least, time.Since(began).Seconds())
	var receipt struct {
		Predicate struct {
			Limits struct {
				Value map[string]struct{ Value string }
			}
			Usage struct{ Value map[string]float64 }
		}
	}
	check(t, json.Unmarshal(must(client.VerifyReceipt(must(sb.Receipt(ctx))(t), must(r.api.PublicKey(ctx))(t), nil))(t), &receipt))
	equal(t, receipt.Predicate.Limits.Value["gpus"].Value, "1")
	between(t, "the receipt's gpu", receipt.Predicate.Usage.Value["gpu"], used, used)

	// No warm guest has one.
	equal(t, r.status(t).GPUsFree, 1)
	equal(t, r.create(t, oneGPU).Pooled, false)
}

func TestGPUIsOneSandboxes(t *testing.T) {
	onEachGPU(t, testGPUIsOneSandboxes, "--pool-size=0", "--queue-timeout=50ms")
}

func testGPUIsOneSandboxes(t *testing.T, r gpuRig) {
	ctx := t.Context()
	holder := r.create(t, oneGPU)
	goesOn := r.keepBusy(t, holder)
	refused(t, second(r.api.Create(ctx, oneGPU)), client.Busy, "0 of the machine's 1 are free")
	check(t, r.Holds(1))

	r.server.Stop(syscall.SIGKILL)
	check(t, r.start("--pool-size=0", "--queue-timeout=5m"))
	equal(t, r.status(t).GPUsFree, 0)
	goesOn()

	var next *client.Sandbox
	done := make(chan error)
	go func() {
		var err error
		next, err = r.api.Create(ctx, oneGPU)
		done <- err
	}()
	r.awaitStatus(t, func(s client.Status) bool { return s.Queued == 1 })
	r.cli(t, "run", "--", "true").ok(t) // which does not wait behind it
	check(t, holder.Delete(ctx))
	check(t, <-done)
	r.computes(t, next)

	// One that is lost gives its GPU back.
	r.keepBusy(t, next)
	r.kill(t, "runsc-sandbox")
	r.awaitEnd(t, next.ID, client.PlatformFault)
	r.computes(t, r.create(t, oneGPU))
}

func TestGPUKeepsOnlyFiles(t *testing.T) {
	for _, disk := range []string{contract.Scratch, contract.Durable} {
		t.Run(disk, func(t *testing.T) {
			onEachGPU(t, func(t *testing.T, r gpuRig) { testGPUKeepsOnlyFiles(t, r, disk) }, "--pool-size=0", "--queue-timeout=50ms")
		})
	}
}

func testGPUKeepsOnlyFiles(t *testing.T, r gpuRig, disk string) {
	ctx := t.Context()
	sb := r.create(t, client.CreateOptions{Contract: "{resources: {gpus: 1}, state: {disk: " + disk + "}}"})
	sh(t, sb, "echo first > /tmp/mark")
	goesOn := r.keepBusy(t, sb)
	refused(t, sb.Pause(ctx), client.Unsupported, contract.NoGPUMemory, "forkpen stop")
	refused(t, second(sb.Snapshot(ctx, client.SnapshotOptions{})), client.Unsupported, contract.NoGPUMemory, "--files")
	refused(t, second(sb.Fork(ctx, client.ForkOptions{})), client.Unsupported, contract.NoGPUMemory)
	refused(t, second(sb.Fork(ctx, client.ForkOptions{FilesOnly: true})), client.Busy, "are free")
	snap := must(sb.Snapshot(ctx, client.SnapshotOptions{FilesOnly: true}))(t)
	goesOn()
	equal(t, r.cli(t, "run", "--snapshot", snap.ID, "--gpus", "0", "--", "cat", "/tmp/mark").ok(t), "first")

	// A pause that it would only inherit is a stop.
	plain := r.create(t, client.CreateOptions{Contract: "state: {idle: {then: pause}, disk: " + disk + "}"})
	inherited := client.CreateOptions{Snapshot: must(plain.Snapshot(ctx, client.SnapshotOptions{FilesOnly: true}))(t).ID, Contract: oneGPU.Contract, Resources: oneGPU.Resources}
	refused(t, second(r.api.Create(ctx, inherited)), client.Busy, "are free")

	// A rollback does not wait for the GPU that it has.
	sh(t, sb, "echo second > /tmp/mark")
	check(t, sb.Rollback(ctx, client.RollbackOptions{Snapshot: snap.ID}))
	equal(t, sh(t, sb, "cat /tmp/mark"), "first")
	equal(t, r.status(t).GPUsFree, 0)

	r.keepBusy(t, sb)
	check(t, sb.Stop(ctx))
	asleep := r.used(t, client.UsageOptions{}).meters[client.MeterGPU]
	equal(t, r.status(t).GPUsFree, 1)
	equal(t, r.used(t, client.UsageOptions{}).meters[client.MeterGPU], asleep)
	other := r.create(t, oneGPU)
	refused(t, sb.Resume(ctx, client.ResumeOptions{}), client.Busy, "are free")
	check(t, other.Delete(ctx))
	r.computes(t, sb)

	// A shutdown stops what it cannot pause.
	r.cli(t, "shutdown").ok(t)
	check(t, r.start("--pool-size=0"))
	equal(t, r.state(t, sb), client.Stopped)
	equal(t, sh(t, sb, "cat /tmp/mark"), "first")
}

func TestGPUIsFreedWhenIdle(t *testing.T) { onEachGPU(t, testGPUIsFreedWhenIdle) }

func testGPUIsFreedWhenIdle(t *testing.T, r gpuRig) {
	sb := r.create(t, client.CreateOptions{Contract: "{resources: {gpus: 1}, state: {idle: {after: 1s}}}"})
	r.awaitState(t, sb, client.Stopped)
	equal(t, r.status(t).GPUsFree, 1)
	r.computes(t, sb)
}

func TestGPUTemplate(t *testing.T) { onEachGPU(t, testGPUTemplate, "--pool-size=0") }

func testGPUTemplate(t *testing.T, r gpuRig) {
	program := "echo " + base64.StdEncoding.EncodeToString([]byte(r.program)) + " | base64 -d | python"
	built := r.build(t, "model", "FROM base\nRUN "+program+" > /tmp/built\n", "--gpus", "1", "--start", program+" > /dev/shm/started", "--ready", "test -s /dev/shm/started")
	built.ok(t)
	contains(t, built.stderr, "No memory is kept")
	equal(t, r.runIn(t, "model", "cat /tmp/built /dev/shm/started"), sumOfSquares+"\n"+sumOfSquares)
	testenv.Eventually(t, func() error { return r.stores(0, 0) })

	// The image has nothing of the driver.
	r.build(t, "plain", "FROM model\n", "--gpus", "0", "--start", "true", "--ready", "true").ok(t)
	equal(t, r.runIn(t, "plain", "ls -d /.nvidia 2>/dev/null; cat /tmp/built"), sumOfSquares)
}
