// Package preset knows the hosts that a preset's name stands for.
//
// Those of a package registry come from the settings that this machine's own
// client has, so that a company's mirror works. Sandboxes are pointed at the
// same place. No credential is taken along.
package preset

import (
	"context"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dialer"
	"github.com/forkpen/forkpen/internal/fault"
)

// A Preset is what a sandbox needs to use a service.
type Preset struct {
	// Hosts each have one host and its ports.
	Hosts []contract.Rule
	Env   map[string]string
	Edits []Edit
}

// An Edit gives a guest's file a new text if it has the old one. With no old one, it must be missing.
type Edit struct{ Path, Old, New string }

// fixed are the presets that have no mirrors.
var fixed = map[string]string{
	"github": "github.com:443,80,22 *.github.com *.githubusercontent.com",
	"dockerhub": "registry-1.docker.io:443 auth.docker.io:443 production.cloudflare.docker.com:443 production.cloudfront.docker.com:443 " +
		"docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com:443",
	"anthropic":  "api.anthropic.com:443",
	"openai":     "api.openai.com:443",
	"gemini":     "generativelanguage.googleapis.com:443",
	"mistral":    "api.mistral.ai:443",
	"openrouter": "openrouter.ai:443",
}

// Machine is where settings are read.
type Machine struct {
	Root   fs.FS
	Getenv func(string) string
	// Run returns a program's output, or "" if it is missing or fails.
	Run func(name string, args ...string) string
	// BaseSources returns the base template's /etc/apt/sources.list, or "".
	BaseSources func() string
}

// Local returns the machine that we run on.
func Local(baseSources func() string) Machine {
	return Machine{os.DirFS("/"), os.Getenv, func(name string, args ...string) string {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Dir, cmd.Env = "/", append(os.Environ(), "GOTOOLCHAIN=local", "npm_config_update_notifier=false")
		out, _ := cmd.Output()
		return string(out)
	}, baseSources}
}

// Presets reads each once, when it is first asked for.
type Presets struct {
	machine Machine
	given   map[string][]string

	reading singleflight.Group
	known   sync.Map
}

// New takes the operator's own, each as NAME=URL, in place of the machine's settings.
func New(m Machine, given []string) (*Presets, error) {
	p := &Presets{machine: m, given: map[string][]string{}}
	for _, entry := range given {
		name, text, _ := strings.Cut(entry, "=")
		if !slices.Contains(contract.Presets, name) || cleanURL(text) == nil {
			return nil, fmt.Errorf("a preset is given as NAME=URL, where the URL starts with http:// or https://, and NAME is one of %s", strings.Join(contract.Presets, ", "))
		}
		p.given[name] = append(p.given[name], text)
	}
	return p, nil
}

// Get returns a preset, or a fault.Unsupported if this machine does not say where its registry is.
func (p *Presets) Get(name string) (*Preset, error) {
	preset, err, _ := p.reading.Do(name, func() (any, error) {
		if preset, ok := p.known.Load(name); ok {
			return preset, nil
		}
		preset := &Preset{Env: map[string]string{}}
		if registry := registries[name]; registry != nil {
			registry(preset, p.machine, p.given[name])
		} else if preset.allow(p.given[name]...); len(preset.Hosts) == 0 {
			for text := range strings.FieldsSeq(fixed[name]) {
				rule, _ := contract.ParseRule(text) // a test reads each
				preset.Hosts = append(preset.Hosts, rule)
			}
		}
		if len(preset.Hosts) == 0 {
			return preset, fault.Unsupported.Errorf("the preset %s takes its hosts from that program's settings on the server's machine, and there are none; "+
				"install it there, start the server with --preset %[1]s=URL, or allow the registry by its host", name)
		}
		p.known.Store(name, preset)
		return preset, nil
	})
	return preset.(*Preset), err
}

// condaToken is a credential that conda writes into a URL's path.
var condaToken = regexp.MustCompile(`^/t/[^/]+`)

// cleanURL returns a registry's URL as a guest may see and use it, or nil.
func cleanURL(text string) *url.URL {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil
	}
	clean := &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: condaToken.ReplaceAllString(u.Path, "")}
	if addr, _ := netip.ParseAddr(u.Hostname()); u.Hostname() == "localhost" || addr.IsLoopback() {
		clean.Host = strings.TrimSuffix(dialer.HostName+":"+u.Port(), ":")
	}
	return clean
}

// allow adds the hosts of those of texts that are URLs, and returns them as a guest is to use them.
func (p *Preset) allow(texts ...string) (urls []string) {
	for _, text := range texts {
		u := cleanURL(text)
		if u == nil {
			continue
		}
		rule := contract.Rule{Host: contract.CleanHost(u.Hostname())}
		if u.Port() != "" {
			rule.Ports = []contract.Ports{contract.Ports(u.Port())}
		}
		if urls = append(urls, u.String()); !slices.ContainsFunc(p.Hosts, func(r contract.Rule) bool { return r.String() == rule.String() }) {
			p.Hosts = append(p.Hosts, rule)
		}
	}
	return urls
}

// Registries returns the rules that add this machine's package registries to the public internet, since they may be mirrors.
func (p *Presets) Registries() (rules []contract.Rule) {
	for _, name := range []string{"apt", "pip", "npm", "go", "cargo", "conda"} {
		if _, err := p.Get(name); err == nil {
			rules = append(rules, contract.Rule{Preset: name})
		}
	}
	return rules
}
