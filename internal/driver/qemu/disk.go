package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const blockSize = 4096

// geometry returns the sizes of a file system that holds quota bytes of files, and of its journal. It has an inode for each block.
func geometry(quota int64) (size, journal, inodes int64) {
	journal, inodes = min(max(quota/256, 4<<20), 32<<20)&^(1<<20-1), min(quota/blockSize, 32<<20)
	reserve := min(quota/50, 16<<20) // ext4's own, for metadata
	return (quota + journal + inodes*256 + reserve + quota/2048 + 256<<10) &^ (blockSize - 1), journal, inodes
}

func (g *guest) ownDisk() string {
	if g.Spec.DurableDisk != "" {
		return filepath.Join(g.Spec.DurableDisk, driver.DiskImage)
	}
	return g.Path(scratchName)
}

// makeDisk is for a machine that boots. The guest grows the file system of a disk that has become larger.
func (g *guest) makeDisk(ctx context.Context, mkfs string) error {
	path := g.ownDisk()
	if g.Spec.From != nil {
		if err := hostfs.Unpack(path, filepath.Join(g.Spec.From.Dir, savedDisk)); err != nil {
			return err
		}
	}
	size, _, _ := geometry(g.Spec.Disk)
	switch info, err := os.Stat(path); {
	case err == nil && info.Size() < size:
		return os.Truncate(path, size)
	case !errors.Is(err, os.ErrNotExist):
		return err
	case g.Spec.Reused:
		return fmt.Errorf("its disk is missing: %w", err)
	case g.Spec.DurableDisk == "":
		return format(ctx, mkfs, path, g.Spec.Disk)
	}
	if err := errors.Join(os.RemoveAll(path+".new"), format(ctx, mkfs, path+".new", g.Spec.Disk)); err != nil {
		return err
	}
	f, err := os.Open(path + ".new")
	if err != nil {
		return err
	}
	return hostfs.Commit(f, path)
}

// format names each feature, so that the file system does not depend on the host's settings.
func format(ctx context.Context, mkfs, path string, quota int64) error {
	size, journal, inodes := geometry(quota)
	if err := createSparse(path, size); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mkfs, "-q", "-F", "-m0", "-I256", fmt.Sprint("-b", blockSize), fmt.Sprint("-N", inodes), fmt.Sprint("-Jsize=", journal>>20),
		"-O", "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,meta_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0", path)
	if out, err := cmd.CombinedOutput(); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil && strings.Contains(string(out), "No space left") {
		return syscall.ENOSPC
	} else if err != nil {
		return fmt.Errorf("mkfs.ext4: %w: %s", err, out)
	}
	return nil
}

func createSparse(path string, size int64) error {
	return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size))
}
