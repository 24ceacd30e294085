package guest

import (
	"os"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
)

// checkNamespaces finds what gVisor saves and cannot restore. It brings back only the first network namespace's
// TCP sockets, and waits for ever for any other's. Its tables have those of all, so we go by who holds them.
func checkNamespaces() error {
	own, _ := os.Readlink("/proc/1/ns/net")
	var tcp map[string]bool
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		dir := "/proc/" + entry.Name()
		if namespace, err := os.Readlink(dir + "/ns/net"); err != nil || namespace == own {
			continue
		} else if tcp == nil {
			tcp = tcpSockets()
		}
		fds, _ := os.ReadDir(dir + "/fd")
		for _, fd := range fds {
			if file, _ := os.Readlink(dir + "/fd/" + fd.Name()); tcp[file] {
				return fault.Conflict.Errorf("process %s has TCP sockets in a network namespace of its own, which gVisor cannot restore; end it, or save only files", entry.Name())
			}
		}
	}
	return nil
}

// tcpSockets names them as a descriptor's link does.
func tcpSockets() map[string]bool {
	const inode = 9
	names := map[string]bool{}
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := readSmall(path)
		for line := range strings.Lines(table) {
			if fields := strings.Fields(line); len(fields) > inode {
				names["socket:["+fields[inode]+"]"] = true
			}
		}
	}
	return names
}
