// Package node runs the sandboxes of one machine: it admits them, keeps warm
// guests for them, holds their memory limit, saves and restores them, and finds them again after a
// restart. It keeps no records and knows no tenants.
//
// Node and Control are its whole boundary. They carry only messages and byte
// streams, so that either side can be on another machine.
package node

import (
	"context"
	"errors"
	"io"

	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Node is what the lifecycle asks of a machine. Over RPC any call may be ErrAway; TestConformance has both ways.
type Node interface {
	// Start returns once the sandbox takes commands. It may be repeated. After
	// an error nothing of the sandbox is left. A full machine is fault.Busy.
	Start(ctx context.Context, req *pb.StartRequest) (*pb.StartResponse, error)

	// Destroy frees all that a sandbox holds, and breaks off its Start, also one that has
	// yet to arrive. An unknown one is no error. A sandbox that ended by itself needs it too.
	Destroy(ctx context.Context, ref *pb.Ref) error

	// Bind gives a sandbox its setup again, and thaws it if it was held.
	Bind(ctx context.Context, req *pb.BindRequest) (*pb.BindResponse, error)

	// SetPolicy returns once a sandbox's new policy holds, and needs nothing of its
	// guest. One that was adopted reaches nothing until it has been given its own again.
	SetPolicy(ctx context.Context, ref *pb.Ref, policy *pb.Policy) error

	// Flush returns once Control has been told of all traffic so far. Executions follow
	// by themselves, and are all told once their guest has been destroyed or put to sleep.
	Flush(ctx context.Context) error

	// Save returns once the capture is whole and synced. After an error there is
	// none, and the sandbox goes on. It may be repeated, and has the same result.
	// The size is that of the halves asked for, whatever else the capture has.
	Save(ctx context.Context, req *pb.SaveRequest) (*pb.SaveResponse, error)

	// Archive returns once a capture is whole in the cluster's bucket. It may be repeated.
	// Start, Inspect and MakeVolume fetch from there what the node does not have.
	Archive(ctx context.Context, req *pb.ArchiveRequest) (*pb.ArchiveResponse, error)

	// Export gives read what a sandbox has changed on its scratch disk, as driver.Guest does.
	Export(ctx context.Context, ref *pb.Ref, read func(io.Reader) error) error

	// Inspect gives read what a sandbox that is ending has changed, as Export does, wherever its files
	// are. A guest that has them is frozen for good. One that has a durable disk must be destroyed first.
	Inspect(ctx context.Context, req *pb.InspectRequest, read func(io.Reader) error) error

	// Open returns a stream to a sandbox's agent. It is ErrUnknown for one that
	// is going to sleep, and waits for one that is held.
	Open(ctx context.Context, req *pb.OpenRequest) (wire.Stream, error)

	// Usage is ErrUnknown from the moment that a guest ends, before any report of it.
	Usage(ctx context.Context, ref *pb.Ref) (*pb.Usage, error)

	// Samples returns what a sandbox has used over time, oldest first. It has
	// at least one from the time when it is first asked.
	Samples(ctx context.Context, req *pb.SamplesRequest) ([]*pb.Sample, error)

	// List returns every sandbox that has not been destroyed.
	List(ctx context.Context, req *pb.ListRequest) ([]*pb.Run, error)

	// MakeVolume may be repeated. It returns the volume's kind of quota.
	MakeVolume(ctx context.Context, req *pb.MakeVolumeRequest) (string, error)

	// OpenVolume returns a stream that takes the agent's calls on files.
	OpenVolume(ctx context.Context, id string) (wire.Stream, error)

	// Objects lists all that the node stores, half-made things too.
	Objects(ctx context.Context, withSizes bool) ([]*pb.Object, error)

	// Remove deletes an object, and the warm guests that have it open. An unknown one is no error.
	// Of an image it deletes only a copy.
	Remove(ctx context.Context, o *pb.Object) error

	// Tidy lets captures share what they have in common, and removes the runtimes,
	// guests and mounts that nothing needs. With now, it does not wait for things to be quiet.
	Tidy(ctx context.Context, now bool) error

	Status(ctx context.Context) (*pb.Status, error)
}

// Control is what a machine asks of the lifecycle.
type Control interface {
	// Report records those of a node's reports that are new, and returns the
	// number of the last one that it has. The node repeats any after that.
	Report(ctx context.Context, node string, reports []*pb.Report) (int64, error)

	// Secrets returns those that a sandbox may send to a host now. The node keeps none past one request.
	Secrets(ctx context.Context, ref *pb.Ref, host string) ([]*pb.Secret, error)

	// Witness returns once a decision to allow is in the sandbox's evidence. After an error it must not take effect.
	Witness(ctx context.Context, ref *pb.Ref, d *pb.Decision) error

	// Ask holds a request until a person has decided. The end of ctx denies it.
	Ask(ctx context.Context, ref *pb.Ref, h *pb.Held) (*pb.Verdict, error)

	// Record adds to the sandboxes' network logs. It is told of each thing at most once, but for executions.
	Record(ctx context.Context, traffic []*pb.Traffic) error
}

// ErrUnknown says that a node does not have a sandbox, or not at that epoch.
var ErrUnknown = errors.New("the node does not have the sandbox")

// ErrInUse says that a sandbox is no longer idle.
var ErrInUse = errors.New("the sandbox is in use")

// ErrFolder is wrapped when a folder of the machine cannot be mounted.
var ErrFolder = errors.New("mount a folder")

// ErrRestless says that a guest would not hold still, so only its files can be saved, by a stop.
var ErrRestless = errors.New("it would not hold still")

// ErrUnfinished says that a Save has made its capture and must be repeated: the sandbox cannot go on.
var ErrUnfinished = errors.New("the sandbox is saved, and not yet cleared away")

// ErrAway is wrapped when a node has not answered, so that nobody knows what it has done.
var ErrAway = errors.New("its node does not answer")

// ErrClosed is wrapped when a node has started nothing, since it takes no new sandbox. Another may.
var ErrClosed = errors.New("the node takes no new sandboxes")
