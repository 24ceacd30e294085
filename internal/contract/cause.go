package contract

// A Cause says why a sandbox or a command ended. Its values are stored, and
// are part of the API.
type Cause string

// The causes. Only a command can exit or be signalled. One that was still
// running when its sandbox ended has the sandbox's cause.
const (
	Exited        Cause = "exited"
	Signalled     Cause = "signalled"
	TimedOut      Cause = "timed_out"
	OutOfMemory   Cause = "out_of_memory"
	Deleted       Cause = "deleted"
	OverBudget    Cause = "over_budget"    // of CPU time, egress or cost: its own, or its key's
	Halted        Cause = "halted"         // by the kill switch
	GuestFault    Cause = "guest_fault"    // the guest brought itself down
	PlatformFault Cause = "platform_fault" // forkpen or the machine did
	NodeLost      Cause = "node_lost"      // its node, in a cluster, stopped answering
)

// IsOurs reports whether a cause is a failure of the platform, and nothing that the guest or its user did.
func (c Cause) IsOurs() bool { return c == PlatformFault || c == NodeLost }
