package gvisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/wire"
)

// gpuDirName, in a bundle, has a mount point for each file of the driver's, and the links to those.
const gpuDirName = "nvidia"

// SupportedDrivers lists the versions of NVIDIA's driver whose calls a runtime understands.
func SupportedDrivers(runtime string) ([]string, error) {
	cmd := exec.Command(runtime, "nvproxy", "list-supported-drivers")
	cmd.Args[0] = sidecars[0] // only the sentry knows
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ask %s which NVIDIA drivers it supports: %w", runtime, err)
	}
	return strings.Fields(string(out)), nil
}

func gpuFlags(set *gpu.Set) []string {
	if set == nil {
		return nil
	}
	flags := []string{"--nvproxy-allowed-driver-capabilities=compute,utility"}
	if set.ABI != set.Driver { // otherwise runsc asks the driver itself
		flags = append(flags, "--nvproxy-driver-version="+set.ABI)
	}
	return flags
}

// addGPUs turns nvproxy on, by naming its control device. The sentry opens devices through the gofer,
// which has only those named here, so a node that the guest makes for another GPU leads nowhere.
func addGPUs(oci *specs.Spec, set *gpu.Set) {
	if set == nil {
		return
	}
	for _, d := range slices.Concat(set.Control, set.GPUs) {
		oci.Linux.Devices = append(oci.Linux.Devices, specs.LinuxDevice{Path: d.Path, Type: "c", Major: int64(d.Major), Minor: int64(d.Minor), FileMode: new(os.FileMode(0o666))})
	}
	bind := func(source, at string) {
		oci.Mounts = append(oci.Mounts, specs.Mount{Destination: at, Type: "bind", Source: source, Options: []string{"bind", "ro", "nosuid", "nodev"}})
	}
	bind(here+gpuDirName, wire.GPUMount)
	for _, f := range set.Files {
		bind(f.Source, path.Join(wire.GPUMount, f.Name))
	}
	oci.Process.Args = append(oci.Process.Args, wire.GPUMount)
}

func writeGPUDir(dir string, set *gpu.Set) (err error) {
	if set == nil {
		return nil
	}
	for _, sub := range []string{dir, dir + "/lib", dir + "/bin"} {
		err = errors.Join(err, os.Mkdir(sub, 0o755), os.Chmod(sub, 0o755)) // whatever our umask is
	}
	for _, f := range set.Files {
		file := filepath.Join(dir, f.Name)
		err = errors.Join(err, os.WriteFile(file, nil, 0o644))
		for _, link := range f.Links {
			err = errors.Join(err, os.Symlink(filepath.Base(file), filepath.Join(filepath.Dir(file), link)))
		}
	}
	return err
}
