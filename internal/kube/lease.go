package kube

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

const coordination = "/apis/coordination.k8s.io/v1"

// A Lease says that its holder was there when it was last written.
type Lease struct {
	Meta `json:"metadata"`
	Spec struct {
		Holder  string `json:"holderIdentity"`
		Seconds int    `json:"leaseDurationSeconds"`
		Renewed string `json:"renewTime"`
	} `json:"spec"`
}

// Renew writes a lease, whoever held it: Kubernetes gives a pod's name to one pod at a time.
func (c *Client) Renew(ctx context.Context, l Lease) error {
	l.Spec.Renewed = time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	err := c.call(ctx, http.MethodPatch, coordination, "leases/"+l.Name, l, nil)
	if HasCode(err, http.StatusNotFound) {
		err = c.call(ctx, http.MethodPost, coordination, "leases", l, nil)
	}
	return err
}

// Leases returns those whose labels a selector picks, as they are now.
func (c *Client) Leases(ctx context.Context, selector string) ([]Lease, error) {
	var list struct{ Items []Lease }
	err := c.call(ctx, http.MethodGet, coordination, "leases?labelSelector="+url.QueryEscape(selector), nil, &list)
	return list.Items, err
}

// Release deletes a lease. An unknown one is no error.
func (c *Client) Release(ctx context.Context, name string) error {
	if err := c.call(ctx, http.MethodDelete, coordination, "leases/"+name, nil, nil); !HasCode(err, http.StatusNotFound) {
		return err
	}
	return nil
}
