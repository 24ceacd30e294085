package sandbox

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// nodeSetup is what a guest is told each time that it becomes the sandbox's.
func (s *Service) nodeSetup(sb store.Sandbox, setup store.Setup) *nodev1.Setup {
	out := &nodev1.Setup{User: setup.User, Workdir: setup.Workdir, Env: map[string]string{}, Hook: sb.Contract.State.OnWake}
	maps.Copy(out.Env, setup.Env)
	s.addNetwork(out, sb.Contract)
	out.Env["FORKPEN_SANDBOX_ID"] = sb.ID
	if setup.Inert {
		out.Hook, out.Intercepted = "", false // for that, the agent would run the guest's keytool
		return out
	}
	if setup.Start != "" {
		out.Services = append(out.Services, &nodev1.Service{Name: startService, Command: setup.Start, Once: true})
	}
	for _, v := range sb.Contract.Services {
		out.Services = append(out.Services, &nodev1.Service{Name: v.Name, Command: v.Command, Dir: v.Dir, User: v.User})
	}
	return out
}

func shapeOf(sb store.Sandbox) *nodev1.Shape {
	r := sb.Contract.Resources
	return &nodev1.Shape{Image: sb.Image, CpuMillis: r.CPUMillis(), Memory: int64(r.Memory), Disk: int64(r.Disk), Processes: int64(r.Processes), Gpus: int64(r.GPUs.Int()), Isolation: sb.Contract.Isolation}
}

// maxDoze bounds how long an idle sandbox is only frozen, before it is saved.
const maxDoze = time.Minute

// startRequest asks for a guest on the sandbox's own disk, and returns the IDs of its volumes too.
func (s *Service) startRequest(ctx context.Context, sb store.Sandbox, setup store.Setup) (_ *nodev1.StartRequest, volumes []string, _ error) {
	req := &nodev1.StartRequest{Ref: ref(sb), Setup: s.nodeSetup(sb, setup), Disk: sb.Disk, Shape: shapeOf(sb), Trace: sb.Contract.Evidence.Executions}
	if idle := sb.Contract.State.Idle; idle.Then != contract.Stay {
		if req.IdleNanos = int64(idle.After); idle.Then == contract.Pause && sb.Contract.State.Wake != contract.WakeNever {
			req.DozeNanos = min(req.IdleNanos, int64(maxDoze))
		}
	}
	for _, m := range sb.Contract.Mounts {
		mount := &nodev1.Mount{Host: m.Host, Path: m.Path, ReadOnly: m.ReadOnly, Protect: m.Protect}
		if m.Volume != "" {
			v, err := s.volumes.ForMount(ctx, tenant.Acting(sb.Tenant, serverActor), m.Volume)
			if err != nil {
				return nil, nil, err
			}
			mount.Volume, volumes = v.Disk, append(volumes, v.ID)
		}
		req.Mounts = append(req.Mounts, mount)
	}
	var err error
	req.Policy, err = s.policy(ctx, sb)
	return req, volumes, err
}

// bind tells a running sandbox's guest its setup as the record now has it, and thaws it.
func (s *Service) bind(ctx context.Context, sb store.Sandbox, waking bool) (hookFailure string, err error) {
	for {
		setup, err := s.store.Setup(ctx, sb.ID)
		if err != nil {
			return "", err
		}
		req := &nodev1.BindRequest{Ref: ref(sb), Setup: s.nodeSetup(sb, setup)}
		if !waking {
			req.Setup.Hook = ""
		}
		res, err := s.on(sb).Bind(ctx, req)
		if err != nil && !s.runs(ctx, sb) {
			err = node.ErrUnknown
		}
		hookFailure = cmp.Or(hookFailure, res.GetHookFailure())
		// Another caller may have changed its contract, and been quicker to say so.
		now, readErr := s.store.Sandbox(ctx, sb.ID)
		if err != nil || readErr != nil || now.Epoch != sb.Epoch || now.State != store.Running || now.Revision == sb.Revision {
			return hookFailure, err
		}
		sb, waking = now, false
	}
}

// woken finishes a start that was not from nothing.
func (s *Service) woken(sb store.Sandbox, withMemory bool, hookFailure string) {
	session := s.session(sb, serverActor)
	if hookFailure != "" {
		session.record("hook.failed", serverActor, map[string]string{"detail": hookFailure})
	}
	if withMemory {
		s.wg.Go(func() {
			select {
			case <-time.After(afterFirstReply):
				session.followEarlier(s.ctx, sb.Since)
			case <-s.ctx.Done():
			}
		})
	}
}
