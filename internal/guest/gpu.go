package guest

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/wire"
)

// findDriver lets a command find the host's NVIDIA libraries and programs, if they are mounted.
// The libraries come first, since no others fit the host's kernel.
func (a *agent) findDriver(env map[string]string) {
	const lib, bin = wire.GPUMount + "/lib", wire.GPUMount + "/bin"
	if !a.gpu {
		return
	}
	if dirs := filepath.SplitList(env["LD_LIBRARY_PATH"]); !slices.Contains(dirs, lib) {
		env["LD_LIBRARY_PATH"] = strings.Join(append([]string{lib}, dirs...), ":")
	}
	if dirs := filepath.SplitList(env["PATH"]); len(dirs) > 0 && !slices.Contains(dirs, bin) {
		env["PATH"] += ":" + bin
	}
}
