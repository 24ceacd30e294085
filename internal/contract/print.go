package contract

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
)

// YAML returns c for a person to keep: with its version, and without what is the default anyway.
func (c Contract) YAML() ([]byte, error) {
	defaults := Contract{Resources: Resources{GPUs: c.Resources.GPUs}, State: State{Disk: c.State.Disk}}.WithDefaults()
	defaults.Version, defaults.Resources.GPUs, defaults.State.Disk = 0, 0, Scratch
	return c.yamlWithout(defaults)
}

// FullYAML returns all that c gives, so that Parse reads it back as c.
func (c Contract) FullYAML() ([]byte, error) { return c.yamlWithout(Contract{}) }

func (c Contract) yamlWithout(defaults Contract) ([]byte, error) {
	var given, usual yaml.MapSlice
	err := errors.Join(yaml.UnmarshalWithOptions(c.JSON(), &given, yaml.UseOrderedMap()), yaml.UnmarshalWithOptions(defaults.JSON(), &usual, yaml.UseOrderedMap()))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if writeYAML(&text, differing(given, usual), ""); text.Len() == 0 {
		text.WriteString("{}\n")
	}
	return text.Bytes(), nil
}

func differing(given, usual yaml.MapSlice) (kept yaml.MapSlice) {
	for _, item := range given {
		other := usual.ToMap()[item.Key]
		if inner, ok := item.Value.(yaml.MapSlice); ok {
			innerUsual, _ := other.(yaml.MapSlice)
			if inner = differing(inner, innerUsual); len(inner) > 0 {
				kept = append(kept, yaml.MapItem{Key: item.Key, Value: inner})
			}
		} else if !reflect.DeepEqual(item.Value, other) {
			kept = append(kept, item)
		}
	}
	return kept
}

// writeYAML gives each item of a list of mappings one line.
func writeYAML(w *bytes.Buffer, m yaml.MapSlice, indent string) {
	for _, item := range m {
		list, _ := item.Value.([]any)
		if inner, ok := item.Value.(yaml.MapSlice); ok {
			fmt.Fprintf(w, "%s%s:\n", indent, item.Key)
			writeYAML(w, inner, indent+"  ")
		} else if len(list) > 0 && reflect.TypeOf(list[0]) == reflect.TypeFor[yaml.MapSlice]() {
			fmt.Fprintf(w, "%s%s:\n", indent, item.Key)
			for _, v := range list {
				fmt.Fprintf(w, "%s  - %s\n", indent, flow(v))
			}
		} else {
			fmt.Fprintf(w, "%s%s: %s\n", indent, item.Key, flow(item.Value))
		}
	}
}

var plainScalar = regexp.MustCompile(`^([A-Za-z/][A-Za-z0-9_./-]{5,}|[A-Z]{3,5}|base|[0-9]+[A-Za-z]{1,3})$`)

// flow quotes all text but what is surely safe: paths come from guests.
func flow(value any) string {
	var parts []string
	switch v := value.(type) {
	case yaml.MapSlice:
		for _, item := range v {
			text := flow(item.Value)
			switch item.Key {
			case "ports":
				text = strings.ReplaceAll(text, `"`, "")
			case "input", "output":
				text = flowJSON(item.Value)
			}
			parts = append(parts, fmt.Sprint(item.Key, ": ", text))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		if !plainScalar.MatchString(v) || slices.Contains([]string{"TRUE", "FALSE", "NULL"}, v) || strings.HasPrefix(v, "0") {
			return strconv.Quote(v)
		}
	}
	return fmt.Sprint(value)
}

// flowJSON is flow for a schema, whose keys may be any text.
func flowJSON(value any) string {
	var parts []string
	switch v := value.(type) {
	case yaml.MapSlice:
		for _, item := range v {
			parts = append(parts, flowJSON(item.Key)+": "+flowJSON(item.Value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, flowJSON(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		return strconv.Quote(v)
	case nil:
		return "null"
	}
	return fmt.Sprint(value)
}
