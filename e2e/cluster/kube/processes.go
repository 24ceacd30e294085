package kube

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Processes returns those of a pod's first container whose command line starts so, with their memory cgroups below the container's own.
func (n *Namespace) Processes(pod, prefix string) map[int]string {
	n.t.Helper()
	_, id, running := strings.Cut(n.Get("pod/"+pod, "{.status.containerStatuses[0].containerID}"), "://")
	if !running {
		return nil
	}
	found := map[int]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		command, _ := os.ReadFile(dir + "/cmdline")
		groups, _ := os.ReadFile(dir + "/cgroup")
		_, memory, _ := strings.Cut(string(groups), ":memory:")
		memory, _, _ = strings.Cut(memory, "\n")
		if _, below, ok := strings.Cut(memory, id); ok && strings.HasPrefix(string(command), prefix) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found[pid] = below
		}
	}
	return found
}
