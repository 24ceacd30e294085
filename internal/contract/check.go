package contract

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/forkpen/forkpen/internal/fault"
)

const maxNameLength = 128

func checkName(name string) error {
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || !isPrintable(name) {
		return fault.Invalid.Errorf("%s is not a contract name: use one line of 1 to %d printable characters", quote(name), maxNameLength)
	}
	return nil
}

func checkVersion(version int) error {
	if version != Version {
		return fault.Invalid.Errorf("%d is not a known version; the only one is %d", version, Version)
	}
	return nil
}

func oneOf(words ...string) func(string) error {
	return func(word string) error {
		if !slices.Contains(words, word) {
			return fault.Invalid.Errorf("%s is not one of its values; use %s", quote(word), strings.Join(words, ", "))
		}
		return nil
	}
}

func checkCPU(cpu float64) error {
	if err := between(0.1, 1024)(cpu); err != nil {
		return err
	}
	if math.Round(cpu*1000)/1000 != cpu {
		return fault.Invalid.Errorf("%v is too precise; use steps of 0.001", cpu)
	}
	return nil
}

// between returns a check for a range that includes both its ends, and no NaN.
func between[T cmp.Ordered](least, most T) func(T) error {
	return func(v T) error {
		if v >= least && v <= most {
			return nil
		}
		return fault.Invalid.Errorf("%v is out of range; use %v to %v", v, least, most)
	}
}
