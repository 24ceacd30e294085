package build

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dockerfile"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/image/debian"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
)

// Each built-in template but base has a directory there, with its Dockerfile, which begins with its FROM.
//
//go:embed all:templates
var embedded embed.FS

// builtInTerms are what a built-in template has beside its Dockerfile.
var builtInTerms = map[string]store.BuildTerms{
	template.Interpreter: {
		Resources: contract.Resources{Memory: 2 * contract.GiB},
		Start:     "exec forkpen-interpreter", Ready: "forkpen-interpreter --ready",
	},
	template.Browser: {Resources: contract.Resources{Memory: 2 * contract.GiB}, Start: "exec forkpen-session browser", Ready: "forkpen-session browser --ready"},
	template.Desktop: {Resources: contract.Resources{Memory: 4 * contract.GiB}, Start: "exec forkpen-session desktop", Ready: "forkpen-session desktop --ready"},
}

// After a failed build, creates are told of the failure for this long before one of them starts another.
const retryAfter = time.Minute

var builder = tenant.Acting(tenant.BuiltIn, "server")

// filesOf returns a built-in template's directory.
func filesOf(name string) map[string]string {
	files, dir := map[string]string{}, "templates/"+name
	_ = fs.WalkDir(embedded, dir, func(file string, _ fs.DirEntry, _ error) error {
		if data, err := embedded.ReadFile(file); err == nil && path.Ext(file) != ".pyc" {
			files[strings.TrimPrefix(file, dir)] = string(data)
		}
		return nil
	})
	return files
}

// recipeOf returns a hash of all that defines a built-in template, but for the versions of its packages.
func (s *Service) recipeOf(ctx context.Context, name string) string {
	if name == template.Base {
		return debian.Recipe()
	}
	files := filesOf(name)
	from, _ := s.Templates.Get(ctx, builder, strings.Fields(files["/Dockerfile"])[1]) // one that is missing matches no build
	key := keyOf(files, builtInTerms[name], from.Image)
	return key[len(key)-12:]
}

// BuiltIn returns the build of a built-in template that is under way or up to date, or else starts one.
func (s *Service) BuiltIn(ctx context.Context, p tenant.Principal, name string, force bool) (store.Build, error) {
	if !slices.Contains(template.BuiltIns, name) {
		return store.Build{}, fault.NotFound.Errorf("there is no built-in template %.128q, only %s; to build your own, name the directory of its Dockerfile too",
			name, strings.Join(template.BuiltIns, ", "))
	}
	b, err := s.Templates.Get(ctx, p, name)
	switch {
	case err != nil:
		return b, err
	case b.Source == s.recipeOf(ctx, name) && !force:
		return b, s.Sandboxes.WarmUp(ctx, b)
	case b.ID != "": // anyone may cause the first build, as a create would
		if err := tenant.Authorize(p, tenant.Share, tenant.BuiltIn); err != nil {
			return b, err
		}
	}
	return s.ensure(ctx, name, force && b.ID != "")
}

// ensure joins the build under way, or starts one.
func (s *Service) ensure(ctx context.Context, name string, force bool) (store.Build, error) {
	s.builtIn.Lock()
	defer s.builtIn.Unlock()
	builds, err := s.Store.Builds(ctx, tenant.BuiltIn, name)
	if err != nil {
		return store.Build{}, err
	}
	for i, b := range builds {
		if b.State == store.Building && (b.Node == s.Fleet.Server() || s.Fleet.Clustered()) || i == 0 && b.State == store.Ready && !force && b.Source == s.recipeOf(ctx, name) {
			return b, nil
		}
	}
	terms := builtInTerms[name]
	job := Job{Recipe: (*run).builtInDockerfile, Start: terms.Start, Ready: terms.Ready, Force: force}
	job.Contract.Network.Allow = []contract.Rule{{Preset: "apt"}}
	if name == template.Base {
		job.Recipe = (*run).base
	}
	b, err := s.announce(ctx, contract.TemplateRef{Tenant: tenant.BuiltIn, Name: name}, store.BuildTerms{Tags: []string{contract.DefaultTag}, Resources: terms.Resources})
	if err != nil {
		return b, err
	}
	return s.start(ctx, builder, b, job)
}

// OnDemand is the template service's.
func (s *Service) OnDemand(name string) error {
	builds, err := s.Store.Builds(s.ctx, tenant.BuiltIn, name)
	if len(builds) > 0 && builds[0].State == store.Failed && time.Since(builds[0].EndedAt) < retryAfter && builds[0].Failure.Message != errStopped.Error() {
		return fmt.Errorf("template %q could not be built, as `forkpen template logs %s` shows: %w", name, builds[0].ID, Failure(builds[0]))
	} else if err == nil {
		_, err = s.ensure(s.ctx, name, false)
	}
	return cmp.Or(err, fault.Building.Retryf(5*time.Second,
		"template %q is being built, which takes a few minutes and happens once; try again, or follow it with `forkpen template build %[1]s`", name))
}

func (r *run) builtInDockerfile() (*stage, error) {
	files, context := filesOf(r.build.Name), r.scratch()
	file, err := dockerfile.Parse([]byte(files["/Dockerfile"]), dockerfile.Options{Arch: runtime.GOARCH})
	if err != nil {
		return nil, err
	}
	_, err = context.change(func(l *image.Layer, _ *image.Writer) (err error) {
		for name, text := range files {
			err = cmp.Or(err, l.WriteText(name, text, 0o644))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s, err := r.readDockerfile(file, nil, context)
	r.build.Source = r.recipeOf(r.ctx, r.build.Name)
	r.Contract.Network = contract.Network{Mode: contract.Closed} // its start command needs none
	return s, err
}

// base is made with mmdebstrap or, where that cannot run, from Debian's own image.
func (r *run) base() (*stage, error) {
	r.build.Source = debian.Recipe()
	if ref := os.Getenv(debian.ImageVariable); ref != "" {
		return r.baseFromImage(ref)
	}
	unfit := debian.Check()
	if unfit == nil {
		return r.bootstrap()
	}
	r.log.warn("Starting from Debian's own image, because %s", unfit)
	s, err := r.baseFromImage(debian.Image)
	if err != nil {
		err = fmt.Errorf("%w; with mmdebstrap no image is needed: %s", err, unfit) //nolint:errorlint // the first is the cause
	}
	return s, err
}

func (r *run) bootstrap() (*stage, error) {
	s := r.scratch()
	s.key, s.config = keyOf(r.build.ID), debian.Config
	files, err := s.files()
	if err != nil {
		return nil, err
	}
	var last debian.Progress
	return s, debian.Build(r.ctx, files, r.Templates.Blobs.TempDir(), func(p debian.Progress) {
		if p != last && p.Percent < 95 {
			last = p
			r.log.begin(stepBase, p.Percent, "%s", p.Step)
		}
	})
}

func (r *run) baseFromImage(ref string) (*stage, error) {
	r.Contract.Network.Mode = contract.Open // for the mirror that the image names
	r.log.begin(stepBase, 1, "Pulling %s", ref)
	s, err := r.pull(ref, authn.Anonymous)
	if err == nil {
		_, err = s.files()
	}
	if err != nil {
		return nil, err
	}
	r.log.begin(stepBase, 20, "Installing Python, Node.js and tools")
	args := debian.InstallCommand(debian.Mirrors(os.Getenv, os.DirFS("/")))
	if err := s.execute(command{Run: dockerfile.Run{Args: args}, Dir: "/"}); err != nil {
		return nil, fmt.Errorf("install the packages of %s: %w", template.Base, err)
	}
	own, err := r.keep(r.ctx, r.lease, keyOf(debian.Recipe()), bytes.NewReader(debian.OwnLayer()))
	s.config = debian.Config
	return s.push(layer{blob: own.Blob}), err
}
