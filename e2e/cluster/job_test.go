//go:build cluster

package cluster

import (
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// testJob kills the replica that runs a job, between one trial's end and the next one's. Its successor has an empty home.
func testJob(t *testing.T, r *release) {
	task := t.TempDir()
	for name, text := range map[string]string{
		"task.toml":              "[environment]\nnetwork_mode = \"no-network\"\nmemory_mb = 256\n",
		"instruction.md":         "Make /tmp/done.",
		"environment/Dockerfile": "FROM base\nUSER root\n",
		"tests/test.sh":          "#!/bin/sh\nif [ -f /tmp/done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
	} {
		writeFile(t, filepath.Join(task, name), []byte(text))
	}
	// Each trial's agent waits here until it is let through.
	var waiting atomic.Int32
	pass := make(chan struct{})
	serveSite(t, "turnstile.test", func(_ http.ResponseWriter, req *http.Request) {
		waiting.Add(1)
		defer waiting.Add(-1)
		select {
		case <-pass:
		case <-req.Context().Done():
		}
	})
	victim, survivor := replicaPods[0], r.clientOf("http://"+r.address(replicaPods[1], "7411"))
	await := func(wanted func(*client.Job) bool) (job *client.Job) {
		t.Helper()
		kube.Eventually(t, func() (err error) {
			if job, err = survivor.Job(t.Context(), "tough"); err == nil && !wanted(job) {
				err = fmt.Errorf("%d agents wait, and the job is %v", waiting.Load(), job)
			}
			return err
		})
		return job
	}

	r.remotely("http://"+r.address(victim, "7411"), "job", "run", task, "--detach", "--name=tough", "--attempts=3", "--concurrency=1", "--retries=0",
		"--allow=turnstile.test", "--agent=curl -sf http://turnstile.test && touch /tmp/done")
	await(func(*client.Job) bool { return waiting.Load() == 1 })
	pass <- struct{}{}
	await(func(j *client.Job) bool { return j.Finished == 1 && j.Running == 1 && waiting.Load() == 1 })

	// A pod that is being deleted is not restarted, and its preStop hook keeps SIGTERM away until the kill.
	servers, before := r.Processes(victim, "/usr/bin/forkpen\x00serve"), r.Get("pod/"+victim, "{.metadata.uid}")
	equal(t, len(servers), 1)
	r.Kubectl("delete", "pod", victim, "--wait=false")
	for pid := range servers {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	sb := must(survivor.Create(t.Context(), client.CreateOptions{}))(t)
	equal(t, sh(t, sb, "echo served"), "served")
	check(t, sb.Delete(t.Context()))

	close(pass)
	job := await(func(j *client.Job) bool { return j.State != "running" })
	equal(t, fmt.Sprint(job.State, " ", job.Finished, " ", job.Passed), "done 3 3")
	r.awaitRollout()
	equal(t, r.Get("pod/"+victim, "{.metadata.uid}") != before, true)
	kube.Eventually(t, func() error {
		if left := r.guests(nodePods[0]) + r.guests(nodePods[1]); left > 0 {
			return fmt.Errorf("%d sandboxes are left", left)
		}
		return nil
	})
}
