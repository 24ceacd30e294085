package testenv

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Holds checks that the home has the files, cgroups and processes of exactly n guests.
func (h *Home) Holds(n int) error {
	guests, _ := os.ReadDir(filepath.Join(h.Dir, "node", "guests"))
	claims, _ := os.ReadDir(filepath.Join(h.Dir, "node", "claims"))
	drafts, _ := os.ReadDir(filepath.Join(h.Dir, "blobs", "tmp"))
	cgroups := n
	if group := h.Cgroup(); group != nil {
		cgroups = len(group.Children())
	}
	// A guest is a sentry and a gofer, or else a VMM.
	sentries, gofers, vmms := len(h.Processes("runsc-sandbox")), len(h.Processes("runsc-gofer")), len(h.VMMs())
	if len(guests) != n || len(claims) > n || len(drafts) > 0 || cgroups != n || sentries+vmms != n || gofers != sentries {
		return fmt.Errorf("want %d guests; have %d directories, %d claims, %d drafts, %d cgroups, %d sentries, %d gofers, %d VMMs",
			n, len(guests), len(claims), len(drafts), cgroups, sentries, gofers, vmms)
	}
	return nil
}

// VMMs returns the processes that have the memory of one of the home's VMs.
func (h *Home) VMMs() (pids []int) {
	inputs, _ := filepath.Glob("/proc/[0-9]*/fd/0")
	for _, path := range inputs {
		var pid int
		if file, _ := os.Readlink(path); strings.HasPrefix(file, h.Dir+"/node/guests/") {
			_, _ = fmt.Sscanf(path, "/proc/%d", &pid)
			pids = append(pids, pid)
		}
	}
	return pids
}

// Loops counts the loop devices that have a disk of the home's.
func (h *Home) Loops() (n int) {
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range files {
		if path, _ := os.ReadFile(file); bytes.Contains(path, []byte(h.Dir+"/")) {
			n++
		}
	}
	return n
}

// Processes returns the home's processes whose command line starts so.
func (h *Home) Processes(prefix ...string) (pids []int) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		line, _ := os.ReadFile(path)
		if bytes.HasPrefix(line, []byte(strings.Join(prefix, "\x00")+"\x00")) && bytes.Contains(line, []byte(h.Dir+"/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
