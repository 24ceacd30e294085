package contract

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/forkpen/forkpen/internal/plain"
)

// unknownKey says that a section has no such key, and which is the nearest.
func unknownKey(section, name string) string {
	message := "unknown key " + quote(name)
	if section != "" {
		message += " in " + section
	}
	k, ok := nearestKey(section, name, func(*key) bool { return true })
	if !ok {
		k, _ = nearestKey(section, name, func(k *key) bool {
			s, _ := k.split()
			return s == section
		})
		_, nearest := k.split()
		return fmt.Sprintf("%s; the nearest is %q (valid here: %s)", message, nearest, keysIn(section))
	}

	home, nearest := k.split()
	message += fmt.Sprintf("; did you mean %q", nearest)
	switch home {
	case section:
	case "":
		message += " at the top level"
	default:
		message += " under " + home
	}
	return message + "?"
}

// nearestKey returns the eligible key that name is most like, at any level, and
// whether it is near enough to be what was meant. Of two that are equally near,
// the one in section wins, and then the earlier.
func nearestKey(section, name string, eligible func(*key) bool) (nearest *key, likely bool) {
	written := fold(name)
	best := math.MaxInt
	for i := range keys {
		k := &keys[i]
		if !eligible(k) {
			continue
		}
		home, own := k.split()
		for _, spelling := range append([]string{own, k.path}, k.mistakenFor...) {
			known := fold(spelling)
			edits := plain.EditDistance(written, known)
			score := 2 * edits
			if home != section {
				score++
			}
			if score < best {
				best, nearest, likely = score, k, edits <= max(1, len(known)/3)
			}
		}
	}
	return nearest, likely
}

// fold drops case and punctuation, and cuts what is too long to be near any key.
func fold(name string) []rune {
	var letters []rune
	for _, r := range strings.ToLower(name) {
		if len(letters) < maxKeyLength && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			letters = append(letters, r)
		}
	}
	return letters
}
