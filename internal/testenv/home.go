package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/keeper"
)

// A Home is a FORKPEN_HOME that has the built-in templates, and the way to run
// forkpen on it.
type Home struct {
	Dir string
	// Wrap, if set, goes before each command line, to run it as another user, say.
	Wrap []string
	// Settings are added to its environment.
	Settings []string
	// Program is the forkpen to run.
	Program string
}

// NewHome fills dir from the seed.
func NewHome(dir string) (*Home, error) { return homeFrom(Seed(), dir) }

// NewAgentHome is NewHome with the template dev too, and with Claude Code and Rust on that.
func NewAgentHome(dir string) (*Home, error) { return homeFrom(Seed()+"-agent", dir) }

// NewVMHome is NewHome with the template docker too, and with a kernel. Its VMs are emulated.
func NewVMHome(dir string) (*Home, error) {
	h, err := homeFrom(filepath.Dir(Kernel()), dir)
	h.Settings = []string{"FORKPEN_ALLOW_EMULATION=1", "FORKPEN_NO_KVM=1"}
	return h, errors.Join(err, os.Symlink(Kernel(), filepath.Join(dir, "kernel")))
}

func homeFrom(seed, dir string) (*Home, error) {
	images, err := filepath.Glob(filepath.Join(seed, "blobs", "sha256", "*"))
	blobs := filepath.Join(dir, "blobs", "sha256")
	err = errors.Join(err, os.MkdirAll(blobs, 0o700), CopyFile(filepath.Join(seed, "forkpen.db"), filepath.Join(dir, "forkpen.db"), 0o600))
	for _, image := range images {
		err = errors.Join(err, os.Symlink(image, filepath.Join(blobs, filepath.Base(image))))
	}
	return &Home{Dir: dir, Program: Bin("forkpen")}, err
}

// KeepOnlyBase removes the other templates, whose gigabytes would be in a backup.
func (h *Home) KeepOnlyBase() error {
	for _, line := range []string{"rm code-interpreter-v1", "rm desktop", "rm browser", "rm docker", "prune"} {
		if out, err := h.Command(strings.Fields("template " + line)...).CombinedOutput(); err != nil && line != "rm desktop" && line != "rm docker" { // not all tests have those
			return fmt.Errorf("forkpen template %s: %w: %s", line, err, out)
		}
	}
	return nil
}

// CopyFile copies a file to a new one.
func CopyFile(from, to string, mode os.FileMode) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// Command returns forkpen with these arguments, and none of the caller's own settings.
func (h *Home) Command(args ...string) *exec.Cmd {
	line := slices.Concat(h.Wrap, []string{h.Program}, args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(cleanEnv(), "FORKPEN_HOME="+h.Dir, "FORKPEN_LISTEN=127.0.0.1:0", "FORKPEN_CONFIG="+os.DevNull, "XDG_CONFIG_HOME="+h.Dir+".config")
	cmd.Env = append(cmd.Env, h.Settings...)
	return cmd
}

// Env returns what `forkpen env` exports, as NAME=VALUE.
func (h *Home) Env() (env []string, _ error) {
	out, err := h.Command("env", "--json").Output()
	var variables map[string]string
	if err == nil {
		err = json.Unmarshal(out, &variables)
	}
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env, err
}

// A Server is a running `forkpen serve`.
type Server struct {
	// Client is on its local socket.
	Client *client.Client
	URL    string
	PID    int

	process *os.Process
	exited  chan struct{}
}

// Serve starts a server, which logs to the home's server.log, and waits until it is ready.
func (h *Home) Serve(flags ...string) (*Server, error) {
	s, err := h.spawn(append([]string{"serve"}, flags...))
	if err != nil {
		return nil, err
	}
	if s.Client, err = client.New(client.Options{Home: h.Dir}); err != nil {
		return nil, err
	}
	for {
		if status, err := s.Client.Status(context.Background()); err == nil {
			s.URL, s.PID = status.URL, status.PID
			return s, nil
		}
		select {
		case <-s.exited:
			log := h.Log()
			return nil, fmt.Errorf("the server exited: %s", log[max(len(log)-2000, 0):])
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// spawn starts forkpen, which logs to the home's server.log.
func (h *Home) spawn(args []string) (*Server, error) {
	log, err := os.OpenFile(filepath.Join(h.Dir, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := h.Command(args...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{PID: cmd.Process.Pid, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	return s, nil
}

// Stop sends the server a signal and waits until it has gone.
func (s *Server) Stop(signal syscall.Signal) {
	_ = s.process.Signal(signal)
	<-s.exited
}

// Log returns all that the home's servers have logged.
func (h *Home) Log() string {
	data, _ := os.ReadFile(filepath.Join(h.Dir, "server.log"))
	return string(data)
}

// Shutdown ends all that runs on the home.
func (h *Home) Shutdown() error {
	if out, err := h.Command("shutdown", "--delete").CombinedOutput(); err != nil {
		return fmt.Errorf("forkpen shutdown: %w: %s", err, out)
	}
	return nil
}

// Cgroup returns the subtree of the home's keeper, or nil.
func (h *Home) Cgroup() *cgroup.Group {
	var info keeper.Info
	data, _ := os.ReadFile(filepath.Join(h.Dir, "node", "keeper.cgroup"))
	_ = json.Unmarshal(data, &info)
	return info.Cgroup
}

// Memory returns a field of a process's /proc/PID/status, such as VmRSS, in bytes.
func Memory(pid int, field string) (int64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), field+":")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}

// PeakGrowth returns by how much a process's memory rose, at most, during work.
func PeakGrowth(pid int, work func() error) (int64, error) {
	// This resets the high-water mark.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0); err != nil {
		return 0, err
	}
	before, err := Memory(pid, "VmRSS")
	if err == nil {
		err = work()
	}
	peak, peakErr := Memory(pid, "VmHWM")
	return peak - before, errors.Join(err, peakErr)
}
