//go:build cluster

package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

const workspace = "state: {disk: durable}\nresources: {disk: 256MiB}"

// create returns a sandbox that ends with the test.
func (r *release) create(contract string) *client.Sandbox {
	r.t.Helper()
	sb := must(r.api.Create(r.t.Context(), client.CreateOptions{Contract: contract, Resources: client.Resources{Memory: 256 << 20}}))(r.t)
	r.t.Cleanup(func() {
		if !r.t.Failed() {
			check(r.t, sb.Delete(context.Background()))
		}
	})
	return sb
}

func (r *release) get(sb *client.Sandbox) *client.Sandbox {
	r.t.Helper()
	return must(r.api.Get(r.t.Context(), sb.ID))(r.t)
}

// await waits until a sandbox is in a state. It makes no request that would wake it.
func (r *release) await(sb *client.Sandbox, state client.State) (now *client.Sandbox) {
	r.t.Helper()
	kube.Eventually(r.t, func() (err error) {
		if now, err = r.api.Get(r.t.Context(), sb.ID); err == nil && now.State != state {
			err = fmt.Errorf("sandbox %s is %s on %q, and not %s: %s", sb.ID, now.State, now.Node, state, now.CauseDetail)
		}
		return err
	})
	return now
}

func bash(script string) client.Command { return client.Command{Args: []string{"bash", "-ec", script}} }

func try(ctx context.Context, sb *client.Sandbox, script string) (string, error) {
	result, err := sb.Run(ctx, bash(script))
	if err == nil && !result.Success() {
		err = fmt.Errorf("%s: %s: %s", script, result.Detail, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout.String()), err
}

func sh(t *testing.T, sb *client.Sandbox, script string) string {
	t.Helper()
	return must(try(t.Context(), sb, script))(t)
}

// A marked sandbox has a word of its own in a file, and in the memory of a process.
type marked struct {
	*client.Sandbox
	word, pid string
}

func mark(t *testing.T, sb *client.Sandbox) marked {
	t.Helper()
	word := rand.Text()
	return marked{sb, word, sh(t, sb, "echo "+word+" >~/mark; WORD="+word+" setsid sleep inf </dev/null >/dev/null 2>&1 & echo $!")}
}

// intact checks that it has both.
func (m marked) intact(t *testing.T) {
	t.Helper()
	equal(t, sh(t, m.Sandbox, "cat ~/mark; grep -az ^WORD= /proc/"+m.pid+"/environ | tr -d '\\0'"), m.word+"\nWORD="+m.word)
}
