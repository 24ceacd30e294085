// Package vmm does for a virtual machine what takes the keeper's rights: it starts
// QEMU with none, and copies the machine's memory out of it.
//
// Each job is a short-lived process of the keeper's, in the guest's directory.
package vmm

import (
	"encoding/json"
	"errors"
)

// Subcommand is the first argument of such a process. The second is its Job, as JSON.
const Subcommand = "vmm"

// The descriptors that QEMU starts with. Those of a Launch's Files follow.
const (
	MemoryFD = 0
	LinkFD   = 3
	// FirstSocketFD is that of the first of a Launch's Sockets, which come before its Files.
	FirstSocketFD = 4
)

// A Job has one of its fields.
type Job struct {
	Launch *Launch `json:",omitempty"`
	Dump   *Dump   `json:",omitempty"`
}

// Args returns the arguments of a process that does the job.
func (j Job) Args() []string {
	encoded, _ := json.Marshal(j) // has no value that fails
	return []string{"forkpen-guest", Subcommand, string(encoded)}
}

// Do does a job, which must be all that its process does.
func Do(encoded string) error {
	var job Job
	switch err := json.Unmarshal([]byte(encoded), &job); {
	case err != nil:
		return err
	case job.Launch != nil:
		return job.Launch.do()
	case job.Dump != nil:
		return job.Dump.do()
	}
	return errors.New("there is nothing to do")
}
