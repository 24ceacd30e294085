package contract

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/fault"
)

func TestJSON(t *testing.T) {
	for want, c := range map[string]Contract{
		`{}`:                              {},
		`{"resources":{"disk":"512MiB"}}`: {Resources: Resources{Disk: 512 * MiB}},
		`{"budget":{"time":"7d"}}`:        {Budget: Budget{Time: 7 * day}},
		`{"version":1,"template":"base","isolation":"gvisor","resources":{"cpu":2,"memory":"1GiB","disk":"5GiB","processes":1024},"state":{"disk":"scratch","on_timeout":"delete","wake":"always"},"network":{"mode":"closed","limits":{"connections":512,"connection_rate":1000}},"ingress":{"access":"private"}}`: Contract{}.WithDefaults(),
	} {
		if got := string(c.JSON()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOverride(t *testing.T) {
	flags := Contract{Template: "other", Resources: Resources{Memory: 4 * GiB}}
	want := sample
	want.Template, want.Resources.Memory = "other", 4*GiB
	if got := sample.Override(flags); !same(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := sample.WithDefaults(); !same(got, sample) {
		t.Errorf("the defaults replaced what was given: %+v", got)
	}
}

// The other tests go by the sample, so a field that it lacks could be missing
// from the table of keys or from Override unnoticed.
func TestSampleGivesEveryField(t *testing.T) {
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		if v.IsZero() {
			t.Errorf("the sample does not give %s", path)
		}
		if v.Kind() == reflect.Struct {
			for i := range v.NumField() {
				walk(path+"."+v.Type().Field(i).Name, v.Field(i))
			}
		}
	}
	walk("Contract", reflect.ValueOf(sample))
}

func TestValidate(t *testing.T) {
	for _, c := range []Contract{{}, sample, Contract{}.WithDefaults()} {
		if err := c.Validate(); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
	for want, c := range map[string]Contract{
		"version: 3":                  {Version: 3},
		"name: ":                      {Name: "a\nb"},
		"template: ":                  {Template: "Base"},
		"isolation: ":                 {Isolation: "runc"},
		"resources.cpu: NaN":          {Resources: Resources{CPU: math.NaN()}},
		"resources.cpu: +Inf":         {Resources: Resources{CPU: math.Inf(1)}},
		"resources.memory: -1GiB":     {Resources: Resources{Memory: -GiB}},
		"resources.disk: 1MiB":        {Resources: Resources{Disk: MiB}},
		"resources.processes: 100000": {Resources: Resources{Processes: 100_000}},
		"budget.time: 366d":           {Budget: Budget{Time: 366 * day}},
	} {
		wantError(t, c.Validate(), fault.Invalid, want)
		_, err := Parse("", c.JSON())
		wantError(t, err, fault.Invalid, strings.Fields(want)[0])
	}
}

func TestParseTemplate(t *testing.T) {
	const id = "0a633229-ab3a-4bc3-a703-9a3b52ea8e04"
	for text, want := range map[string]TemplateRef{
		"0": {Name: "0"}, "code-interpreter_v1": {Name: "code-interpreter_v1"}, "a:v1.2": {Name: "a", Tag: "v1.2"}, "t/a:" + id: {"t", "a", id},
	} {
		if got, err := ParseTemplate(text); got != want || err != nil {
			t.Errorf("%s is %+v, %v", text, got, err)
		}
	}
	for _, name := range []string{"", "-a", "_a", "A", "a.b", "a/b/c", "/a", "a.test/b", "a@sha256:0", "a\n", "é", strings.Repeat("a", 129)} {
		wantError(t, checkTemplate(name), fault.Invalid, "not a template name")
	}
	for _, err := range []error{checkTemplate("a:"), checkTemplate("a:b:c"), checkTemplate("a:V"), CheckTag(id)} {
		wantError(t, err, fault.Invalid, "not a tag")
	}
}

func same(a, b Contract) bool { return reflect.DeepEqual(a, b) }
