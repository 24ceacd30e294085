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

	"github.com/forkpen/forkpen/internal/plain"
)

// ErrNoDriver says that the machine has no NVIDIA driver loaded.
var ErrNoDriver = errors.New("this machine has no NVIDIA driver loaded")

var versionPattern = plain.Lazy(`^[0-9]{3}\.[0-9]{1,3}(\.[0-9]{1,3})?$`)

// IsVersion reports whether text has the form of a driver's version.
func IsVersion(text string) bool { return versionPattern.MatchString(text) }

// numbers makes versions comparable: 580.65.06 is 580.65.6, and 550.120 is 550.120.0.
func numbers(version string) (n [3]int) {
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}

// Driver returns the version of the machine's driver, and the supported one that it is treated as.
func (c Config) Driver(supported []string) (driver, abi string, _ error) {
	const path = "/proc/driver/nvidia/version"
	data, err := os.ReadFile(filepath.Join(c.Root, path))
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("%w; install one that gVisor supports, of the series %s", ErrNoDriver, listed(series(supported)))
	} else if err != nil {
		return "", "", err
	}
	words := strings.Fields(string(data))
	i := slices.IndexFunc(words, IsVersion)
	if i < 0 {
		return "", "", fmt.Errorf("%s names no version", path)
	}
	driver = words[i]
	abi = cmp.Or(c.ABI, driver)
	switch known := slices.ContainsFunc(supported, func(v string) bool { return numbers(v) == numbers(abi) }); {
	case !known && c.ABI != "":
		return driver, "", fmt.Errorf("--gpu-driver-abi is %s, which gVisor does not support; it does %s", abi, nearest(supported, driver))
	case !known:
		return driver, "", fmt.Errorf("gVisor does not support NVIDIA driver %s; it does %s. Install one of those, or at your own risk have this one treated as one, with --gpu-driver-abi",
			driver, nearest(supported, driver))
	case numbers(abi) == numbers(driver):
		abi = driver
	}
	return driver, abi, nil
}

// nearest lists the supported versions of a driver's series, or if there are none, all.
func nearest(supported []string, driver string) string {
	same := slices.DeleteFunc(slices.Clone(supported), func(v string) bool { return numbers(v)[0] != numbers(driver)[0] })
	if len(same) == 0 {
		same = supported
	}
	return listed(same)
}

func series(supported []string) (list []string) {
	for _, v := range supported {
		list = append(list, fmt.Sprint(numbers(v)[0]))
	}
	slices.Sort(list)
	return slices.Compact(list)
}
