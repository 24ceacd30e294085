// Package rates prices usage under rate cards.
package rates

// A Meter is one thing that is counted. Its values are part of the API.
type Meter string

// The meters.
const (
	Running        Meter = "running"         // the time that sandboxes were awake
	CPUActive      Meter = "cpu_active"      // what their cgroups counted
	CPUProvisioned Meter = "cpu_provisioned" // resources.cpu, while awake
	Memory         Meter = "memory"          // resources.memory, while awake
	GPU            Meter = "gpu"             // resources.gpus, while awake
	Disk           Meter = "disk"            // resources.disk, while awake, and for a workspace while asleep too
	Snapshots      Meter = "snapshots"       // snapshots, and what is saved of sleepers, as if they shared nothing
	Volumes        Meter = "volumes"         // at their full size
	Egress         Meter = "egress"          // sent through the gateway
	Creations      Meter = "creations"       // new sandboxes, forks too
	Runs           Meter = "runs"            // programs of the micro runtime
)

// Meters lists them in the order in which they are shown.
var Meters = []Meter{Running, CPUActive, CPUProvisioned, Memory, GPU, Disk, Snapshots, Volumes, Egress, Creations, Runs}

// Unit returns what a meter's quantity is in.
func (m Meter) Unit() string {
	switch m {
	case Running:
		return "second"
	case CPUActive, CPUProvisioned:
		return "vcpu_second"
	case GPU:
		return "gpu_second"
	case Egress:
		return "byte"
	case Creations, Runs:
		return "count"
	}
	return "gib_second"
}

// Usage is a quantity of each meter, in its unit.
type Usage map[Meter]float64
