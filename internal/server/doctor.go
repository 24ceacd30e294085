package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/image/debian"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/remedy"
)

// A Finding is one thing that Doctor looked at.
type Finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	// Detail says what was found and, if it is not OK, what mends it.
	Detail string `json:"detail"`
}

// Doctor finds out what this machine can enforce for this user, by trying: it
// starts a keeper of its own and boots a guest, away from any running server.
func Doctor(ctx context.Context, config Config) (findings []Finding) {
	h := config.Home
	note := func(check string, err error, format string, args ...any) bool {
		detail := fmt.Sprintf(format, args...)
		if err != nil {
			detail = err.Error()
		}
		findings = append(findings, Finding{check, err == nil, detail})
		return err == nil
	}
	release, err := checkKernel()
	note("kernel", err, "Linux %s on %s", release, runtime.GOARCH)
	note("base template", debian.Check(), "this machine can build it")
	runtimePath, agent, err := findPrograms()
	programs := note("programs", err, "they are in %s", filepath.Dir(agent))
	_, err = os.Stat(beside("forkpen-micro"))
	note("micro runtime", err, "its worker is there too")
	free, err := checkHome(h)
	if !note("home", err, "%s, with %d GiB free", h, free>>30) {
		return findings
	}

	dir, err := os.MkdirTemp(string(h), "doctor-")
	if err != nil {
		note("namespaces", err, "")
		return findings
	}
	defer os.RemoveAll(dir)
	k := keeper.NewClient(dir)
	defer k.Quit(context.WithoutCancel(ctx)) //nolint:errcheck // it also ends by itself, once unused
	info, err := k.Ensure(ctx)
	if !note("namespaces", err, "sandboxes get their own, with no route to the host's network") {
		return findings
	}
	version := 1
	if err = nil; info.Cgroup == nil {
		err = fmt.Errorf("not enforced: %s.\n%s\nOr go without them: `forkpen serve --no-limits`", info.NoCgroup, cgroupRemedy())
	} else if info.Cgroup.V2 {
		version = 2
	}
	note("CPU and memory limits", err, "enforced, with cgroup v%d", version)
	if quota, why := disk.Quota(); info.OneUser != "" {
		note("workspaces and volumes", errors.New(info.OneUser), "")
	} else if why != "" {
		note("workspaces and volumes", nil, "their quotas are %s, not hard, because %s", quota, why)
	} else {
		note("workspaces and volumes", nil, "their quotas are hard")
	}
	if !programs {
		return findings
	}
	s, err := site.Open(site.Config{Dir: dir, Keeper: k, Agent: agent, NoLimits: true})
	if err != nil {
		note("gVisor", err, "")
		return findings
	}
	took, err := tryGuest(ctx, s, runtimePath)
	note("gVisor", err, "booted a guest in %d ms; it holds the limits on processes and disk", took.Milliseconds())
	return append(findings, config.examineVMs(ctx, s))
}

func checkKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && major*100+minor < 510 {
		return release, fmt.Errorf("the kernel is Linux %s; upgrade it to 5.10 or later", release)
	}
	return release, nil
}

func checkHome(h home.Home) (free int64, err error) {
	if err := prepareHome(h); err != nil {
		return 0, err
	}
	if free, _, err = hostfs.Space(string(h)); err == nil && free < 1<<30 {
		err = fmt.Errorf("%s has %d MiB free, and the base template alone takes about 550; free space, or set FORKPEN_HOME", h, free>>20)
	}
	return free, err
}

func emptyImage(s *site.Site) string { return filepath.Join(s.Dir, "empty") }

// tryGuest boots an empty image, which is enough for the agent to answer.
func tryGuest(ctx context.Context, s *site.Site, runtime string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	empty := emptyImage(s)
	if err := image.WriteEmpty(empty); err != nil {
		return 0, err
	}
	d, err := gvisor.New(s, runtime)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	g, err := d.Start(ctx, "doctor", driver.Spec{Image: empty, CPUMillis: 1000, Memory: 128 << 20, Disk: 16 << 20, Processes: 16})
	if err != nil {
		return 0, err
	}
	defer d.Destroy(ctx, "doctor") //nolint:errcheck // the keeper ends next
	link, err := gateway.Attach(g.Link(), gateway.Nowhere{})
	if err != nil {
		return 0, err
	}
	defer link.Close()
	if _, err := (guestclient.Client{Open: link.DialAgent}).Hello(ctx, ""); err != nil {
		return 0, err
	}
	return time.Since(start), g.Activate()
}

// cgroupRemedy says how this user can get a cgroup on this machine.
func cgroupRemedy() string {
	switch {
	case os.Geteuid() == 0:
		return "Run forkpen in a cgroup of its own that it may write, with the cpu, memory and pids controllers."
	case !cgroup.IsV2():
		return "This machine has cgroup v1, which is not delegated to ordinary users: run forkpen as root."
	case !remedy.HasSystemd():
		return "This machine has no systemd to delegate a cgroup: run forkpen as root."
	}
	return "To have systemd give this user a cgroup, run: " + remedy.Setup()
}
