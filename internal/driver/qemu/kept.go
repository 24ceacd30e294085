package qemu

import (
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// Kept implements driver.Hypervisor.
func (d *Driver) Kept() map[string]int64 {
	kept := map[string]int64{bootedName: hostfs.DiskUse(filepath.Join(d.Dir, bootedName)), memoryName: d.orphanedMemory()}
	maps.DeleteFunc(kept, func(_ string, size int64) bool { return size < 1<<20 }) // an empty directory
	return kept
}

// orphanedMemory is the size of the files that guests started from, and that only guests still have.
func (d *Driver) orphanedMemory() (size int64) {
	guests, _ := os.ReadDir(d.Bundle(""))
	links := map[uint64]uint64{} // by inode
	for _, g := range guests {
		var st unix.Stat_t
		if unix.Lstat(filepath.Join(d.Bundle(g.Name()), memoryName), &st) != nil {
			continue
		}
		if links[st.Ino]++; links[st.Ino] == uint64(st.Nlink) { //nolint:unconvert // it is narrower on arm64
			size += st.Blocks * 512
		}
	}
	return size
}
