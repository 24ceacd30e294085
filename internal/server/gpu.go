package server

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/node"
)

func (c *Config) gpuFlags(f *pflag.FlagSet) {
	f.StringSliceVar(&c.gpus.Names, "gpus", nil, "let sandboxes have the NVIDIA GPUs with these CDI `names`, such as 0,1, or all (default: none)")
	f.StringSliceVar(&c.gpus.Dirs, "cdi-dir", gpu.DefaultDirs, "read CDI specifications from this `directory`")
	f.StringVar(&c.gpus.ABI, "gpu-driver-abi", "", "at your own risk, treat an NVIDIA driver that gVisor does not support as this `version`, which it does")
}

func (c *Config) checkGPUs() error {
	if c.gpus.ABI != "" && !gpu.IsVersion(c.gpus.ABI) {
		return fmt.Errorf("%s takes the version of a driver, such as 580.65.06, not %.80q", c.origin("gpu-driver-abi"), c.gpus.ABI)
	} else if i := slices.IndexFunc(c.gpus.Dirs, func(dir string) bool { return !filepath.IsAbs(dir) }); i >= 0 {
		return fmt.Errorf("%s takes an absolute path, not %.200q", c.origin("cdi-dir"), c.gpus.Dirs[i])
	}
	return nil
}

// gpuFinder returns nil unless GPUs are turned on.
func (c *Config) gpuFinder(runtime string) node.GPUFinder {
	if len(c.gpus.Names) == 0 {
		return nil
	}
	var supported []string
	return func() (_ *gpu.Set, err error) {
		if supported == nil {
			if supported, err = gvisor.SupportedDrivers(runtime); err != nil {
				return nil, err
			}
		}
		return c.gpus.Find(supported)
	}
}

// ExamineGPUs is the part of Doctor that depends on the settings. While GPUs are off, nothing about them needs mending.
func (c *Config) ExamineGPUs() []Finding {
	runtime, _, err := findPrograms()
	if err != nil {
		return nil // Doctor has said so
	}
	supported, err := gvisor.SupportedDrivers(runtime)
	if err != nil {
		return []Finding{{"NVIDIA driver", false, err.Error()}}
	}
	off := len(c.gpus.Names) == 0
	driver, abi, err := c.gpus.Driver(supported)
	switch {
	case off && errors.Is(err, gpu.ErrNoDriver):
		return []Finding{{"GPUs", true, "off, and " + gpu.ErrNoDriver.Error()}}
	case off && err != nil:
		return []Finding{{"GPUs", true, "off, and " + err.Error()}}
	case off:
		return []Finding{{"GPUs", true, fmt.Sprintf("off; NVIDIA driver %s is loaded, and `forkpen serve --gpus all` lets sandboxes have them", driver)}}
	case err != nil:
		return []Finding{{"NVIDIA driver", false, err.Error()}}
	}
	findings := []Finding{{"NVIDIA driver", true, driver + ", which gVisor supports"}}
	if abi != driver {
		findings[0].Detail = gpu.Set{Driver: driver, ABI: abi}.Warning()
	}
	set, err := c.gpus.Find(supported)
	if err != nil {
		return append(findings, Finding{"GPUs", false, err.Error()})
	}
	var paths []string
	for _, d := range set.GPUs {
		paths = append(paths, d.Path)
	}
	return append(findings, Finding{"GPUs", true, fmt.Sprintf("sandboxes may have %s, with %d files of the driver", strings.Join(paths, ", "), len(set.Files))})
}
