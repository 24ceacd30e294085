package e2e

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/testenv"
)

//go:embed testdata/standin.py
var standInProgram string

// standInMachine runs a command with a /dev of its own, which is put together in $0.
// nvproxy polls what it has opened, which /dev/random allows, and /dev/urandom does not: that open then fails, but not for a missing file.
// There is no cpu_dma_latency, through which nvproxy would keep the real machine's CPUs from idling.
const standInMachine = `mount -t tmpfs -o mode=755 none "$0"
for pair in null:null zero:zero full:full random:random urandom:urandom random:nvidiactl random:nvidia-uvm random:nvidia0 urandom:nvidia1; do
	: > "$0/${pair#*:}"; mount --bind "/dev/${pair%:*}" "$0/${pair#*:}"
done
mount --rbind "$0" /dev
mount -t tmpfs none /proc/driver
mkdir /proc/driver/nvidia
echo 'NVRM version: 999.1.1' > /proc/driver/nvidia/version
exec "$@"`

// giveStandIns shows a home's processes two GPUs that are harmless devices, of which it may use the named ones.
// Told which driver to expect, gVisor asks them nothing, and so all is real but the driver's calls.
func giveStandIns(t *testing.T, h *testenv.Home, names string) {
	t.Helper()
	dir, anyELF := t.TempDir(), testenv.Bin("forkpen-guest")
	writeFile(t, filepath.Join(dir, "nvidia.yaml"), fmt.Sprintf(`kind: nvidia.com/gpu
devices:
  - {name: "0", containerEdits: {deviceNodes: [{path: /dev/nvidia0}]}}
  - {name: "1", containerEdits: {deviceNodes: [{path: /dev/nvidia1}]}}
containerEdits:
  mounts: [{hostPath: %[1]q, containerPath: /usr/lib/libcuda.so.1}, {hostPath: %[1]q, containerPath: /usr/bin/nvidia-smi}]
`, anyELF))
	supported := must(gvisor.SupportedDrivers(testenv.Bin("forkpen-runtime")))(t)
	h.Wrap = []string{"unshare", "--mount", "sh", "-ec", standInMachine, t.TempDir()}
	h.Settings = append(h.Settings, "FORKPEN_GPUS="+names, "FORKPEN_CDI_DIR="+dir, "FORKPEN_GPU_DRIVER_ABI="+supported[0])
}

func withStandIns(t *testing.T, names string, flags ...string) gpuRig {
	t.Helper()
	r := newRig(t)
	giveStandIns(t, r.Home, names)
	check(t, r.start(flags...))
	return gpuRig{r, standInProgram}
}

func TestGPUOfAnotherCannotBeOpened(t *testing.T) {
	r := withStandIns(t, "all", "--pool-size=0")
	opens := func(sb *client.Sandbox) string {
		return sh(t, sb.As("root"), "for n in 0 1; do mknod /dev/own$n c 195 $n || exit; (: <> /dev/own$n) 2>&1 | grep -q 'No such file' || echo -n $n; done")
	}
	first, other := r.create(t, oneGPU), r.create(t, oneGPU)
	equal(t, opens(first)+" "+opens(other), "0 1")
	check(t, first.Stop(t.Context()))
	check(t, other.Delete(t.Context()))
	both := r.create(t, client.CreateOptions{Resources: client.Resources{GPUs: 2}})
	equal(t, opens(both), "01")
	check(t, both.Delete(t.Context()))

	// One that wakes has what it is given then, and not what it had.
	equal(t, opens(r.create(t, oneGPU))+" "+opens(first), "0 1")
}

func TestGPUStaysThroughADrain(t *testing.T) {
	ctx, f := t.Context(), newFleet(t, nil)
	for _, name := range []string{"node-0", "node-1"} {
		p := must(f.NewPod(name, true))(t)
		giveStandIns(t, p.Home, "0")
		f.Nodes = append(f.Nodes, p)
		check(t, p.Start())
	}
	check(t, f.grow(1, 0))
	gpus := gpuRig{f.rig, standInProgram}
	sb := f.create(t, oneGPU)
	sh(t, sb, "echo kept > /tmp/mark")
	goesOn := gpus.keepBusy(t, sb)
	from, to := f.podOf(sb)

	// Though the other node has a free GPU, only what has none leaves.
	var plain *client.Sandbox
	f.on(from, func() { plain = f.create(t, client.CreateOptions{}) })
	drain := f.Replicas[0].Command("node", "drain", from.Name)
	check(t, drain.Start())
	defer func() { _, _ = drain.Process.Kill(), drain.Wait() }()
	f.await(plain, "running elsewhere", func(now *client.Sandbox) bool { return now.State == client.Running && now.Node != sb.Node })
	f.awaitNode(from, client.NodeDraining)
	equal(t, f.get(sb).Node, sb.Node)
	goesOn()

	// A node that ends stops it. It is not started elsewhere until it is asked for.
	from.Stop(syscall.SIGTERM)
	equal(t, f.await(sb, "archived", archived).State, client.Stopped)
	check(t, sb.Resume(ctx, client.ResumeOptions{}))
	now, _ := f.podOf(sb)
	equal(t, now, to)
	equal(t, sh(t, sb, "cat /tmp/mark"), "kept")
	gpus.computes(t, sb)
}
