package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A machine is what the agent looks after where the guest has a kernel of its own, which has
// a cache, a clock and random state that a restore brings back. Under gVisor it is nil.
type machine struct {
	disk    int // a descriptor of the file system under the root
	durable bool
	random  *os.File // opened before root can replace it

	mu   sync.Mutex
	held bool // that file system is frozen
}

func openMachine(o Options) (*machine, error) {
	if o.MachineDisk == 0 {
		return nil, nil
	}
	syscall.CloseOnExec(o.MachineDisk)
	random, err := os.Open("/dev/urandom")
	return &machine{disk: o.MachineDisk, durable: o.Durable, random: random}, err
}

// The ioctls of linux/fs.h.
const fsFreeze, fsThaw = 0xc0045877, 0xc0045878

func (m *machine) flush() error {
	if m == nil {
		return nil
	}
	return unix.Syncfs(m.disk)
}

// holdDisk writes all that the disk lacks. A durable one then takes no write until releaseDisk,
// not even the kernel's own: saved memory fits it only as it is now.
func (m *machine) holdDisk() error {
	if m == nil || !m.durable {
		return m.flush()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := unix.IoctlSetInt(m.disk, fsFreeze, 0); err != nil && err != unix.EBUSY {
		return fmt.Errorf("freeze the disk: %w", err)
	}
	m.held = true
	return nil
}

func (m *machine) releaseDisk() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held {
		_, m.held = unix.IoctlSetInt(m.disk, fsThaw, 0), false // root may have done so
	}
}

// reseed gives the kernel a random state that no other copy of this machine has.
func (m *machine) reseed(seed []byte) error {
	if m == nil || len(seed) == 0 {
		return nil
	}
	info := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed))), uint32(len(seed)))
	info = append(info, seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, m.random.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return fmt.Errorf("reseed the kernel: %w", errno)
	}
	return unix.IoctlSetInt(int(m.random.Fd()), unix.RNDRESEEDCRNG, 0)
}

// setClock follows the host's. Unless it must, it only makes up for time that the
// machine stood still: a call that has waited long seems to come from the past.
func (m *machine) setClock(unixNano int64, must bool) error {
	if m == nil || unixNano == 0 || !must && time.Until(time.Unix(0, unixNano)) < 20*time.Millisecond {
		return nil
	}
	now := unix.NsecToTimespec(unixNano)
	return unix.ClockSettime(unix.CLOCK_REALTIME, &now)
}

// oomKills counts the processes that the guest's own kernel has killed for memory.
func (m *machine) oomKills() (n int64) {
	if m != nil {
		events, _ := readSmall(cgroupRoot + "/memory.events")
		_, count, _ := strings.Cut(events, "oom_kill ")
		_, _ = fmt.Sscan(count, &n)
	}
	return n
}
