package qemu

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/vmkernel"
	"github.com/forkpen/forkpen/internal/vmm"
	"github.com/forkpen/forkpen/internal/wire"
)

// A recipe's Runtime is the kernel.
type recipe struct {
	site.Recipe
	Emulated, Durable bool
	// Memory is the contract's, and RAM what the machine has.
	CPUMillis, Memory, RAM int64
	// Hardware is QEMU's arguments for all that the guest can see.
	Hardware []string
	CPU      cpu
	// QEMU is the version that runs it now.
	QEMU string
}

const recipeVersion = 1

func readRecipe(dir string) (r recipe, _ error) {
	err := site.ReadRecipe(dir, recipeVersion, &r)
	if err == nil && r.Hardware == nil {
		err = fmt.Errorf("%s is not of a VM", site.RecipeName)
	}
	return r, err
}

func (r recipe) write(dir string) error {
	data, _ := json.Marshal(r) // has no value that fails
	return os.WriteFile(filepath.Join(dir, site.RecipeName), data, 0o600)
}

func (r recipe) describe() string {
	return fmt.Sprintf("%s %s qemu-%s %s", r.Runtime, r.Agent, r.QEMU, map[bool]string{false: "kvm", true: "emulated"}[r.Emulated])
}

const (
	// kernelMemory, and a fiftieth of the rest, is what the kernel and the agent take of a machine's.
	kernelMemory = 64 << 20
	// codeCache is where an emulator keeps the guest's code, translated.
	codeCache = 128 << 20
	// vmmMemory is what QEMU may take for itself, and for writes that are on their way to the disk.
	vmmMemory = 192 << 20
	maxCPUs   = 64
)

func (d *Driver) recipeFor(h host, spec driver.Spec) recipe {
	r := recipe{
		Recipe:   site.Recipe{Version: recipeVersion, Runtime: h.kernel.ID, Agent: d.AgentRuntime},
		Emulated: h.noKVM != nil, Durable: spec.DurableDisk != "", QEMU: h.version, CPU: hostCPU(),
		CPUMillis: spec.CPUMillis, Memory: spec.Memory, RAM: (spec.Memory + spec.Memory/50 + kernelMemory) &^ (2<<20 - 1),
	}
	// Nested virtualisation and performance counters would open much more of the host's kernel, and KVM's PIT runs outside the cgroup.
	accelerator, model, pit := "kvm", "host,vmx=off,svm=off,pmu=off", "off"
	if r.Emulated {
		// An emulator is slow at five levels of page tables, and at the string instructions that these advertise.
		accelerator, model, pit = fmt.Sprint("tcg,tb-size=", codeCache>>20), "max,la57=off,erms=off,svm=off", "on"
	}
	r.Hardware = []string{
		"-accel", accelerator, "-cpu", model, "-smp", fmt.Sprint(min((spec.CPUMillis+999)/1000, int64(runtime.NumCPU()), maxCPUs)),
		"-machine", "microvm,memory-backend=memory,acpi=on,rtc=on,isa-serial=on,suppress-vmdesc=on,pit=" + pit,
		"-m", fmt.Sprint(r.RAM>>20, "M"), "-object", fmt.Sprintf("memory-backend-file,id=memory,size=%d,share=off,merge=off,mem-path=/memory", r.RAM),
		"-global", "virtio-mmio.force-legacy=off", "-serial", "chardev:console",
		"-device", fmt.Sprintf("virtio-net-device,netdev=link,mac=%s,host_mtu=%d", wire.GuestMAC, wire.EthernetMTU),
	}
	for _, name := range disks {
		r.Hardware = append(r.Hardware, "-device", fmt.Sprintf("virtio-blk-device,drive=%s,serial=%[1]s,werror=report,rerror=report", name))
	}
	return r
}

// disks are in the order of a launch's files.
var disks = []string{wire.ImageDisk, wire.ModulesDisk, wire.OwnDisk}

var monitors = []string{controlName, eventsName}

var firstFileFD = vmm.FirstSocketFD + len(monitors)

// launch has all that joins the machine to the host. It is this version's choice, also for memory that another saved.
func (g *guest) launch(h host) *vmm.Launch {
	l := &vmm.Launch{
		Args: slices.Concat([]string{
			h.qemu, "-nodefaults", "-no-user-config", "-display", "none",
			"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
			// QEMU stays when its guest ends, so the one is never taken for the other.
			"-action", "reboot=shutdown,shutdown=pause",
			// As xen-save-devices-state has it.
			"-global", "migration.send-configuration=off",
			"-chardev", fmt.Sprint("ringbuf,id=console,size=", consoleSize),
			"-netdev", fmt.Sprint("dgram,id=link,local.type=fd,local.str=", vmm.LinkFD),
		}, g.recipe.Hardware),
		Memory: memoryName, Sockets: monitors, Dirs: h.dirs(), KVM: !g.recipe.Emulated, PIDFile: site.PIDName,
		Files: []vmm.File{
			{Path: g.Spec.Image}, {Path: filepath.Join(g.driver.RuntimeDir(g.recipe.Runtime), vmkernel.ModulesName)}, {Path: g.ownDisk(), Writable: true},
		},
	}
	for i, name := range monitors {
		l.Args = append(l.Args, "-chardev", fmt.Sprintf("socket,id=%s,fd=%d,server=on,wait=off", name, vmm.FirstSocketFD+i), "-mon", "mode=control,chardev="+name)
	}
	for i, name := range disks {
		options := "read-only=on"
		if l.Files[i].Writable {
			options = "discard=unmap,cache.no-flush=" + map[bool]string{true: "off", false: "on"}[g.recipe.Durable]
		}
		l.Args = append(l.Args, "-add-fd", fmt.Sprintf("fd=%d,set=%d", firstFileFD+i, i),
			"-blockdev", fmt.Sprintf("driver=file,node-name=%s,filename=/dev/fdset/%d,locking=off,%s", name, i, options))
	}
	return l
}

func agentArgs(spec driver.Spec) []string {
	return []string{
		wire.MachineSubcommand, fmt.Sprint("-processes=", spec.Processes), fmt.Sprint("-memory=", spec.Memory),
		fmt.Sprint("-durable=", spec.DurableDisk != ""), fmt.Sprint("-reused=", spec.Reused),
	}
}

// commandLine is the kernel's.
func (r recipe) commandLine(args []string) string {
	line := []string{
		"console=ttyS0", "loglevel=1", "panic=-1", "reboot=t", "rdinit=" + agentPath,
		"pci=off", "i8042.nokbd", "i8042.noaux", "no_timer_check", "tsc=reliable", "cryptomgr.notests", "init_on_alloc=0",
		// These would take a machine that waits for its share of CPU, or for a save, for a broken one.
		"nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1",
		"audit=0", "apparmor=0", "ipv6.autoconf=0", "cgroup_no_v1=all",
	}
	if r.Emulated {
		// An emulator does not speculate. Its guest would time the counter against an emulated clock, which fails on a busy host.
		line = append(line, "mitigations=off", fmt.Sprint("tsc_early_khz=", r.CPU.CounterKHz))
	}
	return strings.Join(slices.Concat(line, []string{"--"}, args), " ")
}

// A cpu is what a guest has learnt of the host's.
type cpu struct {
	Features []string
	// CounterKHz is the rate of its time stamp counter, or 0 if that is not known.
	CounterKHz int64
}

var hostCPU = sync.OnceValue(func() (c cpu) {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		switch key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) {
		case "flags":
			c.Features = strings.Fields(value)
		case "bogomips": // which is twice the MHz
			mips, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
			c.CounterKHz = int64(mips * 500)
			return c
		}
	}
	return c
})
