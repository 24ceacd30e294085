package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/plain"
)

const maxConfigFile = 1 << 20

// pathSettings are those that name files. In the configuration file they may be relative to it, or to ~.
var pathSettings = []string{"key-dir", "service-account", "allow-mount", "upstream-ca", "secret-key", "tls-cert", "tls-key", "acme-dns-hook", "ceiling", "rate-card", "cdi-dir"}

// otherVariables are forkpen's that are no setting of the server.
var otherVariables = []string{"FORKPEN_HOME", "FORKPEN_CONFIG", "FORKPEN_URL", "FORKPEN_API_KEY", "FORKPEN_SERVER", "FORKPEN_TENANT", "FORKPEN_DEBIAN_MIRROR", "FORKPEN_DEBIAN_IMAGE"}

func variableOf(setting string) string {
	return "FORKPEN_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

// namesFile reports whether the value of a setting that may name a file does.
func namesFile(setting, value string) bool {
	return value != "" && (setting != "rate-card" || strings.ContainsAny(value, "./"))
}

// absoluteVariables returns those that name files, as a server in another directory needs them.
func absoluteVariables() (env []string) {
	for _, setting := range []string{"config", "upstream-ca", "secret-key", "tls-cert", "tls-key", "acme-dns-hook", "ceiling", "rate-card"} {
		value := os.Getenv(variableOf(setting))
		onPath := setting == "acme-dns-hook" && !strings.Contains(value, "/")
		if namesFile(setting, value) && !onPath {
			paths := []string{value}
			if setting == "upstream-ca" {
				paths = strings.Split(value, ",")
			}
			for i := range paths {
				paths[i], _ = filepath.Abs(paths[i])
			}
			env = append(env, variableOf(setting)+"="+strings.Join(paths, ","))
		}
	}
	return env
}

// origin names a setting as its user wrote it, for an error.
func (c *Config) origin(setting string) string { return cmp.Or(c.origins[setting], "--"+setting) }

// Complete gives each setting that no flag has set the value of its variable,
// or else that in the configuration file, and checks the result.
func (c *Config) Complete(file string) (err error) {
	c.origins = map[string]string{}
	c.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			c.origins[f.Name] = "--" + f.Name
		} else if name := variableOf(f.Name); os.Getenv(name) != "" {
			c.origins[f.Name] = name
			err = cmp.Or(err, c.set(f, os.Getenv(name)))
		}
	})
	if err = cmp.Or(err, c.checkVariables(), c.readFile(file)); err != nil {
		return err
	}
	if c.Home, err = home.Default(); err != nil {
		return err
	}
	return c.check()
}

var examples = map[string]string{"bool": "true or false", "int": "a whole number", "duration": "a time with its unit, such as 45s or 5m"}

func (c *Config) set(f *pflag.Flag, value string) error {
	if word, ok := map[string]string{"yes": "1", "on": "1", "no": "0", "off": "0"}[strings.ToLower(value)]; ok && f.Value.Type() == "bool" {
		value = word
	}
	if strings.HasPrefix(f.Value.Type(), "int") && len(value) > 1 && value[0] == '0' {
		return fmt.Errorf("%s takes a number with no 0 before it, not %.80q", c.origin(f.Name), value)
	} else if f.Value.Set(value) == nil {
		return nil
	} else if example := examples[f.Value.Type()]; example != "" {
		return fmt.Errorf("%s takes %s, not %.80q", c.origin(f.Name), example, value)
	}
	return fmt.Errorf("%s cannot be %.80q; see `forkpen serve --help`", c.origin(f.Name), value)
}

func (c *Config) settingNames() (names []string) {
	c.flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			names = append(names, f.Name)
		}
	})
	return names
}

// checkVariables refuses what is nearly a setting's. Others may be anybody's:
// Kubernetes makes FORKPEN_PORT for a service of that name.
func (c *Config) checkVariables() error {
	known := slices.Clone(otherVariables)
	for _, name := range c.settingNames() {
		known = append(known, variableOf(name))
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "FORKPEN_") && value != "" {
			if nearest, edits := plain.Nearest(name, known); edits > 0 && edits <= max(1, (len(nearest)-len("FORKPEN_"))/5) {
				return fmt.Errorf("the variable %s is no setting; did you mean %s?", plain.Text(name), nearest)
			}
		}
	}
	return nil
}

// readFile needs no file to exist, unless it was named.
func (c *Config) readFile(path string) error {
	path = cmp.Or(path, os.Getenv("FORKPEN_CONFIG"))
	named := path != ""
	if !named {
		if path = home.ServerConfig(); path == "" {
			return nil
		}
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && !named {
		other := strings.TrimSuffix(path, "yaml") + "yml"
		if _, err := os.Stat(other); err == nil {
			return fmt.Errorf("%s would not be read; rename it to %s", other, filepath.Base(path))
		}
		return nil
	}
	var data []byte
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxConfigFile+1))
	}
	if err != nil {
		return fmt.Errorf("read the configuration file: %w", err)
	} else if len(data) > maxConfigFile {
		return fmt.Errorf("%s has more than 1 MiB, so it is no configuration file", path)
	}
	if c.file, err = filepath.Abs(path); err != nil {
		return err
	}
	return c.parse(plain.Decode(data))
}

func (c *Config) parse(text string) error {
	parsed, err := parser.ParseBytes([]byte(strings.Map(plain.Space, text)), 0, parser.AllowDuplicateMapKey())
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		return fmt.Errorf("%s, line %d, is not YAML: %s", c.file, e.GetToken().Position.Line, e.GetMessage())
	} else if err != nil {
		return fmt.Errorf("%s is not YAML", c.file) // the error could quote a password
	}
	seen := map[string]int{}
	for _, doc := range parsed.Docs {
		if doc.Body == nil {
			continue
		}
		mapping, ok := doc.Body.(*ast.MappingNode)
		if !ok {
			return fmt.Errorf("%s, line %d: write each setting as `name: value`, such as `pool-size: 4`", c.file, doc.Body.GetToken().Position.Line)
		}
		for _, pair := range mapping.Values {
			key := pair.Key.GetToken()
			name, line := strings.ToLower(strings.ReplaceAll(key.Value, "_", "-")), key.Position.Line
			where := fmt.Sprintf("%.80s (%s, line %d)", plain.Text(key.Value), c.file, line)
			if seen[name] != 0 {
				return fmt.Errorf("%s is also on line %d; keep one", where, seen[name])
			}
			seen[name] = line
			if err := c.take(name, where, pair.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// take sets one setting from the file.
func (c *Config) take(name, where string, node ast.Node) error {
	f := c.flags.Lookup(name)
	values, ok := scalars(node)
	switch {
	case name == "version" && slices.Equal(values, []string{"1"}):
		return nil
	case name == "version":
		return fmt.Errorf("%s is not 1, the only one that this forkpen reads", where)
	case name == "home":
		return fmt.Errorf("%s is no setting, since clients need it too; set FORKPEN_HOME", where)
	case f == nil || f.Hidden:
		nearest, _ := plain.Nearest(name, c.settingNames())
		return fmt.Errorf("%s is no setting; the nearest is %s, and `forkpen serve --help` lists them", where, nearest)
	case !ok:
		return fmt.Errorf("%s takes a value, or a list of them; put one that has special characters in quotes", where)
	}
	list, isList := f.Value.(pflag.SliceValue)
	if !isList && len(values) > 1 {
		return fmt.Errorf("%s takes one value, not a list", where)
	} else if c.origins[name] != "" || len(values) == 0 {
		return nil
	}
	c.origins[name] = where
	for i, value := range values {
		if user, err := os.UserHomeDir(); !slices.Contains(pathSettings, name) || !namesFile(name, value) || filepath.IsAbs(value) {
			continue
		} else if rest, ok := strings.CutPrefix(value, "~/"); ok && err == nil {
			values[i] = filepath.Join(user, rest)
		} else {
			values[i] = filepath.Join(filepath.Dir(c.file), value)
		}
	}
	if isList {
		return list.Replace(values)
	}
	return c.set(f, values[0])
}

// scalars returns values as they were written, since each setting reads its own.
func scalars(node ast.Node) (values []string, ok bool) {
	switch node := node.(type) {
	case *ast.NullNode:
		return nil, true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return []string{node.GetToken().Value}, true
	case *ast.SequenceNode:
		for _, item := range node.Values {
			one, ok := scalars(item)
			if !ok {
				return nil, false
			}
			values = append(values, one...)
		}
		return values, true
	}
	return nil, false
}

// Describe returns the settings that were given, as a configuration file that says where each is from.
func (c *Config) Describe() string {
	lines := []string{"# The settings are valid. The file is " + plain.Text(cmp.Or(c.file, "absent: "+home.ServerConfig())) + "; all that is not here has its default."}
	for _, name := range slices.Sorted(maps.Keys(c.origins)) {
		value := c.flags.Lookup(name).Value
		text := shown(value.String())
		if list, ok := value.(pflag.SliceValue); ok {
			var items []string
			for _, item := range list.GetSlice() {
				items = append(items, shown(item))
			}
			text = "[" + strings.Join(items, ", ") + "]"
		}
		lines = append(lines, fmt.Sprintf("%s: %s  # from %s", name, text, plain.Text(c.origins[name])))
	}
	return strings.Join(lines, "\n")
}

// shown quotes a value, and hides what a URL in it may have of credentials.
func shown(value string) string {
	if scheme, rest, ok := strings.Cut(value, "://"); ok {
		u, err := url.Parse("x://" + rest)
		if err != nil {
			return strconv.Quote(scheme + "://xxxxx")
		}
		if u.User != nil {
			u.User = url.User("xxxxx")
		}
		if u.RawQuery != "" {
			u.RawQuery = "xxxxx"
		}
		value = scheme + strings.TrimPrefix(u.String(), "x")
	}
	return strconv.Quote(value)
}
