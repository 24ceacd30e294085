//go:build cluster

package cluster

import (
	"net/http"
	"strconv"
	"strings"
)

// metric adds up a replica's series that start so.
func (r *release) metric(pod, prefix string) float64 {
	r.t.Helper()
	status, page := get(r.t, nil, "http://"+r.address(pod, "7411")+"/metrics", r.key)
	equal(r.t, status, http.StatusOK)
	return total(page, prefix)
}

func total(page, prefix string) (sum float64) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}
