//go:build cluster

package cluster

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// metric adds up a replica's series that start so.
func (r *release) metric(pod, prefix string) float64 {
	r.t.Helper()
	return total(must(scrape("http://"+r.address(pod, "7411")+"/metrics", r.key))(r.t), prefix)
}

func scrape(url, key string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, page)
	}
	return string(page), err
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
