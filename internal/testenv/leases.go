package testenv

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/forkpen/forkpen/internal/kube"
)

// Leases stands in for Kubernetes's API, of which it has only those. It passes CheckLeases, as the real one does.
type Leases struct {
	server *httptest.Server

	mu      sync.Mutex
	leases  map[string]kube.Lease
	version int
	cut     map[string]bool // by token
}

// StartLeases listens on loopback.
func StartLeases() *Leases {
	l := &Leases{leases: map[string]kube.Lease{}, cut: map[string]bool{}}
	l.server = httptest.NewUnstartedServer(http.HandlerFunc(l.serve))
	l.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	l.server.StartTLS()
	return l
}

// Stop ends the server.
func (l *Leases) Stop() { l.server.Close() }

// Account fills a directory with a service account whose token is a name, and returns the variables that lead to the server.
func (l *Leases) Account(dir, name string) (env []string, _ error) {
	host, port, _ := net.SplitHostPort(l.server.Listener.Addr().String())
	err := os.MkdirAll(dir, 0o700)
	for file, text := range map[string]string{"token": name, "namespace": "tests", "ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.server.Certificate().Raw}))} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	return []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}, err
}

// Cut says whether the calls of some accounts are to fail.
func (l *Leases) Cut(cut bool, names ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		l.cut[name] = cut
	}
}

func (l *Leases) serve(w http.ResponseWriter, r *http.Request) {
	var sent kube.Lease
	_ = json.NewDecoder(r.Body).Decode(&sent) // some have no body
	l.mu.Lock()
	defer l.mu.Unlock()
	_, named, _ := strings.Cut(r.URL.Path, "/leases/")
	if r.Method == http.MethodPost {
		named = sent.Name
	}
	switch _, exists := l.leases[named]; {
	case l.cut[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.Method == http.MethodGet:
		picked := slices.DeleteFunc(slices.Collect(maps.Values(l.leases)), func(lease kube.Lease) bool {
			return slices.ContainsFunc(strings.Split(r.URL.Query().Get("labelSelector"), ","), func(term string) bool {
				key, value, _ := strings.Cut(term, "=")
				return lease.Labels[key] != value
			})
		})
		_ = json.NewEncoder(w).Encode(map[string]any{"items": picked})
	case r.Method == http.MethodPost && exists:
		w.WriteHeader(http.StatusConflict)
	case r.Method != http.MethodPost && !exists:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		delete(l.leases, named)
	default:
		l.version++
		sent.Version = fmt.Sprint(l.version)
		l.leases[named] = sent
	}
}

// CheckLeases tries all that a cluster relies on of leases, in an empty namespace.
func CheckLeases(t *testing.T, api *kube.Client) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	renew := func(name, role, holder string) {
		l := kube.Lease{Meta: kube.Meta{Name: name, Labels: map[string]string{"of": "tests", "role": role}, Annotations: map[string]string{"about": holder}}}
		l.Spec.Holder, l.Spec.Seconds = holder, 10
		check(api.Renew(t.Context(), l))
	}
	only := func(selector string) kube.Lease {
		t.Helper()
		list, err := api.Leases(t.Context(), selector)
		if check(err); len(list) != 1 {
			t.Fatalf("%s picks %+v", selector, list)
		}
		return list[0]
	}
	renew("a", "one", "first")
	renew("b", "other", "first")
	first := only("of=tests,role=one")
	if again := only("of=tests,role=one"); first.Name != "a" || first.Annotations["about"] != "first" || first.Version == "" || again.Version != first.Version {
		t.Errorf("a lease was %+v, and then %+v", first, again)
	}
	renew("a", "one", "first")
	if renewed := only("role=one"); renewed.Version == first.Version {
		t.Error("a renewal has left the version as it was")
	}
	renew("a", "one", "second")
	if taken := only("role=one"); taken.Annotations["about"] != "second" || taken.Spec.Holder != "second" {
		t.Errorf("a lease that was taken over is %+v", taken)
	}
	for range 2 {
		check(api.Release(t.Context(), "a"))
	}
	if left := only("of=tests"); left.Name != "b" {
		t.Errorf("what is left is %+v", left)
	}
}
