package wire

// What the host and the first process of a virtual machine agree on.
const (
	// MachineSubcommand makes the agent's program prepare a machine, and then be its agent, with the arguments that follow.
	MachineSubcommand = "machine"
	// ReaderSubcommand makes it send the upper layer of the machine's disk to the first who connects, as data
	// frames of tar. With WholeLayer after it, that has all that a template needs.
	ReaderSubcommand = "read-disk"
	WholeLayer       = "whole"

	// The serial numbers of a machine's disks.
	ImageDisk, ModulesDisk, OwnDisk = "image", "modules", "own"

	// ModulesMount has the kernel's modules, each as NAME.ko. The initramfs has there those that it takes to mount the rest.
	ModulesMount = AgentMount + "/modules"
	// ModuleIndex is beside them. It has the lines "module NAME NEEDED...", "alias PATTERN NAME" and "builtin NAME".
	ModuleIndex = "index"
)

// FirstModules are those that it takes to mount a machine's ModulesDisk.
var FirstModules = []string{"crc32c_generic", "virtio_mmio", "virtio_blk", "erofs"}

// LaterModules are the others that every machine needs.
var LaterModules = []string{"virtio_net", "ext4", "overlay"}
