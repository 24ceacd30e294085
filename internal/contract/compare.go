package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Change is one way in which two contracts differ. It has nothing that may be a credential.
type Change struct {
	Key    string `json:"key"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (c Change) String() string { return fmt.Sprintf("%s: %s -> %s", c.Key, c.Before, c.After) }

// A Difference is all that changes from one contract to another.
type Difference struct {
	// Wider has all that may let a sandbox do more, even where that is not certain.
	Wider    []Change `json:"wider"`
	Narrower []Change `json:"narrower"`
	// Changed has the keys that differ, and make it neither.
	Changed []Change `json:"changed"`
}

// Compare returns how a sandbox fares under after in place of before, with the defaults of both.
func Compare(before, after Contract) Difference {
	was, is := before.WithDefaults(), after.WithDefaults()
	was.Template, is.Template = strings.TrimSuffix(was.Template, ":"+DefaultTag), strings.TrimSuffix(is.Template, ":"+DefaultTag)
	if !was.Network.Asks() || !is.Network.Asks() {
		was.Network.Limits.ApprovalWait, is.Network.Limits.ApprovalWait = 0, 0
	}
	d := CompareCeilings(was, is)
	// A ceiling can put these in order. For a sandbox, any other may be a way to more.
	if was.Template != is.Template {
		d.widen(Change{"template", was.Template, is.Template})
	}
	if from, to := was.Network.Proxy.URL, is.Network.Proxy.URL; from != to && (!is.Network.reachesNothing() || is.Git.Grants()) {
		d.widen(Change{"network.proxy", cmp.Or(from, absent), cmp.Or(to, absent)})
	}
	if slices.ContainsFunc(is.Functions, func(f Function) bool {
		return !slices.ContainsFunc(was.Functions, func(old Function) bool { return reflect.DeepEqual(f, old) })
	}) {
		d.widen(d.Changed[slices.IndexFunc(d.Changed, about("functions"))])
	}
	if is.Template != (Contract{}).WithDefaults().Template { // it may have larger defaults
		for _, e := range (Contract{Resources: after.Resources}).Wider(Contract{Resources: before.Resources}) {
			if e.Unsaid {
				d.widen(Change{e.Key, e.Limit, "the template's own"})
			}
		}
		if had := before.Resources.GPUs; had != 0 && after.Resources.GPUs == 0 {
			d.widen(Change{"resources.gpus", had.String(), "the template's own"})
		}
	}
	return d
}

// CompareCeilings is Compare with no defaults: an amount that is not given has no limit.
func CompareCeilings(before, after Contract) Difference {
	d := Difference{[]Change{}, []Change{}, []Change{}}
	for _, e := range after.Wider(before) {
		d.Wider = append(d.Wider, Change{e.Key, e.limitInFull(), e.Has})
	}
	for _, e := range before.Wider(after) {
		if change := (Change{e.Key, e.Has, e.limitInFull()}); !slices.Contains(d.Wider, change) {
			d.Narrower = append(d.Narrower, change)
		}
	}
	was, is, wasShown, isShown := treeOf(before), treeOf(after), treeOf(before.Redacted()), treeOf(after.Redacted())
	for _, k := range keys {
		if k.section && k.add == nil || reflect.DeepEqual(was.at(k.path), is.at(k.path)) || slices.ContainsFunc(slices.Concat(d.Wider, d.Narrower), about(k.path)) {
			continue
		}
		from, to := wasShown.at(k.path), isShown.at(k.path)
		d.Changed = append(d.Changed, Change{k.path, showApart(from, to), showApart(to, from)})
	}
	return d
}

// widen puts a change in place of all others to its key.
func (d *Difference) widen(c Change) {
	d.Wider, d.Narrower, d.Changed = append(slices.DeleteFunc(d.Wider, about(c.Key)), c), slices.DeleteFunc(d.Narrower, about(c.Key)), slices.DeleteFunc(d.Changed, about(c.Key))
}

// about picks the changes to a key, and to those above and below it.
func about(path string) func(Change) bool {
	return func(c Change) bool {
		return strings.HasPrefix(c.Key+".", path+".") || strings.HasPrefix(path, c.Key+".")
	}
}

// limitInFull says what the "it" of a Limit such as "without it" is.
func (e Excess) limitInFull() string {
	verb, refers := strings.CutSuffix(e.Limit, " it")
	if with, thing, _ := strings.Cut(e.Has, " "); refers && strings.HasPrefix(with, "with") {
		return verb + " " + thing
	}
	return e.Limit
}

const absent = "not given"

// A tree is a contract as JSON has it.
type tree map[string]any

func treeOf(c Contract) (t tree) {
	_ = json.Unmarshal(c.JSON(), &t)
	return t
}

// at returns nil for a key that is not given, or is below a list.
func (t tree) at(path string) any {
	name, rest, nested := strings.Cut(path, ".")
	if inner, _ := t[name].(map[string]any); nested {
		return tree(inner).at(rest)
	}
	return t[name]
}

// showApart shows a value, and of a list only the items that the other lacks.
func showApart(value, other any) string {
	switch v := value.(type) {
	case nil:
		return absent
	case string:
		return v
	case []any:
		others, _ := other.([]any)
		value = slices.DeleteFunc(slices.Clone(v), func(item any) bool {
			return !reflect.DeepEqual(v, others) && slices.ContainsFunc(others, func(o any) bool { return reflect.DeepEqual(item, o) })
		})
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSpace(text.String())
}
