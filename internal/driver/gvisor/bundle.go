package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/wire"
)

// A guest's bundle is the directory that runsc is started in.
const (
	here = "/proc/self/cwd/"

	imageName  = "image" // a link to the root image
	linkName   = "link"  // the socket that runsc connects the link to
	stateName  = "state" // runsc's own, with the sentry's socket
	configName = "config.json"

	// The scratch disk is a file in the bundle that has no name, so it goes with the sentry.
	scratch = "dir=" + here
)

// These are rights within gVisor, over the guest's own kernel, and none on the host.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID",
	"CAP_IPC_LOCK", "CAP_IPC_OWNER", "CAP_KILL", "CAP_MKNOD", "CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE",
	"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_CHROOT",
	"CAP_SYS_NICE", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE",
}

// OCISpec returns the configuration of a guest whose agent is in agentDir.
func OCISpec(spec driver.Spec, agentDir string) *specs.Spec {
	quota, period := spec.CPUMillis*cgroup.CPUPeriod/1000, uint64(cgroup.CPUPeriod)
	oci := &specs.Spec{
		Version:  specs.Version,
		Hostname: wire.Hostname,
		Root:     &specs.Root{Path: "root"},
		Process: &specs.Process{
			Args: []string{wire.AgentMount + "/" + site.AgentName, fmt.Sprint("-processes=", spec.Processes)},
			// Each setting spares the agent some system calls as it starts.
			Env:          []string{"HOME=/", "GOMAXPROCS=1", "GODEBUG=decoratemappings=0,containermaxprocs=0,updatemaxprocs=0"},
			Cwd:          "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 65536, Hard: 65536}},
		},
		Mounts: []specs.Mount{
			// A bind mount also brings a gofer, without which a disk overlay crashes the sentry.
			{Destination: wire.AgentMount, Type: "bind", Source: agentDir, Options: []string{"bind", "ro", "nosuid", "nodev"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777", fmt.Sprint("size=", spec.Memory/2)}},
			{Destination: "/sys/fs/cgroup", Type: "cgroup2", Source: "cgroup2"},
		},
		Annotations: map[string]string{
			"dev.gvisor.spec.rootfs.type":    "erofs",
			"dev.gvisor.spec.rootfs.source":  here + imageName,
			"dev.gvisor.spec.rootfs.overlay": scratch,
			// On EROFS the size in --overlay2 is ignored.
			"dev.gvisor.spec.rootfs.options": fmt.Sprint("size=", spec.Disk),
		},
		Linux: &specs.Linux{
			// The keeper's, from which runsc copies the guest's address and route.
			Namespaces: []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: "/proc/self/ns/net"}},
			// These size the guest's view of itself. The cgroup is what holds it.
			Resources: &specs.LinuxResources{
				Memory: &specs.LinuxMemory{Limit: &spec.Memory},
				CPU:    &specs.LinuxCPU{Quota: &quota, Period: &period},
				Pids:   &specs.LinuxPids{Limit: spec.Processes},
			},
		},
	}
	if spec.GPUs != nil {
		oci.Process.Args = append(oci.Process.Args, "-gpu")
	}
	if spec.Reused {
		oci.Process.Args = append(oci.Process.Args, "-reused")
	}
	if spec.DurableDisk != "" {
		oci.Process.Args = append(oci.Process.Args, "-durable")
		oci.Mounts = append(oci.Mounts, specs.Mount{Destination: wire.DiskMount, Type: "bind", Source: here + diskName, Options: []string{"bind"}})
	}
	for i, m := range spec.Mounts {
		mount := specs.Mount{Destination: path.Clean(m.Path), Type: "bind", Source: here + mountName(i), Options: []string{"bind", "nosuid", "nodev"}}
		if m.ReadOnly {
			mount.Options = append(mount.Options, "ro")
		}
		if m.Protected {
			// Linux refuses to rename or remove a mount point only in the namespace that has the mount.
			// The gofer is in that one and the sentry is not, so the sentry gets no descriptor of its own.
			mount.Options[0], oci.Annotations["dev.gvisor.spec.mount."+mountName(i)+".directfs"] = "rbind", "off"
		}
		oci.Mounts, oci.Process.Args = append(oci.Mounts, mount), append(oci.Process.Args, mount.Destination)
		// Others write there too, so the guest must cache nothing of it.
		for key, value := range map[string]string{"source": mount.Source, "type": "bind", "share": "shared"} {
			oci.Annotations["dev.gvisor.spec.mount."+mountName(i)+"."+key] = value
		}
	}
	addGPUs(oci, spec.GPUs)
	return oci
}

const diskName = "disk"

func mountName(i int) string { return fmt.Sprint("mount", i) }

type recipe struct {
	site.Recipe
	Flags []string
	OCI   *specs.Spec
}

const recipeVersion = 1

func readRecipe(dir string) (r recipe, _ error) {
	err := site.ReadRecipe(dir, recipeVersion, &r)
	if err == nil && r.OCI == nil {
		err = fmt.Errorf("%s is not of a guest of gVisor's", site.RecipeName)
	}
	return r, err
}

func (d *Driver) recipeFor(spec driver.Spec) (r recipe, err error) {
	if spec.From == nil || !spec.From.Memory {
		own := site.Recipe{Version: recipeVersion, Runtime: d.runtime, Agent: d.AgentRuntime}
		return recipe{own, append(Flags(), gpuFlags(spec.GPUs)...), OCISpec(spec, d.RuntimeDir(d.AgentRuntime))}, nil
	}
	if r, err = readRecipe(spec.From.Dir); err != nil {
		return r, err
	}
	for i, m := range r.OCI.Mounts {
		if m.Destination == wire.AgentMount {
			r.OCI.Mounts[i].Source = d.RuntimeDir(r.Agent) // the home may have moved
		}
	}
	return r, d.CheckRuntimes(r.Recipe)
}

func writeBundle(dir string, spec driver.Spec, r recipe) error {
	config, configErr := json.Marshal(r.OCI)
	data, err := json.Marshal(r)
	err = errors.Join(err, configErr,
		os.WriteFile(filepath.Join(dir, site.RecipeName), data, 0o600),
		os.Symlink(spec.Image, filepath.Join(dir, imageName)),
		os.Mkdir(filepath.Join(dir, "root"), 0o755),
		os.WriteFile(filepath.Join(dir, configName), config, 0o600),
	)
	// A restore refuses changed paths, and these links are the same in every bundle.
	if spec.DurableDisk != "" {
		err = errors.Join(err, os.Symlink(spec.DurableDisk, filepath.Join(dir, diskName)))
	}
	for i, m := range spec.Mounts {
		err = errors.Join(err, os.Symlink(m.Source, filepath.Join(dir, mountName(i))))
	}
	return errors.Join(err, writeGPUDir(filepath.Join(dir, gpuDirName), spec.GPUs))
}

// limits recovers those of a guest that an earlier process started.
func (r recipe) limits() driver.Spec {
	res := r.OCI.Linux.Resources
	return driver.Spec{Memory: *res.Memory.Limit, Processes: res.Pids.Limit, CPUMillis: *res.CPU.Quota * 1000 / cgroup.CPUPeriod}
}

func (r recipe) durable() bool { return slices.Contains(r.OCI.Process.Args, "-durable") }
