//go:build cluster

package cluster

import (
	"testing"

	"github.com/forkpen/forkpen/client"
)

// TestSmoke installs the chart, pauses a sandbox on one node, and resumes it on the other.
func TestSmoke(t *testing.T) {
	r := newRelease(t)
	timed(t, "import", func() { r.seed() })
	timed(t, "install", func() { r.install() })

	sb := mark(t, r.create(""))
	from, to := r.node(nodePods[0]), r.node(nodePods[1])
	if sb.Node != from.ID {
		from, to = to, from
	}
	equal(t, [2]int{r.guests(from.Name), r.guests(to.Name)}, [2]int{1, 0})
	check(t, sb.Pause(t.Context()))
	r.forkpen("node", "drain", from.Name)
	equal(t, r.get(sb.Sandbox).State, client.Paused)

	check(t, sb.Resume(t.Context(), client.ResumeOptions{}))
	sb.intact(t)
	equal(t, r.get(sb.Sandbox).Node, to.ID)
	equal(t, [2]int{r.guests(from.Name), r.guests(to.Name)}, [2]int{0, 1})
	r.checkLogs()
}
