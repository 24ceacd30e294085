package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/agent"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/handoff"
	"github.com/forkpen/forkpen/internal/plain"
)

const (
	// DevTemplate is for a repository that has no environment of its own.
	DevTemplate = "dev"
	// keptVersions is how many builds of one of our templates keep their tags. The server may evict the rest.
	keptVersions = 3
)

var notInNames = plain.Lazy(`[^a-z0-9]+`)

// Slug returns what of a text can be in any name.
func Slug(text string, most int) string {
	text = strings.Trim(notInNames().ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(strings.Trim(text[:min(len(text), most)], "-"), "x")
}

type commitReader interface {
	Files(ctx context.Context, commit string) (map[string]handoff.Entry, error)
	Text(ctx context.Context, e handoff.Entry) string
}

func inspect(ctx context.Context, from commitReader, commit string) (agent.Project, error) {
	files, err := from.Files(ctx, commit)
	if err != nil {
		return agent.Project{}, err
	}
	hashes := map[string]string{}
	for path, e := range files {
		hashes[path] = e.ID
	}
	return agent.Inspect(hashes, func(path string) string { return from.Text(ctx, files[path]) })
}

// templateName is that of one which is made from this repository's files.
func (p *Plan) templateName(kind string) string {
	return fmt.Sprintf("%s-%s-%.3x", kind, Slug(filepath.Base(p.repo.Root), 30), sha256.Sum256([]byte(p.repo.GitDir)))
}

// withFiles gives use a directory with a commit's files, and so with none that git ignores.
func (p *Plan) withFiles(ctx context.Context, commit string, use func(dir string) (client.Template, error)) (client.Template, error) {
	dir, err := os.MkdirTemp("", "forkpen-tree-")
	if err == nil {
		defer os.RemoveAll(dir)
		dir, err = filepath.EvalSymlinks(dir)
	}
	tree := filepath.Join(dir, "tree")
	if err == nil {
		err = os.Mkdir(tree, 0o777)
	}
	if err == nil && commit != "" {
		err = p.repo.Export(ctx, commit, tree)
	}
	if err != nil {
		return client.Template{}, err
	}
	return use(tree)
}

// A Recipe is a build, with what the user is told of it.
type Recipe struct {
	client.BuildOptions
	Title, Name string
	// commit, if set, has the files to copy.
	commit string
	// Trusted lets it start from the user's own templates and private images.
	Trusted bool
}

// build builds from a Dockerfile's text.
func (p *Plan) build(ctx context.Context, r Recipe, text string) (client.Template, error) {
	return p.withFiles(ctx, r.commit, func(dir string) (client.Template, error) {
		file := dir + ".Dockerfile"
		if err := cmp.Or(os.WriteFile(file, []byte(text), 0o600), os.WriteFile(file+".dockerignore", nil, 0o600)); err != nil {
			return client.Template{}, err
		}
		return p.buildFile(ctx, r, dir, file)
	})
}

func (p *Plan) buildFile(ctx context.Context, r Recipe, dir, file string) (client.Template, error) {
	if r.Force = p.Rebuild; r.Contract == "" && p.Asked.Isolation != "" {
		r.Contract = string(contract.Contract{Isolation: p.Asked.Isolation}.JSON())
	}
	return p.front.Build(ctx, r, dir, file)
}

// cached returns the build of a template that has these steps on top of another, and builds it only if there is none for this key.
func (p *Plan) cached(ctx context.Context, r Recipe, from client.Template, steps, key string) (client.Template, error) {
	name := r.Name
	r.Name, r.Trusted = fmt.Sprintf("%s:%.16x", name, sha256.Sum256(fmt.Appendf(nil, "%q", []string{from.Digest, strings.Join(pairs(from.Env), "\x00"), steps, key}))), true
	if t, err := p.c.Template(ctx, r.Name); !client.HasReason(err, client.NotFound) && !p.Rebuild {
		return t, err
	}
	t, err := p.build(ctx, r, "FROM "+from.Pinned()+"\n"+steps)
	builds, _ := p.c.Builds(ctx, name) // or else it is done next time
	builds = slices.DeleteFunc(builds, func(b client.Build) bool { return len(b.Tags) == 0 || b.State != client.BuildReady })
	for _, old := range builds[min(len(builds), keptVersions):] {
		_ = p.c.UntagTemplate(ctx, name, old.Tags...)
	}
	return t, err
}

// environment returns the template that the contract names, or else the project's own, or else dev.
func (p *Plan) environment(ctx context.Context, project agent.Project, commit string) (t client.Template, err error) {
	r := Recipe{Title: "building the repository's own environment", Name: p.templateName("env"), Trusted: p.Private}
	switch {
	case p.Asked.Template != "" || project.Image+project.Dockerfile == "":
		if t, err = p.c.Template(ctx, cmp.Or(p.Asked.Template, DevTemplate)); t.BuiltIn && t.Build == "" {
			return p.front.BuildBuiltIn(ctx, t.Name)
		}
		return t, err
	case project.Image != "":
		t, err = p.build(ctx, r, "FROM "+project.Image)
	default:
		t, err = p.withFiles(ctx, commit, func(dir string) (client.Template, error) {
			var paths []string
			for _, path := range []string{project.Context, project.Dockerfile} {
				resolved, _ := filepath.EvalSymlinks(filepath.Join(dir, path))
				if within, err := filepath.Rel(dir, resolved); err != nil || !filepath.IsLocal(within) {
					return t, fmt.Errorf("%q is missing from the commit, or leads out of the repository", path)
				}
				paths = append(paths, resolved)
			}
			r.Target, r.Args = project.Target, project.Args
			return p.buildFile(ctx, r, paths[0], paths[1])
		})
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w\n--template dev does without it, and --private-images lets it use your logins to registries and your templates", cmp.Or(project.Image, project.Dockerfile), err)
	}
	t.User = cmp.Or(project.User, t.User)
	return t, nil
}

// tools returns a template with the project's environment and the agent, and finds the registries.
func (p *Plan) tools(ctx context.Context, profile agent.Profile, project agent.Project, commit string) (client.Template, error) {
	from, err := p.environment(ctx, project, commit)
	if err != nil {
		return from, err
	}
	ours, name := from.BuiltIn && from.Name == DevTemplate, "agent-"+profile.Name+"-on-"+Slug(from.Name, 70)
	if ours {
		name = strings.Join(append([]string{"agent", profile.Name}, project.Toolchains...), "-")
	}
	t, err := p.cached(ctx, Recipe{Title: "installing the tools, which are then kept", Name: name}, from, agent.Tools(profile, project, ours, from.User, handoff.Dir), "")
	if err != nil && !ours {
		return t, fmt.Errorf("%w\nthe tools could not be added to %s; --template dev does without it", err, from.Name)
	} else if err != nil {
		return t, err
	}
	return t, p.findRegistries(ctx, map[bool]string{true: t.Pinned(), false: "base"}[ours])
}

// setUp returns a template that also has the project's dependencies. If they cannot be had, that may be the very work to do, so it goes on without.
func (p *Plan) setUp(ctx context.Context, tools client.Template, profile agent.Profile, project agent.Project, script, commit string) (client.Template, error) {
	asked := contract.Contract{Isolation: p.Asked.Isolation, Resources: p.Asked.Resources, Network: p.Asked.Network, Git: p.Asked.Git, Secrets: p.Asked.Secrets}
	terms, err := p.terms(ctx, contract.Contract{}, asked, true)
	if err != nil || script == "" {
		return tools, err
	}
	r := Recipe{Title: "running the set-up, whose result is then kept: " + plain.Text(script), Name: p.templateName("setup-" + profile.Name), commit: commit}
	r.Contract = string(terms.JSON())
	t, err := p.cached(ctx, r, tools, agent.Setup(p.exports()+script, tools.User, handoff.Generated), project.Manifests)
	if err != nil && ctx.Err() == nil {
		p.front.Warn("going on without the set-up, for which --setup gives another command: %s", err)
		return tools, nil
	}
	p.setUpFor = project.Manifests
	return t, err
}

// Template returns one with the agent, the tools and the result of the set-up. A tree that is mounted would hide that result, so has none.
func (p *Plan) Template(ctx context.Context, s Spec) (t client.Template, _ error) {
	commit := cmp.Or(s.Checkout.Uncommitted, p.repo.Head)
	project, err := inspect(ctx, p.repo, commit)
	if err != nil && p.Asked.Template == "" {
		return t, err
	}
	p.warnAll(project.Notes)
	if t, err = p.tools(ctx, s.Profile, project, commit); err != nil || s.Mounted {
		return t, err
	}
	p.script = p.setupScript(project.Setup)
	return p.setUp(ctx, t, s.Profile, project, p.script, commit)
}
