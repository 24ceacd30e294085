// Package kube makes the few calls on Kubernetes's API that a cluster needs, as a pod's service account.
//
// client-go is not used: the server is also the command line, whose every start would pay for it.
package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// DefaultAccount is where a pod has its service account.
const DefaultAccount = "/var/run/secrets/kubernetes.io/serviceaccount"

// A Client is for one namespace, and is safe for concurrent use.
type Client struct {
	base, namespace, account string
	http                     *http.Client
}

// Open reads a service account's directory, and finds the API as a pod does. It sends nothing.
func Open(account string) (*Client, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, so this is no pod")
	}
	namespace, err := os.ReadFile(filepath.Join(account, "namespace"))
	if err != nil {
		return nil, fmt.Errorf("the pod has no service account: %w", err)
	}
	roots := x509.NewCertPool()
	if ca, _ := os.ReadFile(filepath.Join(account, "ca.crt")); !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s has no certificate", filepath.Join(account, "ca.crt"))
	}
	// With HTTP/1.1 a call that times out takes its connection with it, so the next does not wait on a dead one.
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: time.Minute}
	return &Client{"https://" + net.JoinHostPort(host, port), strings.TrimSpace(string(namespace)), account, &http.Client{Transport: transport}}, nil
}

// An Error is the API's refusal.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return fmt.Sprintf("Kubernetes answered %d: %s", e.Code, e.Message) }

// HasCode reports whether err is a refusal with this HTTP status.
func HasCode(err error, code int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// call is for a resource of a group in the namespace. in and out may be nil.
func (c *Client) call(ctx context.Context, method, group, resource string, in, out any) error {
	var body io.Reader
	if in != nil {
		data, err := json.Marshal(in)
		if body = bytes.NewReader(data); err != nil {
			return err
		}
	}
	token, err := os.ReadFile(filepath.Join(c.account, "token")) // it is replaced every hour or so
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+group+"/namespaces/"+c.namespace+"/"+resource, body)
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + strings.TrimSpace(string(token))}, "Content-Type": {"application/json"}, "User-Agent": {"forkpen"}}
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	res, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	data, err := io.ReadAll(io.LimitReader(res.Body, 64<<20))
	if err == nil && res.StatusCode/100 != 2 {
		refusal := &Error{}
		_ = json.Unmarshal(data, refusal) // a proxy's has only its status
		refusal.Code = res.StatusCode
		return refusal
	} else if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(data, out)
}

// Meta is what every object has.
type Meta struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Version changes with each write.
	Version string `json:"resourceVersion,omitempty"`
}

// CreateSecret leaves one of that name as it is, and reports whether there was none.
func (c *Client) CreateSecret(ctx context.Context, name string, files map[string][]byte) (created bool, _ error) {
	err := c.call(ctx, http.MethodPost, "/api/v1", "secrets", map[string]any{"metadata": Meta{Name: name}, "data": files}, nil)
	if HasCode(err, http.StatusConflict) {
		return false, nil
	}
	return err == nil, err
}
