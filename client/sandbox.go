package client

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// State is where a sandbox is in its life. Later servers may add more.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	Pausing  State = "pausing"
	Paused   State = "paused"
	Stopping State = "stopping"
	Stopped  State = "stopped"
	Resuming State = "resuming"
	Ending   State = "ending"
	Ended    State = "ended"
)

// A Cause says why a command or a sandbox ended. Later servers may add more.
type Cause string

// The causes. Only a command can exit or be signalled.
const (
	Exited        Cause = "exited"
	Signalled     Cause = "signalled"
	TimedOut      Cause = "timed_out"
	OutOfMemory   Cause = "out_of_memory"
	Deleted       Cause = "deleted"
	GuestFault    Cause = "guest_fault"
	PlatformFault Cause = "platform_fault"
	BudgetSpent   Cause = "over_budget"
	WasHalted     Cause = "halted"
	NodeLost      Cause = "node_lost"
)

// Resources are a sandbox's limits. In a request, zero means the contract's.
type Resources struct {
	CPU       float64 `json:"cpu"`
	Memory    int64   `json:"memory_bytes"`
	Disk      int64   `json:"disk_bytes"`
	Processes int     `json:"processes"`
	GPUs      int     `json:"gpus,omitempty"`
}

// A Sandbox is a handle on one, with what the server said of it when the
// handle was made. Its methods are safe for concurrent use.
type Sandbox struct {
	ID          string    `json:"id"`
	Name        string    `json:"name,omitempty"`
	State       State     `json:"state"`
	Cause       Cause     `json:"cause,omitempty"`
	CauseDetail string    `json:"cause_detail,omitempty"`
	Template    string    `json:"template"`
	Build       string    `json:"build"`
	Resources   Resources `json:"resources"`
	// Contract is the one in force, with its defaults filled in.
	Contract json.RawMessage `json:"contract"`
	// ContractRevision is 1 at first, and one more after each change to the contract.
	ContractRevision int64 `json:"contract_revision"`
	// Creator is the ID of the key that made it, or "local".
	Creator string            `json:"creator"`
	Labels  map[string]string `json:"labels,omitempty"`
	// LimitsEnforced is false if the server does not hold CPU and memory.
	LimitsEnforced bool      `json:"limits_enforced"`
	Pooled         bool      `json:"pooled"`
	CreatedAt      time.Time `json:"created_at"`
	Deadline       time.Time `json:"deadline,omitzero"`
	EndedAt        time.Time `json:"ended_at,omitzero"`
	// Since is when it last began to run or to sleep, and KeptUntil when it will be deleted if nothing wakes it.
	Since     time.Time `json:"since,omitzero"`
	KeptUntil time.Time `json:"kept_until,omitzero"`
	// DiskQuota is set for a workspace.
	DiskQuota Quota `json:"disk_quota,omitempty"`
	// Parent is the snapshot that it last started from, or was saved as.
	Parent string `json:"parent,omitempty"`
	// SourceSandbox is the one whose state it began with, as a fork or from the snapshot SourceSnapshot.
	SourceSandbox  string `json:"source_sandbox,omitempty"`
	SourceSnapshot string `json:"source_snapshot,omitempty"`
	// TakenOverBy is set while a person has it. Calls into it then wait.
	TakenOverBy string `json:"taken_over_by,omitempty"`
	// Node is the ID of the machine that it is on. It is empty while it sleeps in a cluster's bucket.
	Node string `json:"node,omitempty"`
	// Existed says that Create found this sandbox, by name or idempotency key.
	Existed bool `json:"existed,omitempty"`

	Files `json:"-"`
}

func (c *Client) sandbox(ctx context.Context, s *pb.Sandbox, err error) (*Sandbox, error) {
	if err != nil {
		return nil, convert(ctx, err)
	}
	r := s.GetResources()
	return &Sandbox{
		ID: s.GetId(), Name: s.GetName(), State: word[State](s.GetState(), "STATE_"),
		Cause: word[Cause](s.GetCause(), "CAUSE_"), CauseDetail: s.GetCauseDetail(), Template: s.GetTemplate(), Build: s.GetBuild(),
		Resources: Resources{r.GetCpu(), r.GetMemoryBytes(), r.GetDiskBytes(), int(r.GetProcesses()), int(r.GetGpus())},
		Contract:  json.RawMessage(s.GetContract()), Labels: s.GetLabels(), LimitsEnforced: s.GetLimitsEnforced(), Pooled: s.GetPooled(),
		CreatedAt: timeOf(s.GetCreatedAt()), Deadline: timeOf(s.GetDeadline()), EndedAt: timeOf(s.GetEndedAt()),
		Since: timeOf(s.GetSince()), KeptUntil: timeOf(s.GetKeptUntil()), DiskQuota: Quota(s.GetDiskQuota()), Parent: s.GetParent(),
		ContractRevision: s.GetContractRevision(), Creator: s.GetCreator(),
		SourceSandbox: s.GetSourceSandbox(), SourceSnapshot: s.GetSourceSnapshot(), TakenOverBy: s.GetTakenOverBy(), Node: s.GetNode(),
		Files: Files{client: c, sandbox: s.GetId(), most: r.GetDiskBytes() + 16<<30},
	}, nil
}

// CreateOptions ask for a sandbox. The zero value asks for a default one,
// which lives until it is deleted.
type CreateOptions struct {
	// ContractName names a saved contract. Each value that Contract gives overrides
	// its own; a list is one value, and so is the network.
	ContractName string
	// Contract is YAML or JSON. The next three fields override it.
	Contract   string
	Template   string
	Resources  Resources
	TimeBudget time.Duration

	Name string
	// GetOrCreate returns the live sandbox of that name, if there is one.
	GetOrCreate bool
	Labels      map[string]string
	Env         map[string]string
	// Timeout sets a first deadline, which SetTimeout can move.
	Timeout time.Duration
	// IdempotencyKey makes the call safe to repeat: the same key and options
	// give the same sandbox.
	IdempotencyKey string

	// Snapshot is the ID or name of one to start from: with its memory, unless FilesOnly.
	Snapshot  string
	FilesOnly bool
}

// Create returns a sandbox that takes commands.
func (c *Client) Create(ctx context.Context, o CreateOptions) (*Sandbox, error) {
	r := o.Resources
	res, err := c.sandboxes.CreateSandbox(ctx, &pb.CreateSandboxRequest{
		ContractName: o.ContractName, Contract: o.Contract, Template: o.Template, TimeBudget: duration(o.TimeBudget),
		Resources: &pb.Resources{Cpu: r.CPU, MemoryBytes: r.Memory, DiskBytes: r.Disk, Processes: clamp(r.Processes), Gpus: clamp(r.GPUs)},
		Name:      o.Name, GetOrCreate: o.GetOrCreate, Labels: o.Labels, Env: o.Env,
		Timeout: duration(o.Timeout), IdempotencyKey: o.IdempotencyKey, Snapshot: o.Snapshot, FilesOnly: o.FilesOnly,
	})
	sb, err := c.sandbox(ctx, res.GetSandbox(), err)
	if err == nil {
		sb.Existed = !res.Created
	}
	return sb, err
}

// Get finds a sandbox by its ID or name. One that has ended is found too.
func (c *Client) Get(ctx context.Context, idOrName string) (*Sandbox, error) {
	res, err := c.sandboxes.GetSandbox(ctx, &pb.GetSandboxRequest{Sandbox: idOrName})
	return c.sandbox(ctx, res.GetSandbox(), err)
}

// ListOptions pick sandboxes.
type ListOptions struct {
	// Labels must all match.
	Labels       map[string]string
	IncludeEnded bool
	// PageSize is how many are fetched at a time.
	PageSize int
}

// List yields sandboxes, newest first, and stops after an error.
func (c *Client) List(ctx context.Context, o ListOptions) iter.Seq2[*Sandbox, error] {
	return func(yield func(*Sandbox, error) bool) {
		req := &pb.ListSandboxesRequest{Labels: o.Labels, IncludeEnded: o.IncludeEnded, PageSize: clamp(o.PageSize)}
		for {
			res, err := c.sandboxes.ListSandboxes(ctx, req)
			if err != nil {
				yield(nil, convert(ctx, err))
				return
			}
			for _, s := range res.Sandboxes {
				if !yield(c.sandbox(ctx, s, nil)) {
					return
				}
			}
			if req.PageToken = res.NextPageToken; req.PageToken == "" {
				return
			}
		}
	}
}

// As returns a handle whose commands run as user, and whose new files belong
// to user: a name, a UID, or either with ":" and a group.
func (s *Sandbox) As(user string) *Sandbox {
	other := *s
	other.user = user
	return &other
}

// Delete ends the sandbox, and returns once all that it held is free. It may be repeated.
func (s *Sandbox) Delete(ctx context.Context) error {
	_, err := s.DeleteAndTell(ctx)
	return err
}

// Kept is what outlives a sandbox: the IDs of its snapshots, and the names of its volumes.
type Kept struct {
	Snapshots []string `json:"snapshots,omitempty"`
	Volumes   []string `json:"volumes,omitempty"`
}

// DeleteAndTell is Delete that says what is still kept.
func (s *Sandbox) DeleteAndTell(ctx context.Context) (Kept, error) {
	res, err := s.client.sandboxes.DeleteSandbox(ctx, &pb.DeleteSandboxRequest{Sandbox: s.ID})
	return Kept{res.GetKeptSnapshots(), res.GetKeptVolumes()}, convert(ctx, err)
}

// SetTimeout moves the deadline to this long from now, and returns it. The
// contract's time budget may make it earlier.
func (s *Sandbox) SetTimeout(ctx context.Context, timeout time.Duration) (time.Time, error) {
	res, err := s.client.sandboxes.SetTimeout(ctx, &pb.SetTimeoutRequest{Sandbox: s.ID, Timeout: durationpb.New(timeout)})
	return timeOf(res.GetSandbox().GetDeadline()), convert(ctx, err)
}
