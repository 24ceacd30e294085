// Package contract reads and checks contracts, which say what a sandbox may do.
//
// Nothing in a contract is ignored. A key that is unknown, given twice or not
// enforced by this version is an error, as is a value that could be read in two
// ways. Parse is safe on hostile input, and each error is one printable line.
//
// Whether a given machine has room for a contract is not decided here.
package contract

import (
	"cmp"
	"encoding/json"
	"math"
	"time"
)

// Version is the only version of the format.
const Version = 1

// A Contract says what a sandbox may do. In it and in its parts, a zero field is
// one that was not given.
type Contract struct {
	Version   int        `json:"version,omitzero"`
	Name      string     `json:"name,omitzero"`
	Template  string     `json:"template,omitzero"`
	Isolation string     `json:"isolation,omitzero"`
	Resources Resources  `json:"resources,omitzero"`
	State     State      `json:"state,omitzero"`
	Mounts    []Mount    `json:"mounts,omitzero"`
	Services  []Service  `json:"services,omitzero"`
	Network   Network    `json:"network,omitzero"`
	Secrets   []Secret   `json:"secrets,omitzero"`
	Git       Git        `json:"git,omitzero"`
	Ingress   Ingress    `json:"ingress,omitzero"`
	Budget    Budget     `json:"budget,omitzero"`
	Evidence  Evidence   `json:"evidence,omitzero"`
	Functions []Function `json:"functions,omitzero"`
}

// Resources limit what a sandbox may hold at any one time.
type Resources struct {
	CPU       float64 `json:"cpu,omitzero"` // cores
	Memory    Size    `json:"memory,omitzero"`
	Disk      Size    `json:"disk,omitzero"`
	Processes int     `json:"processes,omitzero"` // threads count too
	GPUs      Count   `json:"gpus,omitzero"`
}

// CPUMillis returns CPU in thousandths of a core.
func (r Resources) CPUMillis() int64 { return int64(math.Round(r.CPU * 1000)) }

// Ingress says who may reach a sandbox's ports through the server.
type Ingress struct {
	Access string `json:"access,omitzero"`
	// Host replaces the Host header of each request. In it, ${PORT} stands for the port.
	Host string `json:"host,omitzero"`
	// HTTPSPorts are those on which the guest speaks TLS.
	HTTPSPorts []int `json:"https_ports,omitzero"`
}

// The values of Ingress.Access.
const (
	Private = "private" // only who has the sandbox's traffic token
	Public  = "public"  // anyone who knows its ID
)

// WithDefaults fills in what c does not give. There is no default time budget,
// and only a workspace sleeps when idle unless told to.
func (c Contract) WithDefaults() Contract {
	onTimeout, sleep := Delete, Pause
	if c.Resources.GPUs == None {
		c.Resources.GPUs = 0 // so that equal resources compare so
	} else if c.HasGPUs() {
		sleep = Stop
	}
	if c.Durable() {
		onTimeout = sleep
	}
	c = Contract{
		Version:   Version,
		Template:  "base",
		Isolation: IsolationGVisor,
		Resources: Resources{CPU: 2, Memory: 1 * GiB, Disk: 5 * GiB, Processes: 1024},
		Ingress:   Ingress{Access: Private},
		State:     State{Disk: Scratch, OnTimeout: onTimeout, Wake: WakeAlways},
	}.Override(c)
	c.Network = c.Network.WithDefaults()
	if idle := &c.State.Idle; c.Durable() || *idle != (Idle{}) {
		*idle = Idle{cmp.Or(idle.After, Duration(10*time.Minute)), cmp.Or(idle.Then, sleep)}
	}
	return c
}

// Override returns c with every value that o gives in place of its own. A list is one value, and so is the network.
func (c Contract) Override(o Contract) Contract {
	if o.Network.IsZero() {
		o.Network = c.Network
	}
	return Contract{
		Version:   cmp.Or(o.Version, c.Version),
		Name:      cmp.Or(o.Name, c.Name),
		Template:  cmp.Or(o.Template, c.Template),
		Isolation: cmp.Or(o.Isolation, c.Isolation),
		Resources: Resources{
			CPU:       cmp.Or(o.Resources.CPU, c.Resources.CPU),
			Memory:    cmp.Or(o.Resources.Memory, c.Resources.Memory),
			Disk:      cmp.Or(o.Resources.Disk, c.Resources.Disk),
			Processes: cmp.Or(o.Resources.Processes, c.Resources.Processes),
			GPUs:      cmp.Or(o.Resources.GPUs, c.Resources.GPUs),
		},
		Ingress: Ingress{cmp.Or(o.Ingress.Access, c.Ingress.Access), cmp.Or(o.Ingress.Host, c.Ingress.Host), given(o.Ingress.HTTPSPorts, c.Ingress.HTTPSPorts)},
		State:   c.State.override(o.State), Mounts: given(o.Mounts, c.Mounts), Services: given(o.Services, c.Services),
		Network: o.Network, Secrets: given(o.Secrets, c.Secrets), Git: Git{given(o.Git.Push, c.Git.Push)},
		Budget: c.Budget.Override(o.Budget), Functions: given(o.Functions, c.Functions),
		Evidence: Evidence{
			given(o.Evidence.Artifacts, c.Evidence.Artifacts), o.Evidence.Diff || c.Evidence.Diff, o.Evidence.Executions || c.Evidence.Executions,
			given(o.Evidence.ModelHosts, c.Evidence.ModelHosts),
		},
	}
}

// given returns list, also if it is empty, unless it was not given.
func given[T any](list, otherwise []T) []T {
	if list == nil {
		return otherwise
	}
	return list
}

// Validate checks the values that c gives, as Parse does those of a file.
func (c Contract) Validate() error {
	for i := range keys {
		if err := keys[i].validate(c); err != nil {
			return err
		}
	}
	return nil
}

// JSON returns the form in which c is stored and sent. It is compact, omits what
// is not given, and is the same for equal contracts. Parse reads it back as c
// if c is valid, and refuses it otherwise.
func (c Contract) JSON() []byte {
	if cpu := c.Resources.CPU; math.IsNaN(cpu) || math.IsInf(cpu, 0) {
		c.Resources.CPU = -1 // as invalid, but JSON can say it
	}
	if cost := c.Budget.Cost; math.IsNaN(cost) || math.IsInf(cost, 0) {
		c.Budget.Cost = -1
	}
	data, err := json.Marshal(c)
	if err != nil {
		panic("contract: a field cannot be marshalled: " + err.Error())
	}
	return data
}
