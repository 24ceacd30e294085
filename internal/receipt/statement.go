// Package receipt is the format of receipts, and all that is needed to verify
// one away from its server. A receipt is an in-toto statement in a DSSE envelope,
// signed with Ed25519. It names the last of a chain of events, and so vouches for all.
package receipt

import (
	"encoding/json"
	"time"
)

// The types of statement. A change that an older reader would misread takes a new one.
const (
	StatementType = "https://in-toto.io/Statement/v1"
	SandboxType   = "https://github.com/forkpen/forkpen/receipt/v1"
	ErasureType   = "https://github.com/forkpen/forkpen/erasure/v1"
)

// A Statement is what is signed.
type Statement struct {
	Type          string          `json:"_type"`
	Subject       []Subject       `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

// A Subject is a thing with its digests, by algorithm.
type Subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

// The sources of a fact.
const (
	Host        = "host"        // the host observed it, and the guest had no say
	Guest       = "guest"       // the guest reported it, and root there could have lied
	Unavailable = "unavailable" // it is not known
)

// A Fact is a value, and how it is known.
type Fact[T any] struct {
	Source string `json:"source"`
	Value  T      `json:"value"`
	// Why says what keeps it from being known, or from being whole.
	Why string `json:"why,omitempty"`
}

// MarshalJSON gives a fact that is not known no value, which could be taken for a zero.
func (f Fact[T]) MarshalJSON() ([]byte, error) {
	out := struct {
		Source string `json:"source"`
		Value  *T     `json:"value,omitempty"`
		Why    string `json:"why,omitempty"`
	}{f.Source, &f.Value, f.Why}
	if f.Source == Unavailable {
		out.Value = nil
	}
	return json.Marshal(out)
}

// Observed returns a Fact of the host's.
func Observed[T any](value T) Fact[T] { return Fact[T]{Source: Host, Value: value} }

// Unknown returns a Fact that is not known.
func Unknown[T any](why string) Fact[T] { return Fact[T]{Source: Unavailable, Why: why} }

// Sandbox is the predicate of SandboxType.
type Sandbox struct {
	Sandbox    Fact[Identity]           `json:"sandbox"`
	Contract   Fact[Contract]           `json:"contract"`
	Template   Fact[Template]           `json:"template"`
	Isolation  Fact[Isolation]          `json:"isolation"`
	Limits     Fact[Limits]             `json:"limits"`
	Ancestry   Fact[Ancestry]           `json:"ancestry"`
	Evidence   Fact[Head]               `json:"evidence"`
	Commands   Fact[Commands]           `json:"commands"`
	Exits      Fact[Exits]              `json:"exits"`
	Executions Fact[Executions]         `json:"executions"`
	Network    Fact[Network]            `json:"network"`
	Changes    Fact[Changes]            `json:"changes"`
	Artifacts  Fact[[]File]             `json:"artifacts"`
	Usage      Fact[map[string]float64] `json:"usage"`
	CPU        Fact[float64]            `json:"cpu_seconds"`
	End        Fact[End]                `json:"end"`
	Cleanup    Fact[Cleanup]            `json:"cleanup"`
}

// Identity says which sandbox it was, and whose.
type Identity struct {
	ID        string            `json:"id"`
	Name      string            `json:"name,omitempty"`
	Tenant    string            `json:"tenant"`
	Labels    map[string]string `json:"labels,omitempty"`
	Creator   string            `json:"creator"`
	CreatedAt time.Time         `json:"created_at"`
	// Server is the version of forkpen that signed.
	Server string `json:"server"`
}

// Contract is the last one in force, without what may be a credential. The evidence has each earlier revision.
type Contract struct {
	Revision int64           `json:"revision"`
	Text     json.RawMessage `json:"text"`
}

// Template is what it started from. Digest is that of the root image.
type Template struct {
	Name   string `json:"name"`
	Build  string `json:"build"`
	Digest string `json:"digest"`
}

// Isolation is what really stood between it and the host. The evidence has the runtime of each start.
type Isolation struct {
	// Kind is its contract's isolation, or EmulatedVM.
	Kind string `json:"kind"`
	// Runtime has the hashes of the runtime and of the agent that it last ran under. A VM's runtime
	// is its kernel, and QEMU's version follows, with "kvm" or "emulated".
	Runtime string `json:"runtime"`
}

// EmulatedVM is the kind of a VM that has ever run with no hardware boundary. It is not "vm", so that no check takes it for one.
const EmulatedVM = "emulated"

// Limits says for each of cpu, memory, disk and processes what held it, and at what.
type Limits map[string]Limit

// A Limit's By is "cgroup", "gvisor", "vm", "hard quota", "watched quota", or "nothing" if it did not hold for all of the sandbox's life.
type Limit struct {
	Value string `json:"value"`
	By    string `json:"by"`
}

// Ancestry lists the sandboxes whose state it began with, nearest first, and the snapshot that carried that.
type Ancestry struct {
	Sandboxes []string `json:"sandboxes,omitempty"`
	Snapshot  string   `json:"snapshot,omitempty"`
	// Rollbacks counts the times that its state was later replaced. The evidence says by what.
	Rollbacks int64 `json:"rollbacks"`
}

// Head is the end of a chain of events.
type Head struct {
	Events int64  `json:"events"`
	SHA256 string `json:"sha256"`
}

// Commands counts what callers asked for.
type Commands struct {
	Requested int64 `json:"requested"`
	Cells     int64 `json:"cells"`
	Transfers int64 `json:"transfers"`
}

// Exits counts how commands ended. One that is in neither was still running, or ended while no server ran.
type Exits struct {
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
}

// Executions counts the programs in the evidence, and those left out. Gaps are times when an unknown number was.
type Executions struct {
	Recorded int64 `json:"recorded"`
	Dropped  int64 `json:"dropped"`
	Gaps     int64 `json:"gaps"`
}

// Network sums up the gateway's log.
type Network struct {
	Sent     int64 `json:"sent_bytes"`
	Received int64 `json:"received_bytes"`
	Allowed  int64 `json:"allowed"`
	Denied   int64 `json:"denied"`
	// Hosts are the first 100 that it was allowed to reach, and Secrets the names of those that were sent.
	Hosts   []string `json:"hosts,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
	// Approved and Refused count the requests that were held.
	Approved int64 `json:"approved"`
	Refused  int64 `json:"refused"`
}

// Changes are against the template. Volumes and folders that were mounted are not among them, nor the files that each boot writes.
type Changes struct {
	Total int64 `json:"total"`
	// Files are up to 10,000 of them, by path.
	Files []File `json:"files,omitempty"`
}

// A File is a guest's, and so is the text of its path.
type File struct {
	Path string `json:"path"`
	// Change is "written", "linked", "deleted", "special" for a FIFO or a device, or "emptied" for a
	// directory of the template's that was made anew. An artifact has none.
	Change string `json:"change,omitempty"`
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Target string `json:"target,omitempty"`
}

// End says why it ended.
type End struct {
	Cause  string    `json:"cause"`
	Detail string    `json:"detail"`
	At     time.Time `json:"at"`
}

// Cleanup says whether its processes, memory and disk are gone, and what was kept on purpose.
type Cleanup struct {
	Finished  bool     `json:"finished"`
	Snapshots []string `json:"kept_snapshots,omitempty"`
	Volumes   []string `json:"kept_volumes,omitempty"`
}

// Erasure is the predicate of ErasureType.
type Erasure struct {
	Tenant string    `json:"tenant"`
	Actor  string    `json:"actor"`
	At     time.Time `json:"at"`
	Server string    `json:"server"`
	// Records counts the rows that were removed, by table, and Stored the things on the disk, by kind.
	Records map[string]int64 `json:"records"`
	Stored  map[string]int64 `json:"stored"`
	// Checks are what was looked at afterwards, and found to have nothing of the tenant's.
	Checks []string `json:"checks"`
	// Shared counts the blobs that stay because another tenant has the same bytes.
	Shared int64 `json:"shared_blobs"`
	// NotCovered is where its data may still be.
	NotCovered []string `json:"not_covered"`
}
