package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"
)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(Schema))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("schema.json")
}

// judge validates YAML or JSON as an editor does.
func judge(schema *jsonschema.Schema, text string) error {
	data := []byte(text)
	if !json.Valid(data) {
		var err error
		if data, err = yaml.YAMLToJSON(data); err != nil {
			panic(err)
		}
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(data)))
	if err != nil {
		panic(err)
	}
	return schema.Validate(document)
}

// schemaKeys adds each key below a schema, by its path.
func schemaKeys(t *testing.T, s *jsonschema.Schema, prefix string, found map[string]*jsonschema.Schema) {
	if items, ok := s.Items.(*jsonschema.Schema); ok {
		s = items
	}
	if s.Ref != nil {
		s = s.Ref
	}
	if len(s.Properties) > 0 && s.AdditionalProperties != false {
		t.Errorf("the schema takes unknown keys below %q", prefix)
	}
	for name, below := range s.Properties {
		found[prefix+name] = below
		schemaKeys(t, below, prefix+name+".", found)
	}
}

func TestSchemaDescribesEveryKey(t *testing.T) {
	found := map[string]*jsonschema.Schema{}
	schemaKeys(t, compileSchema(t), "", found)
	for _, k := range keys {
		if s := found[k.path]; s == nil || s.Description == "" {
			t.Errorf("schema.json does not describe %s", k.path)
		}
		delete(found, k.path)
	}
	if len(found) > 0 {
		t.Errorf("schema.json has keys that Parse refuses: %v", slices.Sorted(maps.Keys(found)))
	}
}

// TestSchemaAgreesOnEveryValue gives each key of the sample values of every kind, each word that
// the parser or the schema knows, and the numbers at the ends of each range.
func TestSchemaAgreesOnEveryValue(t *testing.T) {
	schema, found := compileSchema(t), map[string]*jsonschema.Schema{}
	schemaKeys(t, schema, "", found)
	values := []any{nil, true, -1, "", "other", "/path", "1GiB", "10m", "1 gi", "1.5h 2s", "2G", "$2", "80-90", []any{}, []any{"other"}, []any{443}, map[string]any{}}
	values = append(values, 0.000001, 0.1)
	for _, n := range []float64{1, 16, 1024, 4096, 10_000, 32768, 65535, 1e6, 1e9} {
		values = append(values, n, n-1, n+1)
	}
	words := slices.Concat(Presets, []string{IsolationGVisor, IsolationVM, Scratch, Durable, Pause, Stop, Delete, Stay, WakeAlways, WakePaused, WakeNever, Closed, Ask, Open, Learn, Required, Private, Public})
	for _, word := range words {
		values = append(values, word)
	}
	for _, k := range keys {
		s := found[k.path]
		if s == nil {
			continue
		} else if len(s.AllOf) > 0 {
			s = s.AllOf[0].Ref
		}
		own := values
		if s.Enum != nil {
			own = slices.Concat(values, s.Enum.Values)
		}
		for _, value := range own {
			text := sampleWith(k.path, value)
			_, parsed := Parse("", []byte(text))
			judged := judge(schema, text)
			// Of free text, lists and names that are numbers, the parser knows more.
			_, isText := value.(string)
			_, isList := value.([]any)
			exact := s.Enum != nil || !isText && !isList && k.path != "secrets.name"
			if parsed == nil && judged != nil || exact && parsed != nil && judged == nil {
				t.Errorf("%s: %#v: the parser says %v, and the schema %v", k.path, value, parsed, judged)
			}
		}
	}
}

// sampleWith returns the least of the sample that can hold a key, with another value there.
func sampleWith(path string, value any) string {
	var set func(in any, names []string) any
	set = func(in any, names []string) any {
		if len(names) == 0 {
			return value
		}
		switch v := in.(type) {
		case []any:
			item := maps.Clone(v[len(v)-1].(map[string]any))
			if names[0] == "preset" {
				item = map[string]any{}
			}
			if item[names[0]] = value; names[0] == "mcp" && len(names) > 1 {
				server := map[string]any{"tools": []any{"a"}, "command": "serve"}
				if server[names[1]] = value; names[1] == "url" {
					delete(server, "command")
				}
				item = map[string]any{"name": "a", "mcp": server}
			} else if names[0] == "mcp" {
				item = map[string]any{"name": "a", "mcp": value}
			}
			return []any{item}
		case map[string]any:
			if len(names) > 1 {
				return map[string]any{names[0]: set(v[names[0]], names[1:])}
			}
			v[names[0]] = value
		}
		return in
	}
	data, _ := json.Marshal(set(map[string]any(treeOf(sample)), strings.Split(path, ".")))
	return string(data)
}

func TestSchemaAcceptsWhatTheParserDoes(t *testing.T) {
	schema := compileSchema(t)
	for _, text := range []string{
		"{}", sampleYAML, sampleJSON, "secrets: ['*', TOKEN=github]", "secrets: [{name: '*'}]", "mounts: [{volume: '*'}]", "mounts: []", "git: {push: []}", "git: {push: [{repo: 'A.test:8443/a/b.git', refs: []}]}",
		"mounts: [{host: /a, path: /a, protect: [.git]}]", "template: acme/app:v1.2",
		"network: {proxy: {}, allow: [{preset: npm, methods: [get], approval: required}, {host: '2001:db8::/32'}]}",
	} {
		if _, err := Parse("", []byte(text)); err != nil {
			t.Errorf("the parser refuses %s: %v", text, err)
		} else if err := judge(schema, text); err != nil {
			t.Errorf("the schema refuses %s: %v", text, err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		c := drawContract(t)
		if err := judge(schema, string(c.WithDefaults().JSON())); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSchemaRefusesCommonMistakes(t *testing.T) {
	schema := compileSchema(t)
	for _, text := range []string{
		"templte: base", "memory: 1GiB", "- name: a", "functions: {}", "resources: {gpus: 0.5}", "template: Base", "resources: {memory: 512m}", "resources: {cpu: '2'}",
		"budget: {time: 10 minutes}", "budget: {cost: 2 euros}", fmt.Sprint("budget: {forks: ", math.MaxInt32, "}"), "evidence: {artifacts: [out/*]}", "evidence: {artifacts: []}",
		"network: {allow: pip}", "network: {allow: [{ports: 80}]}", "network: {allow: [{preset: pip, host: a.test}]}", "network: {allow: [{preset: pip, ports: 80}]}",
		"network: {deny: [{host: a.test, approval: required}]}", "network: {allow: [{host: a.test, paths: [v1]}]}", "network: {allow: [{host: a.test, methods: '*'}]}",
		"network: {headers: [{host: a.test, name: A}]}", "network: {proxy: {password: p}}", "secrets: [{env: A}]", "secrets: [{name: a, hosts: ['https://a.test']}]",
		"mounts: [{volume: a}]", "mounts: [{path: /a}]", "mounts: [{volume: a, path: a}]", "services: [{name: a}]",
		"mounts: [{volume: a, path: /a, protect: b}]", "mounts: [{host: /a, path: /a, protect: a/b}]", "mounts: [{host: /a, path: /a, protect: ..}]",
		"git: {push: [{repo: a.test/b}]}", "git: {push: [{repo: a.test/b, refs: main}]}", "git: {push: [{repo: a.test, refs: []}]}",
		"git: {push: [{repo: 'https://a.test/b', refs: []}]}", "git: {push: [{repo: 'git@a.test:b/c', refs: []}]}", "git: {push: [{repo: a.test/*, refs: []}]}",
	} {
		if _, err := Parse("", []byte(text)); err == nil || judge(schema, text) == nil {
			t.Errorf("%s: the parser says %v, and the schema %v", text, err, judge(schema, text))
		}
	}
}
