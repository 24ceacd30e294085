package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

func archived(sb *client.Sandbox) bool { return sb.Node == "" }

func isIn(state client.State) func(*client.Sandbox) bool {
	return func(sb *client.Sandbox) bool { return sb.State == state }
}

// TestCluster is one cluster's life, from the single machine that it is made of. Its parts build on each other.
func TestCluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var paused, durable *client.Sandbox
	var oldKey string
	f := newFleet(t, func(single *rig) {
		v := must(single.api.CreateVolume(ctx, "data", client.VolumeOptions{Size: 32 << 20}))(t)
		check(t, v.WriteFile(ctx, "in", strings.NewReader("from the machine"), 0))
		paused = single.create(t, client.CreateOptions{Name: "paused", Contract: "evidence: {diff: true}"})
		durable = single.create(t, client.CreateOptions{Name: "durable", Contract: workspace + "\nmounts: [{volume: data, path: /data}]"})
		mark(t, paused, "old")
		mark(t, durable, "old")
		must(paused.Snapshot(ctx, client.SnapshotOptions{Name: "old"}))(t)
		single.cli(t, "cluster", "import", "--to-database=postgres:///x", "--to-bucket=bucket", "--to-keys=x").fails(t, 125, "--to-bucket", "s3://")
		oldKey = single.key
	}, "--max-sandboxes=6", "--queue-timeout=2s")
	check(t, f.grow(2, 2))
	paused, durable = must(f.api.Get(ctx, paused.ID))(t), must(f.api.Get(ctx, durable.ID))(t)
	part := func(name string, test func(*testing.T)) {
		if !t.Run(name, func(t *testing.T) { f.t = t; test(t) }) {
			t.FailNow()
		}
	}

	part("has what the machine had", func(t *testing.T) {
		equal(t, paused.Node+durable.Node, "")
		withOldKey := must(client.New(client.Options{URL: f.server.URL, APIKey: oldKey}))(t)
		equal(t, marks(t, must(withOldKey.Get(ctx, "paused"))(t)), "files=old memory=old")
		equal(t, marks(t, durable)+sh(t, durable, "cat /data/in"), "files=old memory=oldfrom the machine")
		child := f.create(t, client.CreateOptions{Snapshot: "old"})
		equal(t, marks(t, child), "files=old memory=old")
		check(t, errors.Join(child.Delete(ctx), f.api.DeleteSnapshot(ctx, "old")))
	})

	part("moves sandboxes off a drained node", func(t *testing.T) {
		from, to := f.podOf(durable)
		stays := f.create(t, client.CreateOptions{Contract: "state: {wake: never}\nmounts: [{volume: data, path: /data}]", Timeout: time.Hour})
		equal(t, stays.Node, f.get(durable).Node)
		startCounter(t, stays)
		before := count(t, stays)
		sh(t, durable, "echo moved > /data/out")
		mark(t, durable, "new")
		draining, drained := context.WithCancel(ctx)
		var renewing sync.WaitGroup
		renewing.Go(func() { // as a client does to keep one alive
			for ; draining.Err() == nil; time.Sleep(20 * time.Millisecond) {
				_, _ = durable.SetTimeout(draining, time.Hour)
			}
		})
		equal(t, f.cli(t, "node", "drain", from.Name).ok(t), from.Name+" is drained")
		drained()
		renewing.Wait()
		for _, sb := range []*client.Sandbox{stays, durable, paused} {
			f.await(sb, "running", isIn(client.Running)) // with no request to wake it
			now, _ := f.podOf(sb)
			equal(t, now, to)
		}
		equal(t, count(t, stays), strings.TrimSuffix(before, "1")+"2")
		equal(t, f.get(stays).Deadline, stays.Deadline)
		equal(t, marks(t, durable)+sh(t, stays, "cat /data/out"), "files=new memory=newmoved")
		check(t, from.Holds(0))
		check(t, errors.Join(stays.Delete(ctx), second(f.operator().Collect(ctx))))
		f.stores(from, 0, 0)
		contains(t, f.cli(t, "node", "ls").ok(t), "drained", "2/6")
		f.cli(t, "node", "undrain", from.Name).ok(t)
		check(t, f.AwaitNodes(2))
	})

	part("resumes elsewhere when a node is full", func(t *testing.T) {
		from, to := f.podOf(paused)
		check(t, paused.Pause(ctx))
		forks := must(durable.Fork(ctx, client.ForkOptions{Count: 5}))(t) // which its volume keeps on its node
		equal(t, marks(t, paused), "files=old memory=old")
		now, _ := f.podOf(paused)
		equal(t, now, to)
		refused(t, second(f.api.Create(ctx, client.CreateOptions{Contract: "mounts: [{volume: data, path: /data}]"})), client.Busy, "no node has room")
		for _, fork := range forks {
			check(t, fork.Delete(ctx))
		}
		check(t, from.Holds(1))
	})

	part("spreads forks, and fills no node past its size", func(t *testing.T) {
		forks := must(paused.Fork(ctx, client.ForkOptions{Count: 4}))(t)
		if !slices.ContainsFunc(forks, func(sb *client.Sandbox) bool { return sb.Node != forks[0].Node }) {
			t.Error("all forks are on one node")
		}
		for _, fork := range forks {
			equal(t, marks(t, fork), "files=old memory=old")
		}
		made := make([]*client.Sandbox, 10)
		var creating sync.WaitGroup
		for i := range made {
			creating.Go(func() {
				var err error
				if made[i], err = f.via(i%2).Create(ctx, client.CreateOptions{}); err != nil {
					refused(t, err, client.Busy)
				}
			})
		}
		creating.Wait()
		made = slices.DeleteFunc(made, func(sb *client.Sandbox) bool { return sb == nil })
		equal(t, len(made), 12-2-len(forks))
		for _, sb := range append(made, forks...) {
			check(t, sb.Delete(ctx))
		}
	})

	part("serves any request from any replica", func(t *testing.T) { testAnyReplica(t, f) })

	part("builds a template", func(t *testing.T) {
		dir := filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "Dockerfile"), "FROM base\nRUN echo built > /tmp/../home/user/built\n"))
		f.cli(t, "template", "build", "own", dir).ok(t)
		sb := must(f.via(1).Create(ctx, client.CreateOptions{Template: "own"}))(t)
		equal(t, sh(t, sb, "cat built"), "built")
		check(t, sb.Delete(ctx))
		f.cli(t, "template", "rm", "own").ok(t)
	})

	part("reads an archived sandbox for its receipt, and leaves nothing", func(t *testing.T) {
		check(t, errors.Join(paused.Pause(ctx), durable.Stop(ctx)))
		from, _ := f.podOf(paused)
		f.cli(t, "node", "drain", from.Name).ok(t)
		equal(t, archived(f.get(paused)), true)
		check(t, errors.Join(paused.Delete(ctx), durable.Delete(ctx)))
		contains(t, listed(receiptOf(t, paused).Changes.Value.Files), `written "mark"`)
		f.cli(t, "volume", "rm", "data").ok(t)
		f.cli(t, "template", "prune").ok(t)
		f.cli(t, "gc").ok(t)
		for _, p := range f.Nodes {
			f.stores(p, 0, 0)
			check(t, p.Holds(0))
		}
		equal(t, fmt.Sprint(f.objects("captures/"), f.objects("blobs/")), "0 1")
		f.cli(t, "shutdown").fails(t, 125, "replica")
		f.cli(t, "backup", filepath.Join(t.TempDir(), "backup")).fails(t, 125, "database", "bucket")
		for _, p := range slices.Concat(f.Replicas, f.Nodes) {
			if log := p.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "panic") {
				t.Errorf("%s logged a fault", p.Name)
			}
		}
	})
}

func testAnyReplica(t *testing.T, f *fleet) {
	ctx := t.Context()
	one := must(f.via(0).Create(ctx, client.CreateOptions{Contract: heldBy("cluster-held.test")}))(t)
	other := must(f.via(1).Get(ctx, one.ID))(t)

	// A request that a guest makes waits at one replica, and is decided at either.
	serveSite(t, "cluster-held.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "let through") }))
	approval, answer := hold(t, f.api, one, "-d x http://cluster-held.test/")
	f.cli(t, "approval", "allow", approval.ID).ok(t)
	contains(t, answer(), "let through")

	// The answer to a program's call reaches the replica that runs it.
	split := must(client.New(client.Options{URL: f.server.URL, APIKey: f.key}))(t)
	twice := client.Func("twice", "", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	equal(t, string(must(split.Eval(ctx, client.Program{Code: "await twice(await twice(3))", Functions: []client.Function{twice}}))(t).Value), "12")

	// A command that one replica follows is in the receipt of a sandbox that the other ends.
	running := must(one.Start(ctx, bash("echo begun; sleep 600")))(t)
	sh(t, one, "true")
	check(t, other.Delete(ctx))
	equal(t, must(running.Wait())(t).Cause, client.Deleted)
	equal(t, len(eventsOf(t, other, "command.ended")), len(eventsOf(t, other, "command.started")))

	// A deadline that was set at one passes though that one is gone, and so does a kill switch hold for all.
	brief := must(f.via(1).Create(ctx, client.CreateOptions{Timeout: 2 * time.Second}))(t)
	f.Replicas[1].Stop(syscall.SIGKILL)
	equal(t, f.await(brief, "ended", isIn(client.Ended)).Cause, client.TimedOut)
	f.restart(f.Replicas[1])

	// A quota is one count, whoever is asked.
	limited := f.tenant(t, "limited", client.TenantOptions{Quota: &client.Holdings{Sandboxes: 2}})
	var made sync.Map
	var creating sync.WaitGroup
	for i := range 6 {
		creating.Go(func() {
			c := must(client.New(client.Options{URL: f.Replicas[i%2].Server.URL, APIKey: limited.Secret}))(t)
			if sb, err := c.Create(ctx, client.CreateOptions{}); err == nil {
				made.Store(sb.ID, nil)
			} else {
				refused(t, err, client.OverQuota)
			}
		})
	}
	creating.Wait()
	n := 0
	for range made.Range {
		n++
	}
	equal(t, n, 2)
	contains(t, string(must(f.operator().EraseTenant(ctx, "limited"))(t)), "payload")
	for id := range made.Range {
		equal(t, strings.Contains(f.cli(t, "du").ok(t), id.(string)), false)
	}
	for sb, err := range f.api.List(ctx, client.ListOptions{}) {
		if check(t, err); sb.Name == "" { // the program's workers
			check(t, sb.Delete(ctx))
		}
	}
}

func TestClusterLosesANode(t *testing.T) {
	t.Parallel()
	f, ctx := startFleet(t, "--save-interval=1s"), t.Context()
	lost := f.Nodes[0]
	var scratch, sleeper, durable *client.Sandbox
	f.on(lost, func() {
		v := must(f.api.CreateVolume(ctx, "data", client.VolumeOptions{Size: 32 << 20}))(t)
		check(t, v.WriteFile(ctx, "in", strings.NewReader("saved"), 0))
		scratch, sleeper = f.create(t, allowing("{allow: [{host: pulse.test}]}")), f.create(t, client.CreateOptions{})
		durable = f.create(t, client.CreateOptions{Contract: workspace + "\nresources: {disk: 64MiB}"})
	})
	mark(t, sleeper, "kept")
	check(t, sleeper.Pause(ctx))
	mark(t, durable, "saved")
	f.awaitCopies(time.Now(), 2)
	must(scratch.Spawn(ctx, bash("while :; do echo >> ticks; sleep 0.05; done")))(t)
	cpu := func() (used string) {
		for _, pid := range lost.Processes("runsc-sandbox") {
			used += strings.Join(strings.Fields(readFile(t, fmt.Sprintf("/proc/%d/stat", pid)))[13:15], " ") + " "
		}
		return used
	}
	frozen := func() {
		testenv.Eventually(t, func() error {
			states, _ := filepath.Glob(filepath.Join(lost.Dir, "node", "guests", "*", "*", "*.state"))
			for _, path := range states {
				if !strings.Contains(readFile(t, path), `"status":"paused"`) {
					return fmt.Errorf("a guest is not frozen; they have used %s", cpu())
				}
			}
			return second(os.Stat(append(states, "")[0]))
		})
	}

	// A node whose lease runs out freezes its sandboxes, and they go on if it is back in time.
	f.Leases.Cut(true, lost.Name)
	frozen()
	refused(t, second(scratch.Run(ctx, bash("true"))), client.Unavailable, "lease")
	check(t, f.AwaitNodes(1)) // or else a replica that has not asked it since would still call it ready
	f.Leases.Cut(false, lost.Name)
	check(t, f.AwaitNodes(2))
	until(t, scratch, "test $(wc -l < ticks) -gt "+sh(t, scratch, "wc -l < ticks"))

	// If it is not, they are frozen before anything of theirs runs elsewhere.
	f.Leases.Cut(true, lost.Name)
	frozen()
	equal(t, f.get(scratch).State, client.Running)
	f.awaitNode(lost, client.NodeIsLost)
	equal(t, f.await(scratch, "ended", isIn(client.Ended)).Cause, client.NodeLost)
	account := receiptOf(t, scratch)
	contains(t, account.Network.Why+fmt.Sprint(account.Cleanup), "had not reported", "until it is back")
	contains(t, f.await(durable, "stopped", isIn(client.Stopped)).CauseDetail, "node")
	equal(t, marks(t, durable), "files=saved memory=")
	equal(t, len(eventsOf(t, durable, "sandbox.recovered")), 1)
	equal(t, readFrom(t, &must(f.api.Volume(ctx, "data"))(t).Files, "in"), "saved")
	refused(t, sleeper.Resume(ctx, client.ResumeOptions{}), client.Unavailable, "lost", "forkpen node forget")

	// When it comes back it drops what was given up, and still has the rest.
	f.Leases.Cut(false, lost.Name)
	check(t, f.AwaitNodes(2))
	check(t, lost.Holds(0))
	equal(t, marks(t, sleeper), "files=kept memory=kept")
	f.cli(t, "gc").ok(t)
	f.stores(lost, 0, 0)

	// One that never does is forgotten.
	check(t, sleeper.Pause(ctx))
	f.cli(t, "node", "forget", lost.Name).fails(t, 125, "ready", "drain")
	lost.Stop(syscall.SIGKILL)
	f.awaitNode(lost, client.NodeIsLost)
	contains(t, f.cli(t, "node", "forget", lost.Name).ok(t), "Sandboxes ended: 1.")
	equal(t, f.get(sleeper).Cause, client.NodeLost)
	equal(t, len(must(f.operator().Nodes(ctx))(t)), 1)
}

func TestClusterRidesOutOutages(t *testing.T) {
	t.Parallel()
	f, ctx := startFleet(t, "--archive-after=2s"), t.Context()
	sb := f.create(t, client.CreateOptions{})
	startCounter(t, sb)
	turns := 0
	goesOn := func() {
		turns++
		contains(t, count(t, sb), fmt.Sprint(" ", turns))
	}
	refusesCreates := func() {
		testenv.Eventually(t, func() error {
			for _, p := range f.Replicas {
				r := send(t, "POST", p.Server.URL+"/v2/sandboxes", strings.NewReader(`{"templateID": "base", "timeout": 1}`), "X-API-Key", f.key)
				if r.StatusCode != 503 || r.Header.Get("Retry-After") == "" {
					return fmt.Errorf("a create got %d, %v: %s", r.StatusCode, r.Header, r.body)
				}
				send(t, "GET", p.Server.URL+"/health", nil).is(t, 200)
			}
			return nil
		})
	}
	createsAgain := func() {
		for i := range f.Replicas {
			testenv.Eventually(t, func() error {
				made, err := f.via(i).Create(ctx, client.CreateOptions{})
				if err != nil {
					return err
				}
				return made.Delete(ctx)
			})
		}
	}

	t.Log("PostgreSQL")
	f.Postgres.Stop()
	refusesCreates()
	check(t, f.Postgres.Start())
	createsAgain()
	goesOn()

	t.Log("S3")
	f.S3.Stop()
	refusesCreates()
	goesOn()
	refused(t, second(sb.Snapshot(ctx, client.SnapshotOptions{})), client.Unavailable, "bucket")
	check(t, sb.Pause(ctx))
	goesOn()
	check(t, sb.Pause(ctx))
	check(t, f.S3.Start())
	createsAgain()
	f.await(sb, "archived", archived)
	for _, p := range f.Nodes {
		f.stores(p, 0, 0)
	}
	goesOn()

	t.Log("Kubernetes, for longer than it takes to lose a node")
	var names []string
	for _, p := range slices.Concat(f.Replicas, f.Nodes) {
		names = append(names, p.Name)
	}
	f.Leases.Cut(true, names...)
	until := time.Now().Add(18 * time.Second)
	testenv.Eventually(t, func() error {
		if state := f.get(sb).State; state != client.Running {
			t.Fatalf("the sandbox is %s", state)
		} else if time.Now().Before(until) {
			return errors.New("the outage is not over")
		}
		return nil
	})
	f.Leases.Cut(false, names...)
	check(t, f.AwaitNodes(2))
	goesOn()

	t.Log("each pod in turn, as in an upgrade")
	for _, p := range slices.Concat(f.Nodes, f.Replicas) {
		p.Stop(syscall.SIGTERM)
		f.restart(p)
		f.await(sb, "running", isIn(client.Running))
		goesOn()
	}

	t.Log("a node that is killed, and back at once")
	durable := f.create(t, client.CreateOptions{Contract: workspace})
	mark(t, durable, "kept")
	p, _ := f.podOf(durable)
	p.Stop(syscall.SIGKILL)
	f.restart(p)
	f.await(durable, "stopped", isIn(client.Stopped))
	equal(t, marks(t, durable), "files=kept memory=")
}

func TestClusterJobOutlivesItsReplica(t *testing.T) {
	t.Parallel()
	f, task, gate := startFleet(t), writeTask(t, t.TempDir()), newTurnstile(t, "cluster-job.test")
	detach := func(name string) {
		f.cli(t, append([]string{"job", "run", "--detach"}, gate.flags(task, "--name", name, "--attempts", "3", "--concurrency", "1", "--retries", "1")...)...).ok(t)
		gate.await(t, 1)
	}
	detach("tough")
	gate.pass <- struct{}{}
	awaitJob(t, f.via(1), "tough", func(j *client.Job) bool { return j.Finished == 1 && j.Running == 1 })
	gate.await(t, 1)
	f.Replicas[0].Stop(syscall.SIGKILL)
	f.restart(f.Replicas[0])
	letThrough := func(name string) {
		testenv.Eventually(t, func() error {
			select {
			case gate.pass <- struct{}{}:
			default:
			}
			if j, err := f.via(1).Job(t.Context(), name); err != nil || j.State != "done" || j.Passed != 3 {
				return fmt.Errorf("the job is %v: %w", j, err)
			}
			return nil
		})
	}
	letThrough("tough")

	// Another replica cancels a job, whether its own is there or not.
	for i, name := range []string{"cancelled", "orphaned"} {
		gate.await(t, 0)
		if detach(name); i == 1 {
			f.Replicas[0].Stop(syscall.SIGKILL)
		}
		equal(t, must(f.via(1).CancelJob(t.Context(), name))(t).State, "cancelled")
		for _, p := range f.Nodes {
			check(t, p.Holds(0))
		}
	}
	f.restart(f.Replicas[0])

	// A job outlasts the database's absence, and goes to another replica if its own stays away.
	must(f.via(0).ResumeJob(t.Context(), "orphaned", ""))(t)
	gate.await(t, 1)
	f.Replicas[0].Stop(syscall.SIGKILL)
	awaitJob(t, f.via(1), "orphaned", func(j *client.Job) bool { return j.Resumes == 2 })
	f.S3.Stop()
	f.Postgres.Stop()
	check(t, errors.Join(f.Postgres.Start(), f.S3.Start()))
	letThrough("orphaned")
}

func TestClusterSettingsFailByName(t *testing.T) {
	t.Parallel()
	c, err := testenv.NewCluster(t.TempDir())
	t.Cleanup(func() { check(t, c.Close()) })
	check(t, err)
	single := newRig(t)
	fails := func(isNode bool, setting string, parts ...string) {
		t.Helper()
		p := must(c.NewPod(fmt.Sprint("pod-", isNode), isNode))(t)
		p.Settings = append(p.Settings, strings.Fields(setting)...)
		finish(t, p.Command(map[bool][]string{false: {"serve"}, true: {"node", "serve"}}[isNode]...)).fails(t, 125, parts...)
		check(t, os.RemoveAll(p.Dir))
	}
	fails(false, "", "FORKPEN_KEY_DIR", "token.key", "forkpen cluster keys")
	single.cli(t, "cluster", "keys", c.KeyDir()).ok(t)
	keys := readFile(t, c.KeyDir(), "secret.key") + readFile(t, c.KeyDir(), "node.pem")
	single.cli(t, "cluster", "keys", c.KeyDir()).ok(t)
	equal(t, readFile(t, c.KeyDir(), "secret.key")+readFile(t, c.KeyDir(), "node.pem"), keys)

	for _, isNode := range []bool{false, true} {
		fails(isNode, "FORKPEN_BUCKET=https://bucket", "FORKPEN_BUCKET", "s3://")
		fails(isNode, "FORKPEN_BUCKET="+strings.Replace(c.Bucket, "test-", "other-", 1), "FORKPEN_BUCKET", "does not exist")
		fails(isNode, "AWS_SECRET_ACCESS_KEY=wrong", "FORKPEN_BUCKET", "signature")
		fails(isNode, "AWS_SECRET_ACCESS_KEY=", "FORKPEN_BUCKET", "AWS_SECRET_ACCESS_KEY")
		fails(isNode, "FORKPEN_POD_ADDRESS=pod", "FORKPEN_POD_ADDRESS")
		fails(isNode, "FORKPEN_LOST_AFTER=1s", "FORKPEN_LOST_AFTER", "10s")
		fails(isNode, "FORKPEN_NO_LIMITS=1", "FORKPEN_NO_LIMITS")
		fails(isNode, "KUBERNETES_SERVICE_HOST=", "FORKPEN_CLUSTER", "no pod")
	}
	fails(false, "FORKPEN_DATABASE=", "--database", "PostgreSQL")
	fails(false, "FORKPEN_DATABASE="+strings.Replace(c.Database, "test_", "other_", 1), "FORKPEN_DATABASE", "does not exist")
	c.Leases.Cut(true, "pod-false")
	fails(false, "", "FORKPEN_CLUSTER", "Lease")
	fails(false, "FORKPEN_DATABASE="+must(c.Postgres.NewDatabase())(t), "FORKPEN_BUCKET", "another installation's")

	kept := readFile(t, c.KeyDir(), "secret.key")
	check(t, os.Remove(filepath.Join(c.KeyDir(), "secret.key")))
	single.cli(t, "cluster", "keys", c.KeyDir()).ok(t)
	fails(false, "", "FORKPEN_KEY_DIR", "secret.key is not the one")
	writeFile(t, filepath.Join(c.KeyDir(), "secret.key"), kept)

	// Neither kind of server takes the other's records.
	single.cli(t, "serve", "--bucket", c.Bucket).fails(t, 125, "--bucket", "--cluster")
	finish(t, (&testenv.Home{Dir: t.TempDir(), Program: single.Program}).Command("serve", "--database", c.Database)).fails(t, 125, "a cluster's")
}
