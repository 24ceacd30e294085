package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dockerfile"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/wire"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// A command is a RUN, with whom it runs as and where. With no Dir, that is the user's home.
type command struct {
	dockerfile.Run
	User, Dir string
	// Sources stand for the files of each mount.
	Sources []string
	// Raw has what a heredoc gave, which need not be text.
	Raw  []byte
	from []*stage
	// stubs are the directories that only its mounts need, the deepest first.
	stubs []string
}

// exitError says that a command ran and failed.
type exitError struct{ sandbox.Exit }

func (e exitError) Error() string { return e.Detail }

// execute adds what a command changes.
func (s *stage) execute(c command) error {
	for i, m := range c.Mounts {
		if m.Source == "" {
			continue
		}
		files, err := c.from[i].pick(image.Pick{Sources: []string{m.Source}})
		var digest string
		if err == nil {
			digest, err = files.Digest(s.run.ctx)
		}
		if c.Sources = append(c.Sources, digest); err != nil {
			return err
		}
	}
	c.Raw = []byte(strings.Join(c.Args, "") + c.Script)
	_, err := s.step(c, func(l *image.Layer, files *image.Writer) error {
		c.Mounts = slices.Clone(c.Mounts)
		for i, m := range c.Mounts {
			c.Mounts[i].Target = files.RealPath(m.Target)
			for dir := path.Dir(c.Mounts[i].Target); !files.Has(dir) && len(c.stubs) < 100; dir = path.Dir(dir) {
				c.stubs = append(c.stubs, dir)
			}
		}
		if err := files.Flush(); err != nil {
			return err
		}
		lent, err := s.run.lease.Lend(s.run.ctx, s.draft)
		if err != nil {
			return err
		}
		gone, err := s.run.inSandbox(lent, c, l)
		if !gone {
			s.close() // the image must never change under a guest
			return err
		}
		return cmp.Or(err, s.run.Templates.Blobs.Remove(context.WithoutCancel(s.run.ctx), lent))
	})
	return err
}

// inSandbox runs a command on an image, and adds its changes to l. gone says that no guest has the image any more.
func (r *run) inSandbox(root string, c command, l *image.Layer) (gone bool, err error) {
	terms := r.terms()
	if c.NoNetwork {
		terms.Network, terms.Secrets, terms.Git = contract.Network{}, nil, contract.Git{}
	}
	from := &store.Build{ID: r.build.ID, Image: root}
	from.Config = image.Config{WorkDir: c.Dir, Env: []string{"PATH=" + cmp.Or(c.Env["PATH"], dockerfile.DefaultPath)}}
	sb, _, err := r.Sandboxes.Create(r.ctx, r.who, sandbox.Request{Contract: terms, Build: from})
	if err != nil {
		return false, err
	}
	defer func() {
		_, deleteErr := r.Sandboxes.Delete(context.WithoutCancel(r.ctx), r.who, sb.ID)
		if gone = deleteErr == nil; err != nil {
			r.explainNetwork(sb.ID)
		}
		err = cmp.Or(err, deleteErr)
	}()
	session, err := r.Sandboxes.Enter(r.ctx, r.who, sb.ID)
	without := slices.Clone(wire.BootFiles)
	for i := 0; i < len(c.Mounts) && err == nil; i++ {
		without, err = append(without, c.Mounts[i].Target), r.mount(session, c.Mounts[i], c.from[i])
	}
	if err == nil && c.Script != "" {
		c.Args = []string{"/dev/forkpen-script"}
		_, err = session.Guest.WriteFile(r.ctx, &guestv1.WriteFile{Path: &guestv1.Path{Path: c.Args[0]}, Mode: new(uint32(0o755))}, strings.NewReader(c.Script))
	}
	if err == nil {
		err = r.runToEnd(session, c)
	}
	if err == nil {
		err = r.unmount(session, c)
	}
	if err == nil {
		err = session.Export(r.ctx, func(upper io.Reader) error { return l.AddOverlay(upper, without) })
	}
	return false, err
}

func (r *run) runToEnd(session *sandbox.Session, c command) error {
	p, err := session.Start(r.ctx, sandbox.Command{Args: c.Args, Env: c.Env, Dir: c.Dir, User: c.User, FromHome: true}, &guestv1.Follow{})
	if err != nil {
		return err
	}
	defer p.Close()
	for {
		chunk, err := p.Next()
		switch {
		case err != nil:
			return err
		case chunk.Exit == nil:
			_, _ = r.log.Write(chunk.Data)
		case chunk.Exit.Code == 0:
			return nil
		default:
			return fault.Invalid.Errorf("%w", exitError{*chunk.Exit})
		}
	}
}

// explainNetwork logs what a failed step was refused, which its own output seldom says.
func (r *run) explainNetwork(id string) {
	traffic, _ := r.Sandboxes.Traffic(r.ctx, r.who, id, 0, 1000)
	refused := slices.DeleteFunc(traffic.Decisions, func(d store.Decision) bool { return d.Allowed })
	for _, d := range refused[:min(len(refused), 5)] {
		r.log.warn("The network refused %s: %s", d.Host, d.Reason)
	}
}

// unmount removes what the mounts have, so that a file with a hard link there is the layer's alone.
func (r *run) unmount(session *sandbox.Session, c command) (err error) {
	remove := func(name string) {
		if failure := session.Guest.Remove(r.ctx, &guestv1.Path{Path: name}); !fault.NotFound.Has(failure) {
			err = cmp.Or(err, failure)
		}
	}
	for _, m := range c.Mounts {
		remove(m.Target)
	}
	for _, dir := range c.stubs {
		if left, err := session.Guest.Entries(r.ctx, &guestv1.ListDir{Path: &guestv1.Path{Path: dir}, Depth: 1}); err == nil && len(left) == 0 {
			remove(dir)
		}
	}
	return err
}

// mount puts a mount's files in place of the image's.
func (r *run) mount(session *sandbox.Session, m dockerfile.Mount, from *stage) error {
	target := &guestv1.Path{Path: m.Target}
	if err := session.Guest.Remove(r.ctx, target); err != nil && !fault.NotFound.Has(err) {
		return err
	}
	if m.Source == "" {
		_, err := session.Guest.MakeDir(r.ctx, &guestv1.MakeDir{Path: target})
		if err == nil {
			_, err = session.Guest.SetOwnership(r.ctx, &guestv1.SetOwnership{Path: target, Uid: new(uint32(m.Owner.UID)), Gid: new(uint32(m.Owner.GID)), Mode: &m.Mode})
		}
		return err
	}
	files, err := from.pick(image.Pick{Sources: []string{m.Source}})
	if err != nil {
		return err
	}
	in, out := io.Pipe()
	var packing sync.WaitGroup
	defer packing.Wait()
	defer in.Close()
	packing.Go(func() {
		l := image.NewLayer(out, image.NewWriter(nil, image.Limits{}))
		out.CloseWithError(errors.Join(files.CopyTo(l, "/"+path.Base(m.Target)), l.Close()))
	})
	if _, err = session.Guest.Unpack(r.ctx, &guestv1.Unpack{Path: &guestv1.Path{Path: path.Dir(m.Target)}}, in); err != nil {
		return fmt.Errorf("mount %s: %w", m.Target, err)
	}
	return nil
}
