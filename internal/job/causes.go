package job

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/sandbox"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// A cause is that of a fault. Its values are stored, and are part of the API.
type cause string

const (
	// The verifier still decides.
	agentFailed  cause = "agent_failed"
	agentTimeout cause = "agent_timeout"
	outOfMemory  cause = "out_of_memory"

	// The task's own, or the guest's: the reward is 0.
	badTask         cause = "bad_task"
	badEnvironment  cause = "bad_environment"
	setupFailed     cause = "setup_failed"
	verifierTimeout cause = "verifier_timeout"
	noReward        cause = "no_reward"
	badReward       cause = "bad_reward"
	guestFault      cause = "guest_fault"
	overBudget      cause = "over_budget"

	// The try is discarded, and another made while the job's retries last.
	platformFault cause = "platform_fault"
	rateLimited   cause = "rate_limited"
	// The same, at no cost in retries.
	interrupted cause = "interrupted"
	// A result was discarded at a caller's wish.
	rerun cause = "rerun"

	// There is no score, and no use in trying again.
	refused     cause = "refused"
	notApproved cause = "not_approved"
)

func (c cause) retried() bool { return c == platformFault || c == rateLimited || c == interrupted }
func (c cause) scored() bool  { return !c.retried() && c != refused && c != notApproved }

// mendable reports whether a trial has said nothing of its agent, and might another time.
func (c cause) mendable() bool { return !c.scored() || c == badEnvironment || c == setupFailed }

const maxDetail = 2000

// A failure is an error whose cause is known.
type failure struct {
	cause  cause
	detail string
}

func (f failure) Error() string { return f.detail }

func (c cause) errorf(format string, args ...any) failure {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i := range lines {
		lines[i] = plain.Text(lines[i])
	}
	detail := strings.Join(lines, "\n")
	return failure{c, strings.ToValidUTF8(detail[:min(len(detail), 4*maxDetail)], "")}
}

func (f failure) in(sandbox string) *pb.Fault {
	return &pb.Fault{Cause: string(f.cause), Detail: f.detail, Sandbox: sandbox}
}

// blame says whose an error is. What a guest's own state has caused gets the cause own. An error that
// it returns is no trial's, and stops the job.
func (j *job) blame(ctx context.Context, err error, own cause) (failure, error) {
	known, isKnown := errors.AsType[failure](err)
	ended, hasEnded := errors.AsType[*sandbox.EndedError](err)
	switch class := fault.ClassOf(err); {
	case ctx.Err() != nil:
		return known, context.Cause(ctx)
	case isKnown:
		return known, nil
	case hasEnded:
		return j.blameEnd(ctx, ended, own)
	case own != guestFault && (errors.Is(err, guestclient.ErrBroken) || errors.Is(err, node.ErrRestless)):
		return platformFault.errorf("%s", err), nil // no agent has run yet, so a machine under load is likelier
	case guestclient.FromGuest(err) || errors.Is(err, node.ErrRestless):
		return own.errorf("%s", err), nil
	case class == fault.Halted || class == fault.OverBudget || class == fault.OverQuota || class == fault.DiskFull:
		return known, err
	case class == fault.Denied || class == fault.Invalid || class == fault.Unsupported || class == fault.NoGPU || class == fault.TooLarge:
		return refused.errorf("%s", err), nil
	case class == fault.Internal:
		j.Log.Error("run a trial", "job", j.ID, "err", err)
		return platformFault.errorf("the server failed, and has logged why"), nil
	}
	return platformFault.errorf("%s", err), nil
}

func (j *job) blameEnd(ctx context.Context, ended *sandbox.EndedError, own cause) (failure, error) {
	switch detail := "the sandbox ended: " + ended.Sandbox.Detail; ended.Sandbox.Cause {
	case contract.GuestFault, contract.OutOfMemory:
		return own.errorf("%s", detail), nil
	case contract.OverBudget, contract.TimedOut:
		return overBudget.errorf("%s", detail), j.Sandboxes.Admits(ctx, j.owner()) // unless it was the key's budget
	case contract.Halted:
		return failure{}, fault.Halted.Errorf("%s", ended.Sandbox.Detail)
	default:
		return platformFault.errorf("%s", detail), nil
	}
}
