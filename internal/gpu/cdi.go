package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"github.com/forkpen/forkpen/internal/plain"
)

const (
	kind       = "nvidia.com/gpu"
	regenerate = "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` as root"
)

var gpuPath = plain.Lazy(`^/dev/nvidia[0-9]+$`)

// An entry is a CDI device, and the specification that has it.
type entry struct {
	cdi.Device
	spec *cdi.Spec
}

// sliced reports whether e is a MIG slice. It names its whole GPU too, which is not its to give.
func (e entry) sliced() bool {
	return slices.ContainsFunc(e.ContainerEdits.DeviceNodes, func(n *cdi.DeviceNode) bool {
		return n != nil && strings.HasPrefix(n.Path, "/dev/nvidia-caps/")
	})
}

// readSpecs returns the paths of the chosen GPUs, each once, and the mounts that go with them.
func (c Config) readSpecs() (gpus []string, mounts []*cdi.Mount, _ error) {
	entries, err := c.entries()
	if err != nil {
		return nil, nil, err
	}
	all := slices.Sorted(maps.Keys(entries))
	var names []string
	for _, name := range c.Names {
		names = append(names, strings.TrimPrefix(name, kind+"="))
	}
	if slices.Contains(names, All) {
		names = all
	}
	for _, name := range names {
		e, ok := entries[name]
		if !ok {
			return nil, nil, fmt.Errorf("--gpus names %.80q, and the CDI specifications have only %s", name, plain.Text(listed(all)))
		} else if e.sliced() {
			return nil, nil, fmt.Errorf("CDI device %q has MIG slices, which gVisor does not support; name whole GPUs in --gpus", name)
		}
		for _, node := range e.ContainerEdits.DeviceNodes {
			switch {
			case node == nil || !gpuPath.MatchString(node.Path):
			case node.HostPath != "" && node.HostPath != node.Path:
				return nil, nil, fmt.Errorf("CDI device %q is at %q, and gVisor opens only %s; give the server that, and %s", name, node.HostPath, node.Path, regenerate)
			case !slices.Contains(gpus, node.Path):
				gpus = append(gpus, node.Path)
			}
		}
		mounts = slices.Concat(mounts, e.spec.ContainerEdits.Mounts, e.ContainerEdits.Mounts)
	}
	if len(gpus) == 0 {
		return nil, nil, fmt.Errorf("the CDI devices %s have no /dev/nvidiaN; %s", plain.Text(listed(names)), regenerate)
	}
	return gpus, mounts, nil
}

// entries returns NVIDIA's devices by name. A file that cannot be read is an error only
// if there are none, since it may be another vendor's.
func (c Config) entries() (map[string]entry, error) {
	entries := map[string]entry{}
	var unread error
	for _, dir := range c.Dirs {
		files, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = err
		}
		for _, file := range files {
			if ext := filepath.Ext(file.Name()); ext != ".yaml" && ext != ".json" {
				continue
			}
			spec, err := readSpec(filepath.Join(dir, file.Name()))
			if err != nil {
				unread = err
			} else if spec.Kind == kind {
				for _, d := range spec.Devices {
					entries[d.Name] = entry{d, spec}
				}
			}
		}
	}
	switch {
	case len(entries) > 0:
		return entries, nil
	case unread != nil:
		return nil, fmt.Errorf("%w; %s", unread, regenerate)
	}
	return nil, fmt.Errorf("no CDI specification in %s has a device of the kind %s; %s", listed(c.Dirs), kind, regenerate)
}

func readSpec(path string) (*cdi.Spec, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var spec cdi.Spec
	if err := yaml.Unmarshal(data, &spec); err != nil {
		why, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%s is not a CDI specification: %s", path, plain.Short(why, 200))
	}
	return &spec, nil
}
