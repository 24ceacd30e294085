//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// leastPrivilege is the least that all but hard quotas work with. Those need loop devices, which only a privileged container may open.
const leastPrivilege = `
      seccompProfile: {type: Unconfined} # the runtime's own forbids pivot_root
      appArmorProfile: {type: Unconfined} # the runtime's own forbids mounts
      capabilities:
        drop: [ALL]
        add: [
          SYS_ADMIN, # namespaces and mounts, and to make the container's cgroup writable
          NET_ADMIN, # the interface in the keeper's own network namespace
          SETUID, SETGID, SETFCAP, # the maps of gVisor's user namespaces
          SYS_CHROOT, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, # to save and restore a disk's files, whoever owns them
        ]`

const serverPod = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: home}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: server}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  volumes: [{name: home, persistentVolumeClaim: {claimName: home}}]
  containers:
  - name: forkpen
    image: ` + kube.Forkpen + `
    args: [serve, --pool-size=0]
    resources: {requests: {cpu: 100m}, limits: {cpu: 1500m, memory: 2Gi}}
    volumeMounts: [{name: home, mountPath: /var/lib/forkpen}]
    startupProbe: {exec: {command: [forkpen, status]}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 60}
    # Sandboxes end with the container, so they are paused first.
    lifecycle: {preStop: {exec: {command: [forkpen, shutdown]}}}
    securityContext:
      readOnlyRootFilesystem: true`

func TestServerInAPod(t *testing.T) {
	t.Run("least privilege", func(t *testing.T) { testPod(t, leastPrivilege, false) })
	t.Run("privileged", func(t *testing.T) { testPod(t, "\n      privileged: true", true) })
}

// A lonePod is a pod that runs a whole server.
type lonePod struct {
	*kube.Namespace
	t *testing.T
}

func (p lonePod) forkpen(line string, more ...string) string {
	p.t.Helper()
	return p.Exec("server", append(strings.Fields("forkpen "+line), more...)...)
}

func (p lonePod) try(sandbox, script string) (string, error) {
	return p.Try("exec", "server", "--", "forkpen", "exec", sandbox, "--", "sh", "-ec", script)
}

func (p lonePod) sh(sandbox, script string) string {
	p.t.Helper()
	out, err := p.try(sandbox, script)
	check(p.t, err)
	return out
}

func testPod(t *testing.T, security string, hardQuota bool) {
	p := lonePod{kube.NewNamespace(t), t}
	p.NewHome("home")
	p.Apply(serverPod + security)
	p.Wait("pod/server", "condition=Ready")

	p.forkpen("create --name scratch --cpu 0.25 --memory 256MiB")
	equal(t, p.sh("scratch", `python -c 'print(6 * 7)'`), "42")
	p.checkLimits()
	sleeper := p.sh("scratch", "sleep 1000 >/dev/null 2>&1 & echo $!")
	p.forkpen("pause scratch")
	equal(t, len(p.Processes("server", "runsc-sandbox")), 0)
	p.forkpen("resume scratch")
	equal(t, p.sh("scratch", "cat /proc/"+sleeper+"/comm"), "sleep")

	p.forkpen("create --name work --durable --disk 64MiB --memory 256MiB")
	p.checkSnapshot()
	if hardQuota {
		_, err := p.try("work", "head -c 100M /dev/zero >big")
		refused(t, err, "No space left")
		p.sh("work", "rm big")
	} else {
		contains(t, p.forkpen("doctor"), "quotas are watched")
	}

	// A pod that is deleted pauses its sandboxes, and the next one has them.
	p.Kubectl("delete", "pod", "server")
	p.Apply(serverPod + security)
	p.Wait("pod/server", "condition=Ready")
	p.forkpen("resume scratch")
	equal(t, p.sh("scratch", "cat /proc/"+sleeper+"/comm"), "sleep")

	// The server is the first process, and so reaps a keeper.
	keepers := p.Processes("server", "/usr/bin/forkpen\x00keeper")
	equal(t, len(keepers), 1)
	for pid := range keepers {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
		kube.Eventually(t, func() error {
			if syscall.Kill(pid, 0) == nil {
				return errors.New("the keeper is not reaped")
			}
			return nil
		})
	}

	// A workspace's files outlive a container that is killed.
	p.forkpen("resume work")
	p.sh("work", "echo kept >note")
	servers := p.Processes("server", "/usr/bin/forkpen\x00serve")
	equal(t, len(servers), 1)
	for pid := range servers {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	p.Wait("pod/server", "jsonpath={.status.containerStatuses[0].restartCount}=1")
	p.Wait("pod/server", "condition=Ready")
	p.forkpen("start work")
	equal(t, p.sh("work", "cat note"), "kept")
}

func (p lonePod) checkLimits() {
	t := p.t
	sentries := p.Processes("server", "runsc-sandbox")
	equal(t, len(sentries), 1)
	for pid, below := range sentries {
		contains(t, below, "/forkpen-")
		throttled := func() (periods int) {
			groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
			check(t, err)
			for line := range strings.Lines(string(groups)) {
				if f := strings.Split(strings.TrimSpace(line), ":"); f[1] == "cpu" || f[1] == "cpu,cpuacct" {
					quota, err := os.ReadFile(filepath.Join("/sys/fs/cgroup", f[1], f[2], "cpu.cfs_quota_us"))
					check(t, err)
					equal(t, string(quota), "25000\n")
					stat, err := os.ReadFile(filepath.Join("/sys/fs/cgroup", f[1], f[2], "cpu.stat"))
					check(t, err)
					_, err = fmt.Sscanf(string(stat), "nr_periods %d\nnr_throttled %d", new(int), &periods)
					check(t, err)
				}
			}
			return periods
		}
		before := throttled()
		kube.Eventually(t, func() error {
			if p.sh("scratch", "timeout 1 sh -c 'while :; do :; done' || true"); throttled() == before {
				return errors.New("a busy sandbox is not held to its CPU limit")
			}
			return nil
		})
	}
	_, err := p.try("scratch", `exec python -c 'a = b"x" * (512 << 20)'`)
	refused(t, err, "out of memory")
}

// checkSnapshot has the server save and restore files that are not its own.
func (p lonePod) checkSnapshot() {
	p.sh("work", `sudo sh -ec 'mkdir -m 700 /d; echo saved >/d/f; mkfifo /d/p; chown -R 5:6 /d; chmod 6750 /d/f; rm /usr/bin/jq'`)
	snapshot := p.forkpen("snapshot create work")
	p.sh("work", "sudo rm -r /d")
	p.forkpen("rollback work", snapshot)
	p.forkpen("stop work")
	p.forkpen("start work")
	equal(p.t, p.sh("work", `sudo stat -c '%a %u:%g' /d/f; sudo cat /d/f; test ! -e /usr/bin/jq`), "6750 5:6\nsaved")
}
