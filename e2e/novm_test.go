package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/forkpen/forkpen/client"
)

// TestWhatVMsNeed runs where there are none. Its QEMU only says its version.
func TestWhatVMsNeed(t *testing.T) {
	t.Parallel()
	r, qemu := newRig(t), filepath.Join(t.TempDir(), "qemu")
	r.Settings = []string{"FORKPEN_QEMU=" + qemu, "FORKPEN_NO_KVM=1"}
	check(t, os.RemoveAll(filepath.Join(r.Dir, "kernel")))
	check(t, r.start("--pool-size=0"))
	lacks := func(parts ...string) {
		t.Helper()
		r.cli(t, "run", "--isolation", "vm", "--", "true").fails(t, 125, parts...)
		refused(t, second(r.api.Create(t.Context(), client.CreateOptions{Contract: "isolation: vm\n" + workspace})), client.Unsupported, parts...)
		contains(t, r.cli(t, "contract", "check", writeFile(t, qemu+".yaml", "isolation: vm")).stdout, parts...)
		contains(t, r.cli(t, "doctor").stdout, append(parts, "FAIL  virtual machines")...)
		check(t, r.Holds(0))
		check(t, r.stores(0, 0))
	}
	version := func(v string) {
		check(t, os.WriteFile(qemu, []byte("#!/bin/sh\necho QEMU emulator version "+v), 0o755))
	}
	lacks("needs QEMU", "qemu-system-x86")
	version("6.2.0")
	lacks("needs a kernel", "forkpen kernel install")

	kernel := make([]byte, 0x1000)
	r.cli(t, "kernel", "install", writeFile(t, qemu+".kernel", string(kernel))).fails(t, 125, "neither a Debian package")
	copy(kernel[0x202:], "HdrS")
	copy(kernel[0x20e:], "\x00\x01")
	copy(kernel[0x300:], "6.1.0-own (")
	contains(t, r.cli(t, "kernel", "install", writeFile(t, qemu+".kernel", string(kernel))).ok(t), "Linux 6.1.0-own")
	lacks("QEMU 7.2 or later", "6.2.0")
	version("7.2.0")
	lacks("needs KVM", "--allow-emulation", "no security boundary")
}

func TestWhatVMsCannotHave(t *testing.T) {
	for contract, key := range map[string]string{
		"mounts: [{volume: data, path: /data}]": "mounts: volume data",
		"mounts: [{host: /srv, path: /data}]":   `mounts: folder "/srv"`,
		"resources: {gpus: 1}":                  "resources.gpus",
		"evidence: {executions: true}":          "evidence.executions",
	} {
		refused(t, second(shared.api.Create(t.Context(), client.CreateOptions{Contract: "isolation: vm\n" + contract})), client.Unsupported, key+" cannot be had with isolation: vm")
	}
}

func TestCeilingsThatNameTwoIsolations(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := serve(t)
	r.cli(t, "tenant", "set", "default", "--ceiling", writeFile(t, dir+"/tenant.yaml", "isolation: gvisor")).ok(t)
	r.server.Stop(syscall.SIGTERM)
	check(t, r.start("--ceiling", writeFile(t, dir+"/server.yaml", "isolation: vm")))
	refused(t, second(r.api.Create(t.Context(), client.CreateOptions{})), client.Denied, "isolation is gvisor, and the ceiling of the server is vm")
}
