package guest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// bind must not fail for what a user has done to the files: the sandbox could never wake again.
func (a *agent) bind(c call, b *pb.Bind) error {
	a.machine.releaseDisk()
	dir, first := b.Workdir, a.defaults.Load().dir == "" && !a.reused
	u, err := lookupUser(b.User)
	if dir == "" {
		dir = u.start()
	}
	if err == nil {
		if err = makeDirs(dir, u); err != nil {
			err = fmt.Errorf("make the working directory: %w", err)
		}
	}
	if err != nil && first {
		return err
	}
	if pem := a.toTrust.Load(); pem != nil {
		a.trust.install(*pem)
	}
	for _, e := range b.Edits {
		if done, err := applyEdit(e); done {
			a.edited.Store(e.Path, e)
		} else if first && noRoom(err) {
			return err
		}
	}
	a.defaults.Store(&defaults{b, dir})
	if slices.ContainsFunc(b.Services, (*pb.Service).GetOnce) {
		a.publishEnvironment(b.Env)
	}
	if err := a.commands.freezer.thaw(); err != nil {
		return err
	}
	if b.Intercepted {
		a.trustInJava(b.Env["PATH"], true)
	}
	bound := &pb.Bound{}
	if b.Hook != "" {
		bound.HookFailure = a.runHook(b.Hook)
	}
	a.setServices(b.Services)
	return c.Send(bound)
}

func (a *agent) publishEnvironment(own map[string]string) {
	env := map[string]string{}
	maps.Copy(env, a.trust.variables())
	maps.Copy(env, own)
	a.findDriver(env)
	const draft = wire.EnvironmentFile + ".new"
	if os.RemoveAll(draft) == nil && os.WriteFile(draft, []byte(strings.Join(append(flatten(env), ""), "\x00")), 0o644) == nil {
		_ = syscall.Rename(draft, wire.EnvironmentFile)
	}
}

// applyEdit does what it can: the file is the user's.
func applyEdit(e *pb.Edit) (done bool, _ error) {
	text, err := readSmall(e.Path)
	if text != e.Old || (err == nil) != (e.Old != "") {
		return false, nil
	}
	if err = os.MkdirAll(filepath.Dir(e.Path), 0o755); err == nil {
		err = os.WriteFile(e.Path, []byte(e.New), 0o644)
	}
	return err == nil, err
}

func (a *agent) unbind() error {
	until(func() bool {
		_ = syscall.Kill(-1, syscall.SIGKILL)
		for range processes() {
			return false
		}
		return true
	})
	a.trustInJava(a.defaults.Load().Env["PATH"], false)
	for _, value := range a.edited.Range {
		if e := value.(*pb.Edit); e.Old != "" {
			_, _ = applyEdit(&pb.Edit{Path: e.Path, Old: e.New, New: e.Old})
		} else if text, _ := readSmall(e.Path); text == e.New {
			_, _ = os.Remove(e.Path), os.Remove(filepath.Dir(e.Path))
		}
	}
	return a.trust.remove()
}
