package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// diskArchive is a durable disk in a capture.
const diskArchive = driver.FilesPrefix + "disk"

// A Folder is a directory of the machine that the operator lets sandboxes mount, with all below it.
type Folder struct {
	Path     string
	Writable bool
}

func contains(dir, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// mount gives spec the sandbox's durable disk, volumes and folders.
func (n *Local) mount(ctx context.Context, s *sandbox, req *pb.StartRequest, guest string, spec *driver.Spec, from *capture.Reader) (err error) {
	use := func(id string) (string, error) {
		path, release, err := n.disks.Use(ctx, id)
		if err == nil {
			s.release = append(s.release, release)
		}
		return path, err
	}
	for i, m := range req.Mounts {
		source := filepath.Join(n.folderPath(guest), fmt.Sprint(i))
		if m.Volume != "" {
			source, err = use(m.Volume)
		} else if err = n.bindFolder(ctx, m, source); err != nil {
			err = fmt.Errorf("%w: %w", ErrFolder, err)
		}
		if err != nil {
			return err
		}
		spec.Mounts = append(spec.Mounts, driver.Mount{Source: source, Path: m.Path, ReadOnly: m.ReadOnly, Exposed: m.Volume == "", Protected: len(m.Protect) > 0})
	}
	if req.NewDisk && from != nil && req.DiskFrom == "" {
		s.reply.Quota, err = n.disks.Make(ctx, req.Disk, req.Shape.Disk, filepath.Join(from.Dir, diskArchive))
	} else if req.NewDisk && req.DiskFrom == "" && isVM(req.Shape) {
		s.reply.Quota, err = n.disks.MakeForVM(ctx, req.Disk, req.Shape.Disk)
	} else if req.NewDisk {
		s.reply.Quota, err = n.makeDisk(ctx, req.Disk, req.Shape.Disk, req.DiskFrom)
	}
	if req.Disk != "" && err == nil {
		spec.DurableDisk, err = use(req.Disk)
	}
	return err
}

func (n *Local) folderPath(guest string) string { return filepath.Join(n.Dir, "folders", guest) }

// FolderFor returns the first of folders that lets a sandbox have a mount.
func FolderFor(folders []Folder, host string, readOnly bool) (Folder, error) {
	path := filepath.Clean(host)
	i := slices.IndexFunc(folders, func(f Folder) bool { return contains(f.Path, path) && (f.Writable || readOnly) })
	if i < 0 {
		suffix, how := ":rw", "for writing"
		if readOnly {
			suffix, how = "", "at all"
		}
		return Folder{}, fault.Denied.Errorf("this server does not let sandboxes mount %q %s; its operator can, with `forkpen serve --allow-mount DIR%s`", path, how, suffix)
	}
	return folders[i], nil
}

func (n *Local) bindFolder(ctx context.Context, m *pb.Mount, dir string) error {
	allowed, err := FolderFor(n.Folders, m.Host, m.ReadOnly)
	if err != nil {
		return err
	}
	// Only the outermost may be reached by a link: a guest could have put any other there.
	path, root := filepath.Clean(m.Host), allowed.Path
	for _, f := range n.Folders {
		if contains(f.Path, root) {
			root = f.Path
		}
	}
	below, _ := filepath.Rel(root, path) // it is below
	trueRoot, _ := filepath.EvalSymlinks(root)
	private, _ := filepath.EvalSymlinks(n.Private)
	if truePath := filepath.Join(trueRoot, below); contains(truePath, private) || contains(private, truePath) {
		return fault.Denied.Errorf("%q would show the sandbox forkpen's own home; mount a folder beside it", path)
	}
	return n.disks.Bind(ctx, root, below, dir, m.Protect)
}

// unbindFolders removes directories that are empty here. They have the folders only in the keeper's namespaces.
func (n *Local) unbindFolders(guest string) error {
	entries, _ := os.ReadDir(n.folderPath(guest))
	for _, entry := range entries {
		_ = os.Remove(filepath.Join(n.folderPath(guest), entry.Name())) // the next has any error
	}
	if err := os.Remove(n.folderPath(guest)); !os.IsNotExist(err) {
		return err
	}
	return nil
}

// disksOf returns the IDs of a sandbox's disks, or of those that it can write to.
func disksOf(c *pb.Claim, writable bool) (ids []string) {
	if c.Disk != "" {
		ids = append(ids, c.Disk)
	}
	for _, m := range c.Mounts {
		if m.Volume != "" && (!writable || !m.ReadOnly) {
			ids = append(ids, m.Volume)
		}
	}
	return ids
}

// usersOf returns the sandboxes that have a disk, or those that can write to it.
func (n *Local) usersOf(disk string, writable bool) []*sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.usersLocked(disk, writable)
}

func (n *Local) usersLocked(disk string, writable bool) (users []*sandbox) {
	for _, s := range n.sandboxes {
		if slices.Contains(disksOf(s.claim, writable), disk) {
			users = append(users, s)
		}
	}
	return users
}

func (n *Local) reportOverfull(disk string, quota int64) {
	for _, s := range n.usersOf(disk, true) {
		n.spool.add(&pb.Report{Ref: s.claim.Ref, What: &pb.Report_Overfull{Overfull: &pb.Overfull{Disk: disk, Quota: quota}}})
	}
}

// reportFailed waits for room on the machine's disk: a stop needs that, and so does mending.
func (n *Local) reportFailed(disk string) {
	if n.room.checkDisk() != nil {
		return
	}
	for _, s := range n.usersOf(disk, false) {
		// A stop that fails may have filled the machine's disk again.
		if f := &s.failedDisk; time.Now().After(f.next) {
			f.next, f.wait = time.Now().Add(f.wait), min(4*f.wait+5*time.Second, time.Hour)
			n.spool.add(&pb.Report{Ref: s.claim.Ref, What: &pb.Report_DiskFailed{DiskFailed: &pb.DiskFailed{}}})
		}
	}
}

// MakeVolume implements Node.
func (n *Local) MakeVolume(ctx context.Context, req *pb.MakeVolumeRequest) (string, error) {
	if err := n.room.checkDisk(); err != nil {
		return "", err
	}
	return n.makeDisk(ctx, req.Disk, req.Size, req.Capture)
}
