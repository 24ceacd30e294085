// Package remedy words the advice that several errors about the machine share.
package remedy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/plain"
)

// Setup returns the command that prepares this machine, as it can be pasted.
func Setup() string {
	program := "forkpen"
	// sudo has a PATH of its own.
	if self, err := os.Executable(); err == nil && filepath.Base(self) == program && !slices.Contains([]string{"/usr/bin", "/usr/local/bin"}, filepath.Dir(self)) {
		program = plain.ShellWord(self)
	}
	if os.Geteuid() == 0 {
		return program + " setup --user root"
	}
	return "sudo " + program + " setup"
}

func sysctlIs(name, value string) bool {
	data, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(data)) == value
}

// AppArmorRestricts reports whether a program needs a profile to use a user namespace, as on Ubuntu 24.04.
func AppArmorRestricts() bool { return sysctlIs("kernel.apparmor_restrict_unprivileged_userns", "1") }

// UserNamespacesOff returns the way out if the administrator has turned them off, and otherwise "".
func UserNamespacesOff() string {
	switch {
	case sysctlIs("kernel.unprivileged_userns_clone", "0"):
		return "run forkpen as root, or allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case sysctlIs("user.max_user_namespaces", "0"):
		return "allow user namespaces with `sudo sysctl user.max_user_namespaces=15000`"
	}
	return ""
}

// Namespaces returns the likely way out when the kernel refuses them.
func Namespaces() string {
	if off := UserNamespacesOff(); off != "" {
		return off
	} else if AppArmorRestricts() {
		return "AppArmor keeps them from ordinary users here, until forkpen has a profile; run: " + Setup()
	}
	return "a container must be privileged, or have CAP_SYS_ADMIN and CAP_NET_ADMIN and no seccomp or AppArmor profile"
}

// HasSystemd reports whether systemd manages this machine.
func HasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}
