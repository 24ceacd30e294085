// Package driver says what an isolation technology must do to run sandboxes.
// Every Driver passes drivertest.Run.
package driver

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/wire"
)

// A Driver boots guests, which outlive the process that booted them. It is
// safe for concurrent use on different IDs.
type Driver interface {
	// Start boots a guest, whose agent will soon answer on its link. ctx bounds
	// the boot, not the guest's life. Saved files are by then all on the guest's
	// own disk. After an error nothing of it is left.
	Start(ctx context.Context, id string, spec Spec) (Guest, error)

	// Adopt finds a guest that an earlier process started, running or ended.
	// It fails with ErrLost if there is none that can be reached.
	Adopt(ctx context.Context, id string) (Guest, error)

	// Destroy frees all that id holds. An unknown id is no error, so recovery
	// may call it any number of times.
	Destroy(ctx context.Context, id string) error

	// List reports every id that holds anything, crash leftovers included.
	List(ctx context.Context) ([]string, error)

	// Runtimes lists the programs that the driver has installed, now or
	// earlier, and whether a guest has each or would get it.
	Runtimes() ([]Runtime, error)
	RemoveRuntime(name string) error
	// RuntimeDir is where a runtime is installed. A copy of that directory installs it on another machine.
	RuntimeDir(name string) string
	// Version names the runtimes that a new guest gets.
	Version() string
}

// A Hypervisor is a Driver whose guests have kernels of their own, and which needs more of the machine than forkpen brings.
// Such a guest has a cache: its files on the host are only as new as its agent's last Flush or Freeze.
type Hypervisor interface {
	Driver
	// Ready says why no guest can start, if none can. With wait it first finishes any test of the machine; without, that is ErrUntested.
	Ready(ctx context.Context, wait bool) error
	// Emulates reports whether new guests have no hardware boundary.
	Emulates() bool
	// ReadDisk is Guest.Export for a durable disk that no guest has.
	ReadDisk(ctx context.Context, dir string, read func(io.Reader) error) error
	// Kept says, by what it is, how much of the disk goes to what is neither a runtime, a guest's disk nor saved for a caller.
	Kept() map[string]int64
	// Tidy removes what was kept for later guests, and is no longer of use.
	Tidy() error
	// Close breaks off any test of the machine. Guests go on.
	Close()
}

// ErrUntested says that a Hypervisor does not know yet what the machine can do.
var ErrUntested = errors.New("the machine is being tested")

// A Tracer is a Driver that honours Spec.Trace. It sees each program from outside
// the guest's reach, and never makes the guest wait for a reader.
type Tracer interface {
	// ReadTrace returns a bounded page of a trace, also after its guest has gone.
	// from is 0, or the Next of an earlier page.
	ReadTrace(path string, from int64) (TracePage, error)
}

// A TracePage is a part of a trace.
type TracePage struct {
	Executions []Execution
	// Next is where the next page starts, and More says that there is one already.
	Next int64
	More bool
	// Count is of all that the guest has executed so far, recorded or not.
	Count int64
}

// An Execution is one program that a guest has started. Its texts are any bytes, and may be cut short.
type Execution struct {
	// Number starts at 1 for each guest, and skips those that there was no room to record.
	Number, UnixNano int64
	UID              uint32
	PID              int32
	Path, Dir        string
	Args             []string
}

// A Runtime is an installed program. Memory restores only under those that saved it.
type Runtime struct {
	Name  string
	Size  int64
	InUse bool
}

// FilesPrefix starts the names of those saved files that are enough to start
// from a guest's files, under any version of its runtime.
const FilesPrefix = "fs_"

// DiskImage is the only file on the durable disk of a Hypervisor's guest.
const DiskImage = "vm.img"

// A Mount is a directory of the host that a guest sees, and shares with others.
type Mount struct {
	Source, Path string
	ReadOnly     bool
	// Exposed says that the host's users may reach it, so no file there may become setuid or setgid.
	Exposed bool
	// Protected says that Source has read-only mounts directly in it, which the guest must be unable to pass or move.
	Protected bool
}

// Saved is a directory that Guest.Save has filled.
type Saved struct {
	Dir string
	// Memory asks for the guest as it was. Otherwise a new one boots on its files.
	Memory bool
}

// ErrLost says that a guest cannot be adopted.
var ErrLost = errors.New("the guest is lost")

// Spec is what is fixed when a guest boots.
type Spec struct {
	// Image is the path of an EROFS root image, which the guest cannot change.
	Image     string
	CPUMillis int64
	Memory    int64
	Disk      int64
	Processes int64

	// DurableDisk, if set, is a directory that takes all the guest's changes in
	// place of a scratch disk. Its contents are the driver's own.
	DurableDisk string
	Mounts      []Mount
	// GPUs, if set, are the guest's to use. Its memory must then never be saved.
	GPUs *gpu.Set
	// From, if set, is what to start from. For memory, all the rest must be as it was.
	From *Saved
	// Reused says that the guest's files have been booted from before.
	Reused bool
	// Alone says that no other guest is expected to be like it, so nothing need be kept for one.
	Alone bool

	// Trace, which is only for a Tracer, is the path of a new file. It gets all that the guest executes,
	// from before any process starts or is restored, or else Start fails. The caller removes it.
	Trace string

	// Urgent, if not nil, makes the guest boot on spare CPU time until it is closed.
	Urgent <-chan struct{}
}

// A Guest is a handle on one booted guest.
type Guest interface {
	// Link returns the host's end of the guest's network. All that arrives on it is hostile. The caller closes it.
	Link() wire.Link

	// Activate gives the guest its share of CPU and no more. It must precede
	// any code of a user's: booting is not held to the limit.
	Activate() error

	// Save writes a guest's scratch files to dir, and with memory all the rest of
	// it but a durable disk. The guest goes on, also after an error. It returns
	// the runtimes that the memory needs. Its meter is not to be used meanwhile.
	Save(ctx context.Context, dir string, memory bool) (runtimes []string, err error)

	// Export gives read a tar archive of the upper layer of a guest's scratch disk,
	// as an overlay file system has it. It is as hostile as the guest, and has no bound.
	Export(ctx context.Context, read func(io.Reader) error) error

	// Halt stops every process, the agent too, in a way that the guest cannot refuse. Until Proceed
	// it can only be exported and destroyed. Both may be repeated.
	Halt(ctx context.Context) error
	Proceed(ctx context.Context) error

	// Runtime names the programs that it runs under, as Driver.Version does.
	Runtime() string
	// Emulated reports whether nothing but an emulator stands between it and the host.
	Emulated() bool

	// Wait returns once the guest has ended by itself or was destroyed.
	Wait(ctx context.Context) (Exit, error)

	// Meter returns nil if the guest's CPU and memory are not limited.
	Meter() Meter
}

// A Meter reads what the host counts of a guest.
type Meter interface {
	Usage() (Usage, error)
}

// A Guard is the Meter of a guest whose kernel does not hold it to its memory.
type Guard interface {
	// Headroom returns how much more memory the guest may take, or less than
	// that. Below zero it is exact, and a process must go. Past a further margin the host's kernel steps in,
	// and may end the whole guest.
	Headroom() (int64, error)

	// Lend widens that margin by this many bytes, and 0 takes the loan back.
	// That fails, or ends the guest, if the guest still holds the memory.
	Lend(bytes int64) error
}

// Usage includes what the isolation itself costs.
type Usage struct {
	CPU      time.Duration
	Memory   int64 // what cannot be reclaimed
	Cache    int64
	OOMKills int64 // by the host's kernel
}

// Exit is why a guest ended.
type Exit struct {
	Cause  contract.Cause
	Detail string
	// Log is for the operator. The guest may have written it.
	Log string
}
