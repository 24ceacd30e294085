package rates

import (
	"fmt"
	"strings"
)

// A scale is a word in the unit of a price, and how much of a meter's own unit that is.
type scale struct {
	name string
	size float64
}

const gib, gb = 1 << 30, 1e9

var times = []scale{{"second", 1}, {"minute", 60}, {"hour", 3600}, {"day", 24 * 3600}, {"month", 730 * 3600}}

// scales has, for each unit of a meter, the choices for each word in the unit of its price.
var scales = map[string][][]scale{
	"second":      {times},
	"vcpu_second": {{{"vCPU", 1}, {"core", 2}}, times},
	"gib_second":  {{{"GiB", 1}, {"GB", gb / gib}}, times},
	"gpu_second":  {{{"GPU", 1}}, times},
	"byte":        {{{"GiB", gib}, {"GB", gb}}},
	"count":       {{{"creation", 1}, {"thousand", 1e3}, {"million", 1e6}}},
}

// units returns all that a meter can be priced by.
func (m Meter) units() []scale {
	units := []scale{{"", 1}}
	for _, choices := range scales[m.Unit()] {
		var longer []scale
		for _, u := range units {
			for _, word := range choices {
				longer = append(longer, scale{strings.TrimPrefix(u.name+"-"+word.name, "-"), u.size * word.size})
			}
		}
		units = longer
	}
	return units
}

// unit finds one such as GB-hour, in any case of letters.
func (m Meter) unit(name string) (scale, error) {
	var names []string
	for _, u := range m.units() {
		if strings.EqualFold(u.name, name) {
			return u, nil
		}
		names = append(names, u.name)
	}
	return scale{}, fmt.Errorf("%.80q is no unit for %s; use one of %s", name, m, strings.Join(names, ", "))
}
