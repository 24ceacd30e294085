package contract

import (
	"encoding/json"
	"flag"
	"math"
	"regexp"
	"testing"
	"time"
	"unicode"

	"github.com/goccy/go-yaml"
	"pgregory.net/rapid"

	"github.com/forkpen/forkpen/internal/fault"
)

func TestMain(m *testing.M) {
	// The same cases on every run; -rapid.seed=0 draws new ones.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func maybe[T any](t *rapid.T, label string, given *rapid.Generator[T]) T {
	var notGiven T
	return rapid.OneOf(given, rapid.Just(notGiven)).Draw(t, label)
}

func drawContract(t *rapid.T) Contract {
	letters := rapid.RuneFrom([]rune(` "'\:#<&`), unicode.PrintRanges...)
	return Contract{
		Version:   maybe(t, "version", rapid.Just(1)),
		Name:      maybe(t, "name", rapid.StringOfN(letters, 1, 128, -1)),
		Template:  maybe(t, "template", rapid.StringMatching(`[a-z0-9][a-z0-9_-]{0,127}`)),
		Isolation: maybe(t, "isolation", rapid.SampledFrom([]string{"gvisor", "vm"})),
		Resources: Resources{
			CPU:       float64(maybe(t, "millicores", rapid.IntRange(100, 1_024_000))) / 1000,
			Memory:    Size(maybe(t, "memory", rapid.Int64Range(64<<20, 4<<40))),
			Disk:      Size(maybe(t, "disk", rapid.Int64Range(16, 64<<20))) * MiB,
			Processes: maybe(t, "processes", rapid.IntRange(16, 32768)),
			GPUs:      Count(maybe(t, "gpus", rapid.IntRange(int(None), 64))),
		},
		Budget: Budget{
			Time:  Duration(maybe(t, "time", rapid.Int64Range(int64(time.Second), int64(365*day)))),
			Forks: maybe(t, "forks", rapid.Map(rapid.IntRange(0, 9), CountOf)), Cost: maybe(t, "cost", rapid.Float64Range(0.01, 100)),
		},
		Evidence: Evidence{Diff: rapid.Bool().Draw(t, "diff")},
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawContract(t)
		if err := c.Validate(); err != nil {
			t.Fatal(err)
		}
		// After a comment, the same text goes through the YAML reader.
		for _, text := range []string{string(c.JSON()), "# YAML\n" + string(c.JSON())} {
			if got, err := Parse("", []byte(text)); err != nil || !same(got, c) {
				t.Fatalf("%s gave %+v, %v", text, got, err)
			}
		}
		var decoded Contract
		if err := json.Unmarshal(c.JSON(), &decoded); err != nil || !same(decoded, c) {
			t.Fatalf("encoding/json gave %+v, %v", decoded, err)
		}
		if !same(c.Override(Contract{}), c) || !same(Contract{}.Override(c), c) {
			t.Fatal("Override lost a value")
		}
	})
}

func TestMarshalsAsYAML(t *testing.T) {
	for _, c := range []Contract{sample, {Resources: Resources{Disk: GiB}}} {
		text, err := yaml.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse("", text); err != nil || !same(got, c) {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
	}
}

func TestUnitsAreLossless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Min(-math.MaxInt64).Draw(t, "n")
		var size Size
		if err := size.UnmarshalText([]byte(Size(n).String())); err != nil || size != Size(n) {
			t.Fatalf("%v gave %d, %v", Size(n), size, err)
		}
		for _, text := range []string{Duration(n).String(), time.Duration(n).String()} {
			var d Duration
			if err := d.UnmarshalText([]byte(text)); err != nil || d != Duration(n) {
				t.Fatalf("%s gave %d, %v", text, d, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sampleYAML))
	f.Add([]byte(sampleJSON))
	for _, c := range invalidContracts {
		f.Add([]byte(c.text))
	}
	positioned := regexp.MustCompile(`^contract:[1-9]\d*:[1-9]\d*: \S`)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("", data)
		if err != nil {
			if fault.Internal.Has(err) || !positioned.MatchString(err.Error()) || !isPrintable(err.Error()) {
				t.Fatalf("a poor error: %q", err)
			}
			return
		}
		if err := c.Validate(); err != nil {
			t.Fatalf("Parse accepted %+v: %v", c, err)
		}
		if again, err := Parse("", c.JSON()); err != nil || !same(again, c) {
			t.Fatalf("%s gave %+v, %v", c.JSON(), again, err)
		}
	})
}
