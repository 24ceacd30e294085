package job

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/headtail"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// Where tasks expect things.
const (
	logsDir      = "/logs"
	agentDir     = "/logs/agent"
	verifierDir  = "/logs/verifier"
	artifactsDir = "/logs/artifacts"
	testsDir     = "/tests"
)

const (
	// maxOutput is how much of a command's is kept: its two ends, if it has more.
	maxOutput = 16 << 20
	// defaultTimeout is that of a command that has none.
	defaultTimeout = time.Hour
	// patience is how long a trial waits for room while no job is doing anything that could make some.
	patience = time.Minute
)

// A box is a sandbox that a job works in. Its fields are all that is needed to go on with it after a restart.
type box struct {
	ID, Image string
	// Network is the one that it was last given.
	Network string
	// HasTests says that its image has files in /tests, which then stay.
	HasTests bool
}

// create makes a sandbox of the job's for p. With a seat, an outage is no error, nor a lack of room for as long as there may soon be some.
func (j *job) create(ctx context.Context, p tenant.Principal, req sandbox.Request, n network, seat *seat) (box, error) {
	req.Contract.Network, req.Lenient = n.Network, slices.Concat(req.Lenient, n.lenient)
	req.Labels, req.Echo = maps.Collect(maps.All(req.Labels)), maps.Collect(maps.All(req.Echo))
	for key, value := range j.settings.Labels {
		req.Labels[key] = cmp.Or(req.Labels[key], value)
	}
	req.Labels[labelJob], req.Echo[echoJob] = j.ID, j.ID
	for began := time.Now(); ; {
		if err := seat.take(ctx); err != nil {
			return box{}, err
		}
		sb, _, err := j.Sandboxes.Create(ctx, p, req)
		if err == nil {
			return box{ID: sb.ID, Image: sb.Image, Network: n.String()}, nil
		}
		full := fault.Busy.Has(err) || fault.OverQuota.Has(err)
		if seat == nil || !outage(err) && (!full || time.Since(began) > patience && !j.activity.since(time.Now().Add(-patience))) {
			return box{}, err
		}
		seat.give()
		if err := pause(ctx, 50*time.Millisecond+rand.N(min(time.Since(began), 2*time.Second)+1)); err != nil {
			return box{}, err
		}
	}
}

// A visit is the job's access to a box, for one phase.
type visit struct {
	*job
	*sandbox.Session
	ctx context.Context
	box *box
}

func (j *job) visit(ctx context.Context, b *box) (*visit, error) {
	session, err := j.Sandboxes.Enter(ctx, j.itself(), b.ID)
	return &visit{j, session, ctx, b}, err
}

func asRoot(path string) *guestv1.Path { return &guestv1.Path{Path: path, User: "0"} }

func (v *visit) remove(path string) error {
	if err := v.Guest.Remove(v.ctx, asRoot(path)); !fault.NotFound.Has(err) {
		return err
	}
	return nil
}

// hasFiles is false for a directory that is empty or missing.
func (v *visit) hasFiles(dir string) bool {
	d, err := v.Guest.Pack(v.ctx, asRoot(dir))
	if err != nil {
		return false
	}
	defer d.Close()
	archive := tar.NewReader(d)
	for range 2 { // the first may be the directory itself
		if h, err := archive.Next(); err == nil && path.Clean(h.Name) != "." {
			return true
		}
	}
	return false
}

// renew makes an empty directory in which any user can write, whatever was there.
func (v *visit) renew(dir string) error {
	err := v.remove(dir)
	if err == nil {
		_, err = v.Guest.MakeDir(v.ctx, &guestv1.MakeDir{Path: asRoot(dir)})
	}
	if err == nil {
		_, err = v.Guest.SetOwnership(v.ctx, &guestv1.SetOwnership{Path: asRoot(dir), Mode: new(uint32(0o777))})
	}
	return err
}

// connect gives the sandbox a phase's network, and closes every connection that this does not allow.
func (v *visit) connect(phase *pb.Phase, agent bool) error {
	n, err := v.networkOf(phase.GetNetwork(), phase.GetAllowedHosts(), agent)
	if err != nil || n.String() == v.box.Network {
		return err
	}
	if _, err = v.Sandboxes.ChangeNetwork(v.ctx, v.itself(), v.box.ID, sandbox.NetworkChange{Replace: &n.Network, Lenient: n.lenient}); err == nil {
		v.box.Network = n.String()
	}
	return err
}

// readArchive gives read one of the job's.
func (j *job) readArchive(ctx context.Context, a *pb.Archive, read func(*io.SectionReader) error) error {
	f, err := j.Templates.Blobs.Open(ctx, j.Blob)
	if err != nil {
		return missing(err, "job")
	}
	defer f.Close()
	return read(io.NewSectionReader(f, a.Offset, a.Size))
}

// furnish gives the sandbox a phase's network, and then its files.
func (v *visit) furnish(phase *pb.Phase, agent bool) error {
	if err := v.connect(phase, agent); err != nil || phase.GetFiles().GetSize() == 0 {
		return err
	}
	return v.readArchive(v.ctx, phase.Files, func(r *io.SectionReader) error {
		_, err := v.Guest.Unpack(v.ctx, &guestv1.Unpack{Path: &guestv1.Path{Path: phase.FilesDir, User: phase.Command.GetUser()}}, r)
		return err
	})
}

func commandOf(spec *pb.CommandSpec) sandbox.Command {
	return sandbox.Command{Args: spec.GetArgs(), Env: spec.GetEnv(), Dir: spec.GetDir(), User: spec.GetUser(), Timeout: cmp.Or(spec.GetTimeout().AsDuration(), defaultTimeout)}
}

// run runs a command to its end. The end of the sandbox is an error.
func (v *visit) run(c sandbox.Command, stdin string, stdout, stderr io.Writer) (sandbox.Exit, error) {
	defer v.activity.begin()()
	var feeding sync.WaitGroup
	defer feeding.Wait()
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
	c.Stdin = stdin != ""
	p, err := v.Start(ctx, c, &guestv1.Follow{})
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer p.Close()
	if c.Stdin {
		feeding.Go(func() { _ = v.Guest.Input(ctx, &guestv1.Input{Command: p.Info.Id, Data: []byte(stdin), Close: true}) }) // it need not read it
	}
	for {
		chunk, err := p.Next()
		switch {
		case err != nil:
			return sandbox.Exit{}, err
		case chunk.Exit != nil && chunk.Exit.Code < 0:
			return *chunk.Exit, &sandbox.EndedError{Sandbox: store.Sandbox{ID: v.box.ID, Cause: chunk.Exit.Cause, Detail: strings.TrimPrefix(chunk.Exit.Detail, "the sandbox ended: ")}}
		case chunk.Exit != nil:
			return *chunk.Exit, nil
		case chunk.Stream == guestv1.Stream_STREAM_STDERR:
			_, _ = stderr.Write(chunk.Data)
		default:
			_, _ = stdout.Write(chunk.Data)
		}
	}
}

// setUp runs phases that must succeed.
func (v *visit) setUp(phases []*pb.Phase, failed cause) error {
	for _, phase := range phases {
		if err := v.furnish(phase, false); err != nil {
			return err
		}
		for retries := phase.Retries; len(phase.Command.GetArgs()) > 0; retries-- {
			output := &headtail.Writer{Limit: maxDetail}
			exit, err := v.run(commandOf(phase.Command), "", output, output)
			if err != nil {
				return err
			} else if exit.Cause == contract.Exited && exit.Code == 0 {
				break
			} else if retries <= 0 {
				return failed.errorf("`%s` failed: %s%s", plain.Short(phase.Command.Args[len(phase.Command.Args)-1], 100), exit.Detail, lastWords(output))
			} else if err := pause(v.ctx, max(phase.Interval.AsDuration(), 10*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return nil
}

// kept returns a command's output, with a line in place of what was dropped.
func kept(w *headtail.Writer) []byte {
	t := w.Text()
	if t.Dropped == 0 {
		return t.Head
	}
	return slices.Concat(t.Head, fmt.Appendf(nil, "\n[forkpen left out %d bytes]\n", t.Dropped), t.Tail)
}

// lastWords returns the end of a command's output, to go after a message.
func lastWords(w *headtail.Writer) (text string) {
	output := kept(w)
	lines := strings.FieldsFunc(plain.Colourless(string(output[max(len(output)-maxDetail, 0):])), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(len(lines)-10, 0):] {
		text += "\n  " + strings.ReplaceAll(line, "\t", " ")
	}
	return text
}
