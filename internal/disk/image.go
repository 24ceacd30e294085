package disk

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/hostfs"
)

// A virtual machine's disk is one file, which its driver makes and whose size is its quota.
// The host never mounts that, and reads it only as bytes, so it takes no steward.

func (d *Disks) vmImage(id string) string {
	return filepath.Join(d.path(id, dataName), driver.DiskImage)
}

func (d *Disks) fillForVM(id, archive string) error {
	err := os.Mkdir(d.path(id, dataName), 0o700)
	if archive != "" && err == nil {
		err = hostfs.Unpack(d.vmImage(id), archive)
	}
	return errors.Join(err, hostfs.SyncTree(d.path(id, "")))
}
