package build

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/store"
)

// maxOpen bounds the stages that take room for an image at one time.
const maxOpen = 3

// A stage is files and defaults. Its files are a list of layers, and become an
// image only when a step needs to see them.
type stage struct {
	run *run
	// key stands for its files.
	key    string
	config image.Config
	// inherited is the template that it started from, if any. Its image lies below the layers.
	inherited store.Build
	layers    []layer

	draft   *blob.Draft
	writer  *image.Writer
	applied int
}

// A layer is a blob, or else what the cache has under the key of diffID.
type layer struct {
	blob, diffID string
	// title names it in an error, and fetch, if set, can get it again.
	title string
	fetch func() (io.ReadCloser, error)
}

// keyOf changes with keyFormat, which does when the same step would give another layer.
func keyOf(parts ...any) string {
	const keyFormat = 1
	data, _ := json.Marshal(append(parts, keyFormat)) // has no value that fails
	return fmt.Sprintf("step:%x", sha256.Sum256(data))
}

func (r *run) scratch() *stage { return &stage{run: r, key: keyOf()} }

// fork returns a stage that goes on from this one, and leaves it as it is.
func (s *stage) fork() *stage {
	return &stage{run: s.run, key: s.key, config: s.config, inherited: s.inherited, layers: slices.Clone(s.layers)}
}

func (s *stage) push(l layer) *stage {
	s.key, s.layers = keyOf(s.key, l.blob, l.diffID), append(s.layers, l)
	return s
}

func (s *stage) close() {
	if s.draft != nil {
		s.draft.Discard()
	}
	s.draft, s.writer, s.applied = nil, nil, 0
	s.run.open = slices.DeleteFunc(s.run.open, func(other *stage) bool { return other == s })
}

// files returns its image, which lasts until maxOpen other stages have been asked for theirs.
func (s *stage) files() (_ *image.Writer, err error) {
	r := s.run
	if r.open = append(slices.DeleteFunc(r.open, func(other *stage) bool { return other == s }), s); len(r.open) > maxOpen {
		r.open[0].close()
	}
	if s.writer == nil {
		err = s.begin()
	}
	for ; err == nil && s.applied < len(s.layers); s.applied++ {
		err = s.apply(s.layers[s.applied])
	}
	if err != nil {
		s.close()
	}
	return s.writer, err
}

func (s *stage) begin() (err error) {
	blobs := s.run.Templates.Blobs
	if s.draft, err = blobs.Create(); err != nil {
		return err
	} else if s.inherited.Image == "" {
		s.writer = image.NewWriter(s.draft.File, image.Limits{})
		return nil
	}
	base, err := blobs.Open(s.run.ctx, s.inherited.Image)
	if err != nil {
		return err
	}
	defer base.Close()
	s.draft.Resembles(s.inherited.Image)
	s.writer, err = image.Extend(s.draft.File, base, image.Limits{})
	return err
}

func (s *stage) apply(l layer) (err error) {
	r := s.run
	if l.blob == "" {
		if l.blob, err = r.findLayer(l); err != nil {
			return err
		}
	}
	f, err := r.Templates.Blobs.Open(r.ctx, l.blob)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(r.ctx, func() { _ = f.Close() })()
	got, err := s.writer.AddLayer(f)
	if err == nil && l.diffID != "" && got != l.diffID {
		err = fault.Invalid.Errorf("its content has the digest %s, and should have %s; it is corrupt, or changed while it was sent", got, l.diffID)
	}
	if l.diffID != "" && (fault.Invalid.Has(err) || fault.TooLarge.Has(err)) {
		err = errors.Join(err, r.lease.Drop(r.ctx, layerKey(l.diffID)))
	}
	if err != nil && l.title != "" {
		err = fmt.Errorf("%s: %w", l.title, err)
	}
	return err
}

// recall adds the layer that the cache has under a key, if it has one.
func (s *stage) recall(key string) (store.Cached, error) {
	if s.run.Force {
		return store.Cached{}, nil
	}
	c, err := s.run.lease.Find(s.run.ctx, key)
	if c.Blob != "" {
		s.push(layer{blob: c.Blob}).run.log.info("From the cache")
	}
	return c, err
}

// step adds the layer of a step that what describes, from the cache or else from fill.
func (s *stage) step(what any, fill func(*image.Layer, *image.Writer) error) (store.Cached, error) {
	key := keyOf(s.key, what)
	c, err := s.recall(key)
	if c.Blob != "" || err != nil {
		return c, err
	}
	if c, err = s.change(fill); err != nil {
		return c, err
	}
	return c, s.run.lease.Put(s.run.ctx, key, c)
}

// change adds a layer. After an error the stage is as it was.
func (s *stage) change(fill func(*image.Layer, *image.Writer) error) (c store.Cached, err error) {
	r := s.run
	files, err := s.files()
	if err != nil {
		return c, err
	}
	draft, err := r.Templates.Blobs.Create()
	if err != nil {
		return c, err
	}
	defer draft.Discard()
	disk := r.resources().Disk // and as much again for the archive's own bytes
	out := bufio.NewWriterSize(&boundedWriter{r.ctx, draft, 2 * int64(disk), tooMuch(disk)}, 1<<20)
	l := image.NewLayer(out, files)
	if err = fill(l, files); err == nil {
		err = errors.Join(l.Close(), out.Flush())
	}
	if err == nil {
		c.Blob, c.Size, err = r.lease.Commit(r.ctx, draft)
	}
	if err != nil {
		return c, err
	}
	before := s.key
	if _, err = s.push(layer{blob: c.Blob}).files(); err != nil {
		s.key, s.layers = before, s.layers[:len(s.layers)-1]
	}
	return c, err
}

func tooMuch(disk contract.Size) error {
	return fault.TooLarge.Errorf("the step's files, unpacked and with sparse ones in full, are more than the build's disk of %s; raise resources.disk", disk)
}

// A boundedWriter fails once ctx has ended, or it is given more than it has room for.
type boundedWriter struct {
	ctx  context.Context
	w    io.Writer
	room int64
	full error
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	if b.room -= int64(len(p)); b.room < 0 {
		return 0, b.full
	} else if b.ctx.Err() != nil {
		return 0, context.Cause(b.ctx)
	}
	return b.w.Write(p)
}

// publish returns the stage's image as a blob.
func (s *stage) publish() (id string, size int64, _ error) {
	r := s.run
	if b := s.inherited; b.Image != "" && len(s.layers) == 0 && s.writer == nil {
		return b.Image, b.Size, nil
	}
	if b, err := r.Store.BuildWithFiles(r.ctx, r.build.Tenant, s.key); err == nil && !r.Force {
		if there, err := r.lease.Hold(r.ctx, b.Image); there || err != nil {
			return b.Image, b.Size, err
		}
	}
	files, err := s.files()
	if err == nil {
		err = files.Close()
	}
	if err != nil {
		return "", 0, err
	}
	return r.lease.Commit(r.ctx, s.draft)
}
