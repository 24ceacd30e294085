package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// A hierarchy is a mount of cgroups.
type hierarchy struct{ dir, kind, options string }

func hierarchies() (found []hierarchy, _ error) {
	table, err := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); strings.HasPrefix(f[2], "cgroup") && filepath.Dir(f[1]) == "/sys/fs/cgroup" {
			found = append(found, hierarchy{f[1], f[2], f[3]})
		}
	}
	return found, err
}

// Only the thread that asks gets a cgroup namespace, and nsenter looks at the main one.
func init() {
	if os.Getenv(roleVar) == roleInit {
		runtime.LockOSThread()
	}
}

// reap is the first process of the namespaces. It furnishes them, and then ends when its child does.
func reap() error {
	state := os.Getenv(stateVar)
	mounts, err := hierarchies()
	if err = errors.Join(err, joinCgroups(state)); err == nil {
		err = syscall.Unshare(syscall.CLONE_NEWCGROUP)
	}
	if err != nil {
		return fmt.Errorf("enter the cluster's cgroups: %w", err)
	}
	script := furnishing
	for _, h := range mounts {
		options, _, _ := strings.Cut(h.options, ",release_agent=")
		script += fmt.Sprintf("mkdir %[1]s; mount -t %[2]s -o %[3]s cgroup %[1]s\n", h.dir, h.kind, options)
	}
	if _, err := output(nil, "sh", "-euc", script+wiring, "sh", state); err != nil {
		return err
	}

	child := again(roleBoot, os.Environ())
	if err := child.Start(); err != nil {
		return err
	}
	for {
		var status syscall.WaitStatus
		if pid, err := syscall.Wait4(-1, &status, 0, nil); pid == child.Process.Pid {
			os.Exit(status.ExitStatus())
		} else if err != nil && err != syscall.EINTR {
			return err
		}
	}
}

// furnishing makes the mounts, from the state directory $1.
const furnishing = `
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 run /run
mkdir -p "$1/lib/tmp" "$1/log" ` + configDir + `
chmod 1777 "$1/lib/tmp"
mount --bind "$1/lib" /var/lib
mount --bind "$1/log" ` + logDir + `
mount --make-shared /run
mount --make-shared /var/lib

cover() { # FILE TEXT
	stand_in=$(mktemp -p ` + configDir + `)
	echo "$2" >"$stand_in"
	chmod 644 "$stand_in"
	if [ ! -e "$1" ]; then # a link into the /run that is now hidden
		install -D "$stand_in" "$(readlink -m "$1" | grep ^/run/)"
	fi
	mount --bind -o ro "$stand_in" "$1"
}
echo ` + Node + ` >/proc/sys/kernel/hostname
cover /etc/resolv.conf "nameserver ` + ServerAddress + `"

# Only the network's settings are the namespace's own. The kubelet is shown the values that it would write.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /proc/sys/kernel/keys/root_maxkeys 1000000
cover /proc/sys/kernel/keys/root_maxbytes 25000000

umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 cgroup /sys/fs/cgroup
`

// wiring makes the network. The set "cut" has the pods that reach nothing but their node.
const wiring = `
ip link set lo up
ip link add ` + bridge + ` address 02:00:00:00:00:01 type bridge
ip address add ` + NodeAddress + `/16 dev ` + bridge + `
ip address add ` + ServerAddress + `/16 dev ` + bridge + `
ip link set ` + bridge + ` up
ip route add ` + serviceRange + ` dev ` + bridge + ` src ` + NodeAddress + `
echo 1 >/proc/sys/net/ipv4/ip_forward
# A pod's answer to another must pass the rules of Services too. This file needs the module br_netfilter.
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
nft -f - <<END
table bridge tests {
	set cut { type ipv4_addr; }
	chain sent { type filter hook prerouting priority -300; ip saddr @cut ip daddr != ` + NodeAddress + ` drop; }
	chain received { type filter hook postrouting priority 300; ip daddr @cut ip saddr != ` + NodeAddress + ` drop; }
}
END
`
