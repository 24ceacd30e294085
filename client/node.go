package client

import (
	"context"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// A NodeState says what a cluster's node is doing. Later servers may add more.
type NodeState string

// The states of a node.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	NodeAway     NodeState = "away" // it does not answer
	NodeIsLost   NodeState = "lost" // and what ran on it has been given up
)

// A Node is one of a cluster's. Only a replica's local socket may ask about them.
type Node struct {
	// ID is that of its disk, and Name that of its pod.
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	State   NodeState `json:"state"`
	Version string    `json:"version"`
	// Sandboxes are awake on it, and Sleepers sleep on its disk.
	Sandboxes    int `json:"sandboxes"`
	Sleepers     int `json:"sleepers"`
	Volumes      int `json:"volumes"`
	MaxSandboxes int `json:"max_sandboxes"`
	GPUs         int `json:"gpus"`
	// These are in bytes, and 0 for a node that does not answer.
	Memory     int64    `json:"memory"`
	MemoryFree int64    `json:"memory_free"`
	DiskFree   int64    `json:"disk_free"`
	Warnings   []string `json:"warnings,omitempty"`
	// Since is when it last joined, or was lost.
	Since time.Time `json:"since"`
}

func nodeOf(n *pb.Node) Node {
	return Node{
		n.GetId(), n.GetName(), NodeState(n.GetState()), n.GetVersion(), int(n.GetSandboxes()), int(n.GetSleepers()), int(n.GetVolumes()), int(n.GetMaxSandboxes()),
		int(n.GetGpus()), n.GetMemory(), n.GetMemoryFree(), n.GetDiskFree(), n.GetWarnings(), timeOf(n.GetSince()),
	}
}

// Nodes lists a cluster's, by name.
func (c *Client) Nodes(ctx context.Context) (list []Node, _ error) {
	res, err := c.nodes.ListNodes(ctx, &pb.ListNodesRequest{})
	for _, n := range res.GetNodes() {
		list = append(list, nodeOf(n))
	}
	return list, convert(ctx, err)
}

// DrainNode gives a node nothing new, and has all that it holds moved away. It returns at once, and may be repeated to see how far that is.
func (c *Client) DrainNode(ctx context.Context, nameOrID string) (Node, error) {
	res, err := c.nodes.DrainNode(ctx, &pb.DrainNodeRequest{Node: nameOrID})
	return nodeOf(res.GetNode()), convert(ctx, err)
}

// UndrainNode lets a node take sandboxes again.
func (c *Client) UndrainNode(ctx context.Context, nameOrID string) (Node, error) {
	res, err := c.nodes.DrainNode(ctx, &pb.DrainNodeRequest{Node: nameOrID, Undo: true})
	return nodeOf(res.GetNode()), convert(ctx, err)
}

// Forgotten is what became of all that a lost node had.
type Forgotten struct {
	// Ended are the sandboxes of which nothing was in the bucket, and Recovered the workspaces that have gone back to what was.
	Ended     []string `json:"ended"`
	Recovered []string `json:"recovered"`
	// LostVolumes had no copy. Each is TENANT/NAME.
	LostVolumes []string `json:"lost_volumes"`
}

// ForgetNode gives up waiting for a lost node.
func (c *Client) ForgetNode(ctx context.Context, nameOrID string) (Forgotten, error) {
	res, err := c.nodes.ForgetNode(ctx, &pb.ForgetNodeRequest{Node: nameOrID})
	return Forgotten{append([]string{}, res.GetEnded()...), append([]string{}, res.GetRecovered()...), append([]string{}, res.GetLostVolumes()...)}, convert(ctx, err)
}
