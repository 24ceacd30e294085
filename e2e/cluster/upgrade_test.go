//go:build cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
	"github.com/forkpen/forkpen/internal/testenv"
)

// testUpgrade replaces every pod with one whose runtime and agent are other files, while clients run commands and make sandboxes.
func testUpgrade(t *testing.T, r *release) {
	next := t.TempDir()
	for _, name := range []string{"forkpen", "forkpen-micro", "forkpen-runtime", "forkpen-guest"} {
		writeFile(t, filepath.Join(next, name), append(must(os.ReadFile(testenv.Bin(name)))(t), "the next version"...))
	}
	check(t, kube.LoadForkpenFrom(next, "localhost/forkpen:next"))
	hashes := func(pod string) []string {
		return strings.Split(r.Exec(pod, "sha256sum", "/usr/bin/forkpen-runtime", "/usr/bin/forkpen-guest"), "\n")
	}
	old := hashes(nodePods[0])

	for _, pod := range nodePods { // one that lacks the image would be passed over
		r.on(pod, func() { check(t, r.create("").Delete(t.Context())) })
	}
	var busy []marked
	for len(busy) < 4 || min(r.guests(nodePods[0]), r.guests(nodePods[1])) == 0 {
		if busy = append(busy, mark(t, r.create([]string{"", workspace}[len(busy)%2]))); len(busy) > 10 {
			t.Fatal("all sandboxes are put on one node")
		}
	}
	sleeper := mark(t, r.create(""))
	check(t, sleeper.Pause(t.Context()))

	// One command is followed all along. Each of the others leaves a file on the disk and one in memory, and counts both.
	l := newLoad(t)
	var lines strings.Builder
	c := bash("for ((n = 1; ; n++)); do echo $n; test ! -e /dev/shm/stop || break; sleep 0.1; done")
	c.Stdout = &lines
	followed, ended := must(busy[0].Start(t.Context(), c))(t), make(chan error, 1)
	go func() {
		exit, err := followed.Wait()
		if err == nil && !exit.Success() {
			err = errors.New(exit.Detail)
		}
		ended <- err
	}()
	for _, sb := range busy {
		l.repeat("commands", func(ctx context.Context, n int) error {
			out, err := l.run(ctx, sb.Sandbox, fmt.Sprintf("for dir in ~ /dev/shm; do touch $dir/turn-%d; set $dir/turn-*; echo $#; done", n))
			if err == nil && out != fmt.Sprintf("%d\n%[1]d\n", n) {
				err = fmt.Errorf("its counts are %q", out)
			}
			return err
		})
	}
	l.repeat("creates", func(ctx context.Context, n int) error {
		var sb *client.Sandbox
		err := l.send(func() (err error) {
			sb, err = r.api.Create(ctx, client.CreateOptions{Resources: client.Resources{Memory: 256 << 20}, IdempotencyKey: fmt.Sprint("load-", n)})
			return err
		})
		if err == nil {
			_, err = l.run(ctx, sb, "true")
		}
		if err == nil {
			err = l.send(func() error { return sb.Delete(ctx) })
		}
		return err
	})
	timed(t, "the upgrade", func() {
		r.helm("upgrade", "image.tag=next")
		r.awaitRollout()
	})
	l.stop()
	sh(t, busy[0].Sandbox, "touch /dev/shm/stop")
	check(t, <-ended)
	numbers := strings.Fields(lines.String())
	equal(t, len(numbers) > 1, true)
	for i, number := range numbers {
		equal(t, number, fmt.Sprint(i+1))
	}

	for _, pod := range slices.Concat(replicaPods, nodePods) {
		if now := hashes(pod); now[0] == old[0] || now[1] == old[1] {
			t.Errorf("%s still has %v", pod, now)
		}
	}
	equal(t, r.get(sleeper.Sandbox).State, client.Paused)
	for _, sb := range append(busy, sleeper) {
		sb.intact(t)
	}
	equal(t, r.guests(nodePods[0])+r.guests(nodePods[1]), len(busy)+1)
	r.checkLogs()
}
