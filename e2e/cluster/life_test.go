//go:build cluster

package cluster

import "testing"

// TestLife takes one release, with short leases, through what befalls a cluster. Each part but the last leaves it whole.
func TestLife(t *testing.T) {
	r := newRelease(t)
	r.seed()
	r.install("nodeLease=10s", "lostAfter=10s", "saveInterval=1s")
	r.part("each role has only its own", testRoles)
	r.part("a node takes calls only from a replica", testPeers)
	r.part("leases", testLeases)
	r.part("a job outlives its replica", testJob)
	r.part("a node is drained", testDrain)
	r.part("a node is cut off", testCut)
	r.part("an upgrade under load", testUpgrade)
	r.part("a node that nobody can empty is ended by hand", testAbandon)
}
