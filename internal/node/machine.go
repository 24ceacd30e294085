package node

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// machine is a hash of the CPU's features.
var machine = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // or else all of one architecture are alike
	var features []string
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); features == nil && slices.Contains([]string{"flags", "Features"}, strings.TrimSpace(key)) {
			features = slices.Sorted(strings.FieldsSeq(value))
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, runtime.GOARCH, features)))
})

// cachedImages is empty on a machine that has all there are.
func (n *Local) cachedImages() []string {
	if !n.Blobs.Shared() {
		return nil
	}
	local, _ := n.Blobs.Local() // they are only a hint
	return slices.Sorted(maps.Keys(local))
}

// trimImages keeps those that no guest has for a day or, on a disk that is nearly full, for a minute.
func (n *Local) trimImages() error {
	if !n.Blobs.Shared() {
		return nil
	}
	unused, inUse := 24*time.Hour, map[string]bool{}
	if n.room.diskLow() {
		unused = time.Minute
	}
	n.mu.Lock()
	for _, s := range n.sandboxes {
		inUse[s.claim.Shape.Image] = true
	}
	n.mu.Unlock()
	return n.Blobs.Trim(unused, func(id string) bool { return inUse[id] })
}
