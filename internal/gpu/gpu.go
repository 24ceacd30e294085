// Package gpu finds a machine's NVIDIA GPUs, and the files of the driver that a guest needs.
//
// It reads them from Container Device Interface specifications, and takes only
// device nodes, shared libraries and nvidia-smi. A specification's hooks would
// run as the server on a guest's files, and are never run. Its sockets,
// variables and other mounts are left out.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// All, as a name, stands for every GPU in the specifications.
const All = "all"

// DefaultDirs are where CDI specifications are kept. A later one takes precedence.
var DefaultDirs = []string{"/etc/cdi", "/var/run/cdi"}

// Config is the operator's choice.
type Config struct {
	// Names are those of CDI devices, such as 0 or a UUID, or in full, as in nvidia.com/gpu=0.
	Names []string
	Dirs  []string
	// ABI, if set, is a supported version of the driver, which the machine's own is treated as.
	ABI string
	// Root, if set, goes before /dev and /proc.
	Root string
}

// A Set is some GPUs, with all else that a guest needs to use them.
type Set struct {
	// Driver is the version of the machine's, and ABI that which it is treated as.
	Driver, ABI string
	// GPUs are in the order of their minor numbers. Control are the devices that all of them share.
	GPUs, Control []Device
	Files         []File
}

// A Device is a character device, at the same path on the host and in a guest.
type Device struct {
	Path         string
	Major, Minor uint32
}

// A File is one of the driver's.
type File struct {
	// Source is on the host. Name is below the driver's directory in a guest: lib/NAME or bin/NAME.
	Source, Name string
	// Links are other names for it, in the same directory.
	Links []string
}

// With returns s with only the GPUs that have these minor numbers.
func (s Set) With(minors []uint32) *Set {
	s.GPUs = slices.DeleteFunc(slices.Clone(s.GPUs), func(d Device) bool { return !slices.Contains(minors, d.Minor) })
	return &s
}

// Warning is empty unless the driver is treated as another.
func (s Set) Warning() string {
	if s.Driver == s.ABI {
		return ""
	}
	return fmt.Sprintf("NVIDIA driver %s is treated as %s, as --gpu-driver-abi says; if their interfaces differ, programs may fail, and gVisor may let calls through that it has not understood", s.Driver, s.ABI)
}

// Find returns the chosen GPUs as they are now, if the driver is one of those supported.
// An error says what is missing, and what mends it.
func (c Config) Find(supported []string) (*Set, error) {
	driver, abi, err := c.Driver(supported)
	if err != nil {
		return nil, err
	}
	gpus, mounts, err := c.readSpecs()
	if err != nil {
		return nil, err
	}
	set := &Set{Driver: driver, ABI: abi}
	if set.Control, err = c.devices([]string{"/dev/nvidiactl", "/dev/nvidia-uvm"}); err != nil {
		return nil, err
	}
	if set.GPUs, err = c.devices(gpus); err != nil {
		return nil, err
	}
	slices.SortFunc(set.GPUs, func(a, b Device) int { return cmp.Compare(a.Minor, b.Minor) })
	if set.Files, err = driverFiles(mounts, driver); err != nil {
		return nil, err
	}
	return set, nil
}

// devices opens none of them: that may wake a GPU, and take seconds.
func (c Config) devices(paths []string) (list []Device, _ error) {
	for _, path := range paths {
		var st unix.Stat_t
		switch err := unix.Stat(filepath.Join(c.Root, path), &st); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%s is missing; run `nvidia-smi` and `nvidia-modprobe -u -c 0` as root, or if the GPU is gone, %s", path, regenerate)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", path, err)
		case st.Mode&unix.S_IFMT != unix.S_IFCHR:
			return nil, fmt.Errorf("%s is not a character device; remove it, and run `nvidia-smi` as root", path)
		case unix.Access(filepath.Join(c.Root, path), unix.R_OK|unix.W_OK) != nil:
			return nil, fmt.Errorf("user %d may not read and write %s; give it that right", os.Geteuid(), path)
		}
		list = append(list, Device{path, unix.Major(st.Rdev), unix.Minor(st.Rdev)})
	}
	return list, nil
}

func listed(words []string) string { return strings.Join(words, ", ") }
