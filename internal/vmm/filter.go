package vmm

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// unneeded are calls that QEMU's own filter leaves open. It is given all its sockets, and a vsock would know no namespace.
var unneeded = []uint32{
	unix.SYS_SOCKET, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_PERF_EVENT_OPEN,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_SETUP, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_UNSHARE, unix.SYS_SETNS,
	unix.SYS_SPLICE, unix.SYS_VMSPLICE, unix.SYS_TEE, unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG,
}

// The places in struct seccomp_data. Those of arguments have the low half.
const number, architecture, second, third = 0, 4, 24, 32

type filter = []unix.SockFilter

func load(at uint32) filter        { return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: at}} }
func answer(action uint32) filter  { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }
func fail(errno unix.Errno) filter { return answer(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when goes on to then, which must end in an answer, if what was loaded compares so with a value.
func when(comparison uint16, value uint32, then ...filter) filter {
	body := slices.Concat(then...)
	return append(filter{{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jf: uint8(len(body))}}, body...)
}

// restrictCalls holds for this thread and its children, under QEMU's own filter.
func restrictCalls() error {
	const is, x32 = unix.BPF_JEQ, 0x40000000
	allow := answer(unix.SECCOMP_RET_ALLOW)
	calls := when(unix.BPF_JGE, x32, fail(unix.ENOSYS))
	for _, call := range unneeded {
		calls = append(calls, when(is, call, fail(unix.ENOSYS))...)
	}
	program := slices.Concat(load(architecture), when(is, unix.AUDIT_ARCH_X86_64, load(number), calls,
		// QEMU opens nothing but its guest's memory with O_RDWR alone. Before 8.2 it insists on that even for a private
		// mapping, and one VMM could then change what all forks start from. An error of 0 does nothing, and returns MemoryFD.
		when(is, unix.SYS_OPENAT, load(third), when(is, unix.O_RDWR, fail(MemoryFD)), allow),
		// Other modes, and file systems' own ioctls, take room past a file's end, which RLIMIT_FSIZE does not see.
		when(is, unix.SYS_FALLOCATE, load(second), when(is, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, allow), when(is, 0, allow), fail(unix.EOPNOTSUPP)),
		when(is, unix.SYS_IOCTL, load(second), filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xff00}},
			when(is, kvmIoctls, allow), when(is, terminalIoctls, allow), fail(unix.ENOTTY)),
		allow,
	), answer(unix.SECCOMP_RET_KILL_PROCESS))
	header := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(header))); errno != 0 {
		return errno
	}
	return nil
}

// The kinds of ioctl that QEMU needs. It has no terminal, but FIONBIO is among those.
const kvmIoctls, terminalIoctls = 0xae << 8, 'T' << 8
