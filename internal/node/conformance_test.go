package node_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/authority"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dialer"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/testenv"
	"github.com/forkpen/forkpen/internal/wire"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

var s3 *testenv.S3

func TestMain(m *testing.M) { testenv.MainWithS3(&s3, m.Run) }

// TestConformance runs one suite on a real node and a Control, in one process and over RPC with mutual TLS.
func TestConformance(t *testing.T) {
	internet := must(testenv.StartInternet(t.TempDir(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "got ", r.Header.Get("Authorization"))
	})))(t)
	for _, way := range []string{"in process", "over RPC"} {
		t.Run(way, func(t *testing.T) {
			s := openSuite(t, internet, way == "over RPC")
			for name, test := range map[string]func(*suite, *testing.T){
				"Life": (*suite).life, "Errors": (*suite).errors, "Streams": (*suite).streams, "Stalls": (*suite).stalls,
				"Saving": (*suite).saving, "Volumes": (*suite).volumes, "Control": (*suite).control, "Suspension": (*suite).suspension,
			} {
				t.Run(name, func(t *testing.T) { test(s, t) })
			}
		})
	}
}

type suite struct {
	node.Node
	local *node.Local
	told  *recorder
	image string
}

func openSuite(t *testing.T, internet *testenv.Internet, overRPC bool) *suite {
	dir, log, image := t.TempDir(), slog.New(slog.DiscardHandler), must(testenv.Image("base"))(t)
	k := keeper.NewClient(filepath.Join(dir, "node"))
	t.Cleanup(func() { check(t, k.Quit(context.Background())) })
	d := must(gvisor.New(must(site.Open(site.Config{Dir: filepath.Join(dir, "node"), Keeper: k, Agent: testenv.Bin("forkpen-guest")}))(t), testenv.Bin("forkpen-runtime")))(t)
	blobs, ca := must(blob.Open(filepath.Join(dir, "blobs"), nil))(t), must(authority.New("tests"))(t)
	s := &suite{told: &recorder{}, image: "sha256:" + filepath.Base(image)}
	check(t, os.Symlink(image, blobs.Path(s.image)))
	outside := must(dialer.New(dialer.Config{NameServer: strings.TrimPrefix(internet.Flags[0], "--dns=")}))(t)
	s.local = must(node.Open(t.Context(), node.Config{
		Dir: d.Dir, Driver: d, Blobs: blobs, Archives: &archive.Store{Bucket: s3.OpenBucket(t), Key: []byte("key")}, CaptureDir: filepath.Join(dir, "saved"),
		Disks:   disk.Config{Dir: filepath.Join(dir, "disks"), Keeper: k, Steward: d.Steward(), Log: log},
		Gateway: &egress.Gateway{Dialer: outside, Authority: ca, MaxConnections: 100}, Trust: string(ca.PEM), Cgroup: must(k.Ensure(t.Context()))(t).Cgroup, Log: log, MaxSandboxes: 2,
	}))(t)
	t.Cleanup(s.local.Close)
	var control node.Control = s.told
	if s.Node = s.local; overRPC {
		for name, data := range must(cluster.NewIdentities())(t) {
			check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		asNode, asReplica := must(cluster.ReadIdentity(dir, cluster.Node))(t), must(cluster.ReadIdentity(dir, cluster.Replica))(t)
		_, handler := remote.ControlHandler(s.told)
		nodeURL, replicaURL := serve(t, asNode, cluster.Replica, remote.NodeHandler("id", s.local, member{})), serve(t, asReplica, cluster.Node, handler)
		s.Node = remote.NewNode(asReplica.Client(cluster.Node), nodeURL, "id")
		control = &remote.Control{Client: asNode.Client(cluster.Replica), Replicas: func(context.Context, bool) []string { return []string{"https://127.0.0.1:1", replicaURL} }}

		for what, wrong := range map[string]*remote.Node{
			"a node's certificate":     remote.NewNode(asNode.Client(cluster.Node), nodeURL, "id"),
			"another node's ID":        remote.NewNode(asReplica.Client(cluster.Node), nodeURL, "other"),
			"a replica for the server": remote.NewNode(asReplica.Client(cluster.Node), replicaURL, "id"),
		} {
			if _, err := wrong.Usage(t.Context(), &pb.Ref{}); !errors.Is(err, node.ErrAway) || errors.Is(err, node.ErrUnknown) || fault.RetryAfter(err) == 0 {
				t.Errorf("%s gives %v", what, err)
			}
		}
	}
	check(t, s.local.Serve(t.Context(), control))
	return s
}

func serve(t *testing.T, as *cluster.Identity, caller cluster.Role, handler http.Handler) string {
	l, s := must(net.Listen("tcp", "127.0.0.1:0"))(t), as.Server(map[cluster.Role]http.Handler{caller: handler}, slog.New(slog.DiscardHandler))
	go s.ServeTLS(l, "", "") //nolint:errcheck // the calls then fail
	t.Cleanup(func() { _ = s.Close() })
	return "https://" + l.Addr().String()
}

type member struct{}

func (member) Direct(*pb.Direction) error { return nil }
func (member) Admitted() error            { return nil }
func (member) Describe(*pb.Status)        {}

// A recorder is a Control that keeps a line for all that it is told.
type recorder struct {
	mu    sync.Mutex
	lines []string
	last  int64
}

func (r *recorder) note(parts ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintln(parts...))
}

func (r *recorder) has(parts ...string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.lines, func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	}) {
		return fmt.Errorf("Control was not told %q, but %q", parts, r.lines)
	}
	return nil
}

func (r *recorder) Report(_ context.Context, _ string, reports []*pb.Report) (int64, error) {
	for _, report := range reports {
		r.note("report", report)
		r.last = report.Seq
	}
	return r.last, nil
}

func (r *recorder) Secrets(_ context.Context, _ *pb.Ref, host string) ([]*pb.Secret, error) {
	r.note("secrets", host)
	return nil, nil
}

func (r *recorder) Witness(_ context.Context, ref *pb.Ref, d *pb.Decision) error {
	if r.note("witness", ref, d); d.Host == "unwitnessed.test" {
		return fault.DiskFull.Errorf("no room")
	}
	return nil
}

func (r *recorder) Ask(_ context.Context, _ *pb.Ref, h *pb.Held) (*pb.Verdict, error) {
	return &pb.Verdict{Allowed: string(h.Body) == "please", Reason: "as decided"}, nil
}

func (r *recorder) Record(_ context.Context, traffic []*pb.Traffic) error {
	for _, m := range traffic {
		for _, d := range m.Decisions {
			r.note("record", m.Sandbox, d.Host, d.Allowed)
		}
	}
	return nil
}

func policyOf(t *testing.T, revision int64, network string) *pb.Policy {
	return &pb.Policy{Revision: revision, HasSecrets: true, Network: must(json.Marshal(must(contract.Parse("test", []byte("network: "+network)))(t).Network.WithDefaults()))(t)}
}

func (s *suite) request(t *testing.T) *pb.StartRequest {
	return &pb.StartRequest{
		Ref: &pb.Ref{Sandbox: ident.New(), Epoch: 1}, Setup: &pb.Setup{User: "user", Env: map[string]string{"PATH": "/usr/local/bin:/usr/bin", "GIVEN": "at the start"}},
		Shape: &pb.Shape{Image: s.image, CpuMillis: 1000, Memory: 256 << 20, Disk: 128 << 20, Processes: 256}, Policy: policyOf(t, 1, "{}"),
	}
}

type guest struct {
	guestclient.Client
	t   *testing.T
	ref *pb.Ref
}

func (s *suite) start(t *testing.T, req *pb.StartRequest) guest {
	t.Helper()
	t.Cleanup(func() { check(t, s.Destroy(context.Background(), req.Ref)) })
	must(s.Start(t.Context(), req))(t)
	return guest{guestclient.Client{Open: func(ctx context.Context) (wire.Stream, error) { return s.Open(ctx, &pb.OpenRequest{Ref: req.Ref}) }}, t, req.Ref}
}

func (g guest) begin(script string) *guestclient.Stream {
	return must(g.Start(g.t.Context(), &guestv1.Start{Args: [][]byte{[]byte("bash"), []byte("-c"), []byte(script)}, Follow: &guestv1.Follow{}}))(g.t)
}

func (g guest) sh(script string) (text string) {
	g.t.Helper()
	stream := g.begin(script)
	defer stream.Close()
	for {
		out, _, err := stream.Next()
		if check(g.t, err); out.Exit != nil {
			return strings.TrimSpace(text)
		}
		text += string(out.Data)
	}
}

func (s *suite) life(t *testing.T) {
	ctx, req := t.Context(), s.request(t)
	g := s.start(t, req)
	again, status := must(s.Start(ctx, req))(t), must(s.Status(ctx))(t)
	equal(t, fmt.Sprint(again.Runtime, again.Machine, 1), fmt.Sprint(status.Runtime, status.Machine, status.Sandboxes))
	equal(t, g.sh("echo $GIVEN"), "at the start")
	req.Setup.Env["GIVEN"], req.Setup.Hook = "later", "exit 3"
	equal(t, strings.Contains(must(s.Bind(ctx, &pb.BindRequest{Ref: g.ref, Setup: req.Setup}))(t).HookFailure, "3"), true)
	equal(t, g.sh("echo $GIVEN"), "later")
	check(t, s.SetPolicy(ctx, g.ref, policyOf(t, 7, "{}")))
	runs := must(s.List(ctx, &pb.ListRequest{WithUsage: true}))(t)
	equal(t, fmt.Sprint(len(runs), runs[0].PolicyRevision, runs[0].CpuNanos > 0, runs[0].Held), "1 7 true false")
	equal(t, must(s.Usage(ctx, g.ref))(t).Memory > 0 && len(must(s.Samples(ctx, &pb.SamplesRequest{Ref: g.ref}))(t)) > 0, true)

	check(t, errors.Join(s.Destroy(ctx, g.ref), s.Destroy(ctx, g.ref)))
	for i, err := range []error{
		second(s.Usage(ctx, g.ref)), second(s.Open(ctx, &pb.OpenRequest{Ref: g.ref})), second(s.Start(ctx, req)), s.SetPolicy(ctx, g.ref, req.Policy),
		s.Export(ctx, g.ref, func(io.Reader) error { return nil }), second(s.Save(ctx, &pb.SaveRequest{Ref: g.ref, Capture: newCapture()})),
	} {
		if !errors.Is(err, node.ErrUnknown) || errors.Is(err, node.ErrAway) {
			t.Errorf("call %d on one that is destroyed gives %v", i, err)
		}
	}
	equal(t, len(must(s.List(ctx, &pb.ListRequest{}))(t)), 0)
}

func (s *suite) errors(t *testing.T) {
	ctx := t.Context()
	huge, lost, folder := s.request(t), s.request(t), s.request(t)
	huge.Shape.Memory, lost.Capture, folder.Mounts = 1<<50, newCapture(), []*pb.Mount{{Host: "/etc", Path: "/host"}}
	equal(t, fault.ClassOf(second(s.Start(ctx, huge))), fault.Unsupported)
	equal(t, fault.ClassOf(second(s.Start(ctx, lost))), fault.Damaged)
	equal(t, errors.Is(second(s.Start(ctx, folder)), node.ErrFolder), true)
	g, _ := s.start(t, s.request(t)), s.start(t, s.request(t))
	full := second(s.Start(ctx, s.request(t)))
	equal(t, fmt.Sprint(fault.ClassOf(full), fault.RetryAfter(full) > 0, strings.Contains(full.Error(), "2 of 2")), "busytrue true")
	equal(t, errors.Is(second(s.Save(ctx, &pb.SaveRequest{Ref: g.ref, Capture: newCapture(), Sleep: true, IfIdle: true})), node.ErrInUse), true)
	own := errors.New("the reader's own")
	equal(t, errors.Is(s.Export(ctx, g.ref, func(io.Reader) error { return own }), own), true)
}

const echoServer = `python -c '
import socket
listener = socket.create_server(("127.0.0.1", 9000)); print(flush=True)
held = []
while True:
    conn, _ = listener.accept()
    if conn.recv(1) == b"e":
        data = conn.makefile("rb").read(); open("/tmp/got", "w").write(str(len(data))); conn.sendall(data); conn.close()
    else:
        held.append(conn)'`

func (g guest) listen() {
	server := g.begin(echoServer)
	g.t.Cleanup(server.Close)
	_, _, err := server.Next()
	check(g.t, err)
}

func (s *suite) streams(t *testing.T) {
	g, ctx, data := s.start(t, s.request(t)), t.Context(), make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	must(g.WriteFile(ctx, &guestv1.WriteFile{Path: &guestv1.Path{Path: "/tmp/file"}}, bytes.NewReader(data)))(t)
	file := must(g.ReadFile(ctx, &guestv1.ReadFile{Path: &guestv1.Path{Path: "/tmp/file"}}))(t)
	equal(t, bytes.Equal(must(io.ReadAll(file))(t), data), true)
	check(t, file.Close())

	// One direction ends while the other goes on, and what was written before an orderly close arrives.
	g.listen()
	for _, reads := range []bool{true, false} {
		conn := must(g.Dial(ctx, 9000))(t)
		must(conn.Write(append([]byte("e"), data...)))(t)
		if check(t, conn.CloseWrite()); reads {
			equal(t, bytes.Equal(must(io.ReadAll(conn))(t), data), true)
			g.sh("rm /tmp/got")
		}
		_ = conn.Close()
	}
	equal(t, g.sh("until test -s /tmp/got; do sleep 0.01; done; cat /tmp/got"), fmt.Sprint(len(data)))

	// The end of a guest is never taken for the end of a stream, nor for a node that is away.
	running := g.begin("sleep 600")
	defer running.Close()
	check(t, s.Destroy(ctx, g.ref))
	if _, _, err := running.Next(); !errors.Is(err, guestclient.ErrBroken) || errors.Is(err, node.ErrAway) {
		t.Errorf("a command whose guest has gone gives %v", err)
	}
}

func (s *suite) stalls(t *testing.T) {
	g := s.start(t, s.request(t))
	g.listen()
	var filling sync.WaitGroup
	for range 12 {
		conn := must(g.Dial(t.Context(), 9000))(t)
		defer conn.Close()
		check(t, conn.SetReadDeadline(time.Now()))
		equal(t, os.IsTimeout(second(conn.Read(make([]byte, 1)))), true)
		filling.Go(func() { // until the guest, which reads none of it, takes no more
			for sent := make(chan struct{}, 1); ; {
				go func() { _, _ = conn.Write(make([]byte, 1<<20)); sent <- struct{}{} }()
				select {
				case <-sent:
				case <-time.After(300 * time.Millisecond):
					return
				}
			}
		})
	}
	filling.Wait()
	equal(t, g.sh("echo others go on"), "others go on")
	conn := must(g.Dial(t.Context(), 9000))(t)
	defer conn.Close()
	check(t, conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	equal(t, os.IsTimeout(second(conn.Write(make([]byte, 256<<20)))), true)
}

func newCapture() string { return ident.New() + "/" + ident.New() }

func names(found *[]string) func(io.Reader) error {
	return func(r io.Reader) error {
		for archive := tar.NewReader(r); ; {
			h, err := archive.Next()
			if err != nil {
				return ignoreEOF(err)
			}
			*found = append(*found, filepath.Base(h.Name))
		}
	}
}

func ignoreEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}

func (s *suite) has(t *testing.T, id string) bool {
	return slices.ContainsFunc(must(s.Objects(t.Context(), true))(t), func(o *pb.Object) bool { return o.Id == id && o.Size > 0 })
}

func (s *suite) saving(t *testing.T) {
	ctx, req, id := t.Context(), s.request(t), newCapture()
	g := s.start(t, req)
	g.sh("echo saved | tee ~/mark /dev/shm/mark")
	var exported, inspected []string
	check(t, s.Export(ctx, g.ref, names(&exported)))
	save := &pb.SaveRequest{Ref: g.ref, Capture: id, Memory: true, Sleep: true}
	equal(t, must(s.Save(ctx, save))(t).Size, must(s.Save(ctx, save))(t).Size)
	for range 2 {
		must(s.Archive(ctx, &pb.ArchiveRequest{Capture: id}))(t)
		equal(t, s.has(t, id), true)
	}
	check(t, errors.Join(s.Remove(ctx, &pb.Object{Kind: pb.Object_KIND_CAPTURE, Id: id}), s.Tidy(ctx, true)))
	equal(t, s.has(t, id), false)

	check(t, s.Inspect(ctx, &pb.InspectRequest{Ref: g.ref, Shape: req.Shape, Capture: id}, names(&inspected)))
	equal(t, slices.Contains(exported, "mark") && slices.Contains(inspected, "mark"), true)
	req.Ref, req.Capture, req.Memory = &pb.Ref{Sandbox: g.ref.Sandbox, Epoch: 2}, id, true
	equal(t, s.start(t, req).sh("cat ~/mark /dev/shm/mark"), "saved\nsaved")
}

func (s *suite) volumes(t *testing.T) {
	ctx, id, first, later := t.Context(), ident.New(), newCapture(), newCapture()
	files := func(id string) guestclient.Client {
		return guestclient.Client{Open: func(ctx context.Context) (wire.Stream, error) { return s.OpenVolume(ctx, id) }}
	}
	write := func(text string) error {
		return second(files(id).WriteFile(ctx, &guestv1.WriteFile{Path: &guestv1.Path{Path: "/file"}}, strings.NewReader(text)))
	}
	must(s.MakeVolume(ctx, &pb.MakeVolumeRequest{Disk: id, Size: 32 << 20}))(t)
	must(s.Archive(ctx, &pb.ArchiveRequest{Disk: id, Capture: first}))(t)
	equal(t, must(s.Archive(ctx, &pb.ArchiveRequest{Disk: id, Capture: later, Unless: first}))(t).Unchanged, true)
	check(t, write("written"))
	equal(t, must(s.Archive(ctx, &pb.ArchiveRequest{Disk: id, Capture: later, Unless: first, Last: true}))(t).Unchanged, false)
	equal(t, fault.ClassOf(write("too late")), fault.Unavailable)

	req := s.request(t)
	req.Mounts = []*pb.Mount{{Volume: ident.New(), Path: "/data"}}
	must(s.MakeVolume(ctx, &pb.MakeVolumeRequest{Disk: req.Mounts[0].Volume, Size: 32 << 20, Capture: later}))(t)
	equal(t, s.start(t, req).sh("cat /data/file"), "written")
	equal(t, errors.Is(second(s.Archive(ctx, &pb.ArchiveRequest{Disk: req.Mounts[0].Volume, Capture: newCapture(), Last: true})), node.ErrInUse), true)
}

func (s *suite) control(t *testing.T) {
	req := s.request(t)
	req.IdleNanos, req.Policy = int64(100*time.Millisecond), policyOf(t, 1, "{allow: [{host: open.test}, {host: unwitnessed.test}, {host: held.test, approval: required}]}")
	g := s.start(t, req)
	for args, want := range map[string]string{
		"open.test": "200", "closed.test": "403", "unwitnessed.test": "", "-d please held.test": "200", "-d now held.test": "403",
		`--request-target $'/\xff' open.test`: "200", `-d please --request-target $'/?\xff' held.test`: "",
	} {
		if got := g.sh("curl -so /dev/null -w '%{http_code}' " + args); want != "" && got != want || args == "unwitnessed.test" && got == "200" {
			t.Errorf("curl %s got %s", args, got)
		}
	}
	check(t, s.Flush(t.Context()))
	check(t, errors.Join(s.told.has("witness", g.ref.Sandbox, "open.test"), s.told.has("record", g.ref.Sandbox, "closed.test false"), s.told.has("secrets open.test")))
	testenv.Eventually(t, func() error { return s.told.has("report", g.ref.Sandbox, "idle") })
}

func (s *suite) suspension(t *testing.T) {
	g := s.start(t, s.request(t))
	defer g.begin("while :; do echo >> ~/ticks; done").Close()
	ticks := func() (size int64) {
		check(t, s.Export(t.Context(), g.ref, func(r io.Reader) error {
			for archive := tar.NewReader(r); ; {
				if h, err := archive.Next(); err != nil {
					return ignoreEOF(err)
				} else if filepath.Base(h.Name) == "ticks" {
					size = h.Size
				}
			}
		}))
		return size
	}
	g.sh("until test -s ~/ticks; do :; done")
	s.local.Suspend()
	frozen := ticks()
	equal(t, errors.Is(second(s.Start(t.Context(), s.request(t))), node.ErrClosed), true)
	equal(t, ticks(), frozen)
	s.local.Proceed()
	g.sh(fmt.Sprintf("until test $(wc -c < ~/ticks) -gt %d; do :; done", frozen))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func second[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
