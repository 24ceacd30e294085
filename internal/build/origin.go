package build

import (
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/image/source"
	"github.com/forkpen/forkpen/internal/store"
)

// fromTemplate starts a stage from one, and waits for a built-in one to be built.
func (r *run) fromTemplate(ref string) (*stage, error) {
	b, err := r.Templates.Get(r.ctx, r.who, ref)
	if err == nil && b.ID == "" {
		r.log.info("Building template %q first, which happens once", b.Name)
		if b, err = r.ensure(r.ctx, b.Name, false); err == nil {
			b, err = r.Follow(r.ctx, r.who, b.ID, 0, func([]store.LogEntry) error { return nil })
		}
		if err == nil {
			err = Failure(b)
		}
	}
	if err != nil {
		return nil, err
	} else if there, err := r.lease.Hold(r.ctx, b.Image); err != nil {
		return nil, err
	} else if !there {
		return nil, fault.Conflict.Errorf("the image of template %q is missing; build it again", ref)
	}
	return &stage{run: r, key: keyOf(b.Image), config: b.Config, inherited: b}, nil
}

// fromConfig starts a stage from an OCI image, whose layers are in the cache or else in sources.
func (r *run) fromConfig(config []byte, sources []source.Layer) (*stage, error) {
	s := r.scratch()
	defaults, diffIDs, err := image.ParseConfig(config)
	for i, id := range diffIDs {
		l := layer{diffID: id, title: fmt.Sprintf("layer %d of %d", i+1, len(diffIDs))}
		if i < len(sources) {
			l.fetch = func() (io.ReadCloser, error) {
				r.log.info("Pulling %s (%s)", l.title, humanize.IBytes(uint64(sources[i].Size)))
				return sources[i].Open()
			}
		}
		s.push(l)
	}
	s.config = defaults
	return s, err
}

// pull starts a stage from an image that the server fetches, with none of its own credentials.
func (r *run) pull(ref string, auth authn.Authenticator) (*stage, error) {
	img, err := source.Pull(r.ctx, ref, runtime.GOARCH, source.Access{Auth: auth, Transport: r.Transport})
	if err != nil {
		return nil, err
	}
	return r.fromConfig(img.Config(), img.Layers())
}

// Image is the recipe of an OCI image whose layers have been uploaded. Each must
// be the one that the configuration names, so the image's ID vouches for all.
func Image(config []byte) (Recipe, error) {
	_, _, err := image.ParseConfig(config)
	return func(r *run) (*stage, error) {
		r.build.Source = fmt.Sprintf("sha256:%x", sha256.Sum256(config))
		r.Force = true // importing again must mend a damaged image
		return r.fromConfig(config, nil)
	}, err
}
