package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// These tests are about GPUs, and need none.

var oneGPU = client.CreateOptions{Resources: client.Resources{GPUs: 1}}

func TestNoGPU(t *testing.T) {
	for name, c := range map[string]struct {
		settings []string
		why      string
	}{
		"off":     {nil, "GPUs are off on this server"},
		"missing": {[]string{"FORKPEN_GPUS=all", "FORKPEN_CDI_DIR=" + t.TempDir()}, "there is no GPU"},
	} {
		t.Run(name, func(t *testing.T) {
			r, on := newRig(t), c.settings != nil
			r.Settings = c.settings
			check(t, r.start("--pool-size=0"))
			workspace := client.CreateOptions{Name: "trainer", Contract: "{resources: {gpus: 1}, state: {disk: durable}}"}
			refused(t, second(r.api.Create(t.Context(), workspace)), client.NoGPU, "resources.gpus is 1", c.why)
			r.cli(t, "run", "--gpus", "1", "--", "true").fails(t, 125, c.why)
			contains(t, strings.Join(must(r.api.CheckContract(t.Context(), workspace.Contract))(t).Problems, "\n"), c.why)

			status := r.status(t)
			equal(t, [3]int{status.GPUs, status.Sandboxes, status.Queued}, [3]int{})
			equal(t, strings.Contains(strings.Join(status.Warnings, "\n"), "no sandbox can have a GPU"), on)
			doctor := r.cli(t, "doctor").stdout
			equal(t, strings.Contains(doctor, "ok    GPUs: off"), !on)
			equal(t, strings.Contains(doctor, "FAIL  GPUs") || strings.Contains(doctor, "FAIL  NVIDIA driver"), on)
			equal(t, r.cli(t, "ls", "--all", "--quiet").ok(t), "")
			equal(t, len(r.used(t, client.UsageOptions{}).meters), 0)
			check(t, r.Holds(0))
			check(t, r.stores(0, 0))
			r.cli(t, "run", "--gpus", "0", "--name", "trainer", "--", "true").ok(t)
		})
	}
}

func TestGPUTerms(t *testing.T) {
	ctx, r := t.Context(), serve(t, "--pool-size=0")
	create := func(h holder, terms string) error {
		return second(h.Create(ctx, client.CreateOptions{Contract: terms}))
	}
	ceiling := func(name, text string) string { return writeFile(t, filepath.Join(t.TempDir(), name), text) }

	r.cli(t, "tenant", "create", "plain", "--ceiling", ceiling("plain.yaml", "resources: {cpu: 4}")).ok(t)
	refused(t, create(r.keyOf(t, "plain", client.KeyOptions{}), "resources: {gpus: 1}"), client.Denied, "resources.gpus is 1, and the ceiling of tenant plain is 0")

	r.cli(t, "tenant", "create", "lab", "--ceiling", ceiling("lab.yaml", "resources: {gpus: 4}"), "--max-gpus", "2").ok(t)
	equal(t, must(r.server.Client.Tenant(ctx, "lab"))(t).Quota.GPUs, 2)
	lab := r.keyOf(t, "lab", client.KeyOptions{})
	refused(t, create(lab, "resources: {gpus: 5}"), client.Denied, "the ceiling of tenant lab is 4")
	refused(t, create(lab, "resources: {gpus: 3}"), client.OverQuota, "3 of its quota.gpus, which is 2")
	refused(t, create(lab, "resources: {gpus: 2}"), client.NoGPU)
	refused(t, create(lab, "{resources: {gpus: 1}, state: {idle: {then: pause}}}"), client.Unsupported, "state.idle.then", "use stop")
	refused(t, create(lab, "{resources: {gpus: 1}, state: {on_timeout: pause}}"), client.Unsupported, "state.on_timeout", "use stop")
	refused(t, create(lab, "{resources: {gpus: 1}, budget: {cost: 5}}"), client.Unsupported, "no price for gpu")
	// A ceiling allows GPUs, and gives none unasked.
	equal(t, must(lab.Create(ctx, client.CreateOptions{}))(t).Resources.GPUs, 0)

	contains(t, r.cli(t, "contract", "explain", ceiling("c.yaml", "{resources: {gpus: 2}, state: {disk: durable}}")).ok(t), "2 GPUs", "stopped")
	r.cli(t, "job", "run", testenv.Path("examples", "tasks", "version-ranges"), "--agent", "oracle", "--out", t.TempDir(), "--contract", ceiling("job.yaml", "resources: {gpus: 1}")).
		fails(t, 125, "a job's contract cannot have resources.gpus")
	r.cli(t, "create", "--gpus", "half").fails(t, 125, "--gpus")
	r.cli(t, "serve", "--check", "--gpu-driver-abi", "latest").fails(t, 125, "--gpu-driver-abi takes the version of a driver")
}
