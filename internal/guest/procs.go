package guest

import (
	"iter"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// process is what /proc/PID/stat says.
type process struct {
	pid, parent, session int
	name                 string
	state                byte
	pages                int // resident
	ticks                int // of CPU time, in hundredths of a second
}

func readProcess(pid int) (process, bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	return parseProcess(pid, string(data))
}

func parseProcess(pid int, stat string) (process, bool) {
	open, shut := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	if open < 0 || shut < open {
		return process{}, false
	}
	fields := strings.Fields(stat[shut+1:]) // from the third field of proc_pid_stat(5)
	if len(fields) < 22 {
		return process{}, false
	}
	const kernelThread = 0x200000
	if flags, _ := strconv.Atoi(fields[6]); flags&kernelThread != 0 {
		return process{}, false
	}
	p := process{pid: pid, name: stat[open+1 : shut], state: fields[0][0]}
	p.parent, _ = strconv.Atoi(fields[1])
	p.session, _ = strconv.Atoi(fields[3])
	p.pages, _ = strconv.Atoi(fields[21])
	for _, field := range fields[11:13] {
		ticks, _ := strconv.Atoi(field)
		p.ticks += ticks
	}
	return p, true
}

// processes yields every live process but the agent.
func processes() iter.Seq[process] {
	return func(yield func(process) bool) {
		dir, err := os.Open("/proc")
		if err != nil {
			return
		}
		names, _ := dir.Readdirnames(0)
		_ = dir.Close()
		for _, name := range names {
			if pid, err := strconv.Atoi(name); err == nil && pid != 1 {
				if p, ok := readProcess(pid); ok && p.state != 'Z' && !yield(p) {
					return
				}
			}
		}
	}
}

// until repeats step until it reports true, for two seconds at most.
func until(step func() bool) {
	deadline := time.Now().Add(2 * time.Second)
	for !step() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}

// endSession kills what is left of a command, in whichever process groups a
// shell has put it, and waits until its ports and files are free.
func endSession(session int) {
	until(func() bool {
		_ = syscall.Kill(-session, syscall.SIGKILL)
		empty := true
		for p := range processes() {
			if p.session == session {
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
				empty = false
			}
		}
		return empty
	})
}

// reclaim is the guest's out-of-memory killer, which gVisor lacks. The host,
// which holds the limit, says when.
func (t *commands) reclaim() *pb.Reclaimed {
	var victim process
	for p := range processes() {
		if p.pages > victim.pages {
			victim = p
		}
	}
	if victim.pid == 0 {
		return &pb.Reclaimed{}
	}
	t.mu.Lock()
	if cmd := t.running[victim.session]; cmd != nil {
		cmd.reclaimed.Store(true)
	}
	_ = syscall.Kill(victim.pid, syscall.SIGKILL)
	t.mu.Unlock()
	until(func() bool {
		p, ok := readProcess(victim.pid)
		return !ok || p.state == 'Z'
	})
	return &pb.Reclaimed{Pid: int32(victim.pid), Name: text(victim.name)}
}
