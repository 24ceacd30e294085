package guest

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (a *agent) start(c call, req *pb.Start) error {
	var extra []uintptr
	if req.Joined {
		link, err := c.tcp.File()
		if err != nil {
			return err
		}
		defer link.Close()
		extra, req.Follow = []uintptr{link.Fd()}, nil
	}
	// A call that was waiting for a thaw when the guest was saved is in every copy of it.
	cmd, err := a.launch(req, func() bool { return a.dropped(c) }, extra...)
	if err != nil {
		return err
	}
	// The reader comes first, so that no output is dropped before it attaches.
	var r *reader
	if req.Follow != nil {
		req.Follow.Offset, req.Follow.OnlyNew = 0, false
		r, _ = cmd.output.follow(req.Follow) // only an offset can be wrong
	}
	go a.commands.supervise(cmd, time.Duration(req.TimeoutMs)*time.Millisecond)
	if r == nil {
		return c.Send(cmd.describe())
	}
	return cmd.stream(c, r)
}

// launch starts a command once commands are not frozen, unless it is by then
// unwanted. The caller must supervise it.
func (a *agent) launch(req *pb.Start, unwanted func() bool, extra ...uintptr) (*command, error) {
	a.commands.freezer.lockThawed()
	defer a.commands.freezer.mu.RUnlock()
	if unwanted != nil && unwanted() {
		return nil, net.ErrClosed
	}
	if len(req.Args) == 0 {
		return nil, fault.Invalid.Errorf("a command needs a program")
	}
	u, err := a.user(req.User)
	if err != nil {
		return nil, err
	}
	dir := a.resolve(req.Dir, u, req.FromHome)
	if !isDir(dir) {
		return nil, fault.Invalid.Errorf("the sandbox has no directory %q to run in", dir)
	}
	args := make([]string, len(req.Args))
	for i, arg := range req.Args {
		args[i] = string(arg)
	}
	env := a.environment(u, req)
	program, err := findProgram(args[0], dir, env["PATH"])
	if err != nil {
		return nil, err
	}

	streams, err := openStreams(req, u)
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	cmd := newCommand(req, args, dir, u, streams, &a.commands.spare)
	err = a.commands.spawn(cmd, program, args, &syscall.ProcAttr{
		Dir:   dir,
		Env:   flatten(env),
		Files: append(streams.child[:], extra...),
		// A session of its own lets a timeout find its children, in any process group.
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: req.Terminal != nil, Credential: u.credential()},
	})
	streams.closeChild()
	if err != nil {
		streams.close()
		return nil, startError(args[0], dir, err)
	}
	return cmd, nil
}

// environment layers the user's, the base, the sandbox's and the command's
// variables, the later winning.
func (a *agent) environment(u user, req *pb.Start) map[string]string {
	env := map[string]string{"PATH": defaultPath, "HOME": u.home, "USER": u.name, "LOGNAME": u.name, "SHELL": u.shell}
	if req.Terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	maps.Copy(env, a.trust.variables())
	maps.Copy(env, req.BaseEnv)
	maps.Copy(env, a.defaults.Load().Env)
	maps.Copy(env, req.Env)
	a.findDriver(env)
	if profileResetsPath() {
		env[pathVariable] = env["PATH"]
	}
	return env
}

func flatten(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for key, value := range env {
		list = append(list, key+"="+value)
	}
	slices.Sort(list)
	return list
}

// findProgram searches the command's PATH, which exec.LookPath cannot.
func findProgram(name, dir, path string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, entry := range filepath.SplitList(path) {
		if !filepath.IsAbs(entry) {
			entry = filepath.Join(dir, entry)
		}
		file := filepath.Join(entry, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file, nil
		}
	}
	if strings.ContainsAny(name, " |;") {
		return "", fault.NoProgram.Errorf("%q: command not found in the sandbox; to have a shell read it, use: sh -c '...'", name)
	}
	return "", fault.NoProgram.Errorf("%q: command not found in the sandbox's PATH", name)
}

func startError(name, dir string, err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return fault.Conflict.Errorf("start %q: the sandbox is at its limit of processes; end some, or raise resources.processes", name)
	case errors.Is(err, syscall.E2BIG):
		return fault.TooLarge.Errorf("start %q: the arguments and environment are too long; pass the data in a file or on standard input", name)
	case errors.Is(err, syscall.ENOEXEC):
		return fault.NotExecutable.Errorf("cannot run %q: it is not a program for this machine, or is a script with no #! line", name)
	case errors.Is(err, syscall.EACCES):
		return fault.NotExecutable.Errorf("cannot run %q in %q: %w; a program needs `chmod +x`", name, dir, err)
	case errors.Is(err, syscall.ENOENT):
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if _, statErr := os.Stat(name); statErr == nil {
			return fault.NoProgram.Errorf("%q: its interpreter is not in the sandbox; check its first line, also for a Windows line end", name)
		}
		return fault.NoProgram.Errorf("%q: %w in the sandbox", name, err)
	}
	return fault.NotExecutable.Errorf("cannot run %q in %q: %w", name, dir, err)
}
