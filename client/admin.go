package client

import (
	"context"
	"errors"
	"io"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// Status describes a server.
type Status struct {
	Version string `json:"version"`
	// Arch is that of the images that it can run.
	Arch string `json:"arch"`
	// URL is where it listens on TCP.
	URL string `json:"url"`
	// Listen is the address that it has bound, such as 0.0.0.0:7411.
	Listen         string `json:"listen"`
	PID            int    `json:"pid"`
	LimitsEnforced bool   `json:"limits_enforced"`
	Sandboxes      int    `json:"sandboxes"`
	MaxSandboxes   int    `json:"max_sandboxes"`
	// Queued creates wait for room, and Pooled guests for a create.
	Queued   int      `json:"queued"`
	Pooled   int      `json:"pooled"`
	PoolSize int      `json:"pool_size"`
	Warnings []string `json:"warnings,omitempty"`
	// DiskFree and DiskSize are the bytes of the disk that its home is on.
	DiskFree int64 `json:"disk_free"`
	DiskSize int64 `json:"disk_size"`
	// GPUs are those that it may give to sandboxes, and GPUsFree those of them that none has.
	GPUs     int `json:"gpus"`
	GPUsFree int `json:"gpus_free"`
	// PreviewURL is that below whose host sandboxes' ports are.
	PreviewURL string `json:"preview_url"`
	// LocalCA, in PEM, verifies the server's TLS. It is empty if the operator has given a certificate.
	LocalCA string `json:"-"`
}

// Status asks the server how it is.
func (c *Client) Status(ctx context.Context) (Status, error) {
	s, err := c.server.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return Status{}, convert(ctx, err)
	}
	return Status{
		s.Version, s.Arch, s.Url, s.Listen, int(s.Pid), s.LimitsEnforced, int(s.Sandboxes), int(s.MaxSandboxes),
		int(s.Queued), int(s.Pooled), int(s.PoolSize), s.Warnings, s.DiskFree, s.DiskSize, int(s.Gpus), int(s.GpusFree), s.PreviewUrl, s.LocalCa,
	}, nil
}

// ShutdownOptions say what becomes of the sandboxes that run.
type ShutdownOptions struct {
	// Delete saves no memory: it deletes those on a scratch disk, and stops the workspaces.
	Delete bool
}

// ShutdownResult counts what became of the sandboxes that ran.
type ShutdownResult struct {
	Paused  int `json:"paused"`
	Stopped int `json:"stopped"`
	Deleted int `json:"deleted"`
}

// Shutdown pauses every sandbox, and then ends the server and its keeper. Only
// the local socket may ask for this, for DiskUse and for Collect.
func (c *Client) Shutdown(ctx context.Context, o ShutdownOptions) (ShutdownResult, error) {
	res, err := c.server.Shutdown(ctx, &pb.ShutdownRequest{Delete: o.Delete})
	return ShutdownResult{int(res.GetPaused()), int(res.GetStopped()), int(res.GetDeleted())}, convert(ctx, err)
}

// A CleanupFailure stands until the clean-up, which is tried again and again, succeeds.
type CleanupFailure struct {
	What  string    `json:"what"`
	Error string    `json:"error"`
	Since time.Time `json:"since"`
}

func failuresOf(list []*pb.CleanupFailure) (failures []CleanupFailure) {
	for _, f := range list {
		failures = append(failures, CleanupFailure{f.What, f.Error, timeOf(f.Since)})
	}
	return failures
}

// Stored is the room that one thing takes on the server's disk.
type Stored struct {
	// Kind is "sandbox", "snapshot", "volume", "template", "cache", "artifacts", "jobs", "runtime", "vms" or "garbage".
	Kind  string `json:"kind"`
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	Bytes int64  `json:"bytes"`
}

// DiskUse is what the server stores, largest first, but for the scratch disks of sandboxes that run.
type DiskUse struct {
	Items    []Stored         `json:"items"`
	Failures []CleanupFailure `json:"failures,omitempty"`
}

// DiskUse measures what the server stores.
func (c *Client) DiskUse(ctx context.Context) (DiskUse, error) {
	res, err := c.server.GetDiskUse(ctx, &pb.GetDiskUseRequest{})
	use := DiskUse{Failures: failuresOf(res.GetFailures())}
	for _, item := range res.GetItems() {
		use.Items = append(use.Items, Stored{item.Kind, item.Id, item.Name, item.Bytes})
	}
	return use, convert(ctx, err)
}

// Collected is what Collect did.
type Collected struct {
	Freed    int64            `json:"freed_bytes"`
	Failures []CleanupFailure `json:"failures,omitempty"`
}

// Collect does at once what the server would do in time: it removes what has
// expired or is no longer needed, and lets snapshots share what they can.
func (c *Client) Collect(ctx context.Context) (Collected, error) {
	res, err := c.server.Collect(ctx, &pb.CollectRequest{})
	return Collected{res.GetFreedBytes(), failuresOf(res.GetFailures())}, convert(ctx, err)
}

// BackupSummary says what is not in a backup.
type BackupSummary struct {
	// Notes are what a restore does not bring back, by design.
	Notes []string `json:"notes,omitempty"`
	// Failures are what could not be read. The rest can be restored.
	Failures []string `json:"failures,omitempty"`
}

// Backup writes all that the server's home stores, its keys too, while the server
// goes on. After an error, what was written is no use. Only the local socket may ask.
func (c *Client) Backup(ctx context.Context, w io.Writer) (summary BackupSummary, err error) {
	err = receive(ctx, c.server.Backup, &pb.BackupRequest{}, func(res *pb.BackupResponse) error {
		if s := res.Summary; s != nil {
			summary = BackupSummary{s.Notes, s.Failures}
			return errEnough
		}
		_, err := w.Write(res.Data)
		return err
	})
	if errors.Is(err, errEnough) {
		return summary, nil
	}
	return summary, streamError(ctx, err)
}

// A Load is what a running sandbox uses, beside its limits. CPU and memory are 0 where limits are not enforced.
type Load struct {
	ID       string `json:"id"`
	Name     string `json:"name,omitempty"`
	Template string `json:"template"`
	// CPUTime is since it last began to run, and CPULimit is in cores.
	CPUTime     time.Duration `json:"-"`
	CPULimit    float64       `json:"cpu_limit"`
	Memory      int64         `json:"memory"`
	MemoryLimit int64         `json:"memory_limit"`
	// Disk is as of some seconds ago.
	Disk      int64 `json:"disk"`
	DiskLimit int64 `json:"disk_limit"`
}

// Loads returns that of each running sandbox. Asking keeps none awake.
func (c *Client) Loads(ctx context.Context) ([]Load, error) {
	res, err := c.sandboxes.ListLoads(ctx, &pb.ListLoadsRequest{})
	return each(ctx, res.GetLoads(), err, func(l *pb.Load) Load {
		return Load{l.Id, l.Name, l.Template, l.CpuTime.AsDuration(), l.CpuLimit, l.Memory, l.MemoryLimit, l.Disk, l.DiskLimit}
	})
}
