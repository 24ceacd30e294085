// Package client is the Go client of a forkpen server.
//
//	c, err := client.FromEnv()
//	sb, err := c.Create(ctx, client.CreateOptions{TimeBudget: time.Minute})
//	defer sb.Delete(ctx)
//	result, err := sb.Run(ctx, client.Command{Args: []string{"python", "-c", "print(6 * 7)"}})
//
// A command's exit status is a result, not an error. An error from the server
// is an *Error, and HasReason tells them apart. All that comes from a sandbox,
// from output to file names, is as untrusted as the code that runs there.
package client

import (
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/chunk"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

// Options say which server to use.
type Options struct {
	// URL and APIKey reach a server over TCP. The URL ssh://[USER@]HOST[:PORT][/HOME]
	// needs no key: it reaches that user's own server, through the ssh program.
	URL, APIKey string
	// CA, in PEM, verifies an https server in place of the system's roots.
	CA []byte
	// Home is used if there is no URL: the server is reached on the socket in
	// that directory, with no key. By default it is the one that the CLI uses.
	Home string
	// Tenant is the one that calls on a socket, local or over ssh, are for: "default" unless it is set.
	// A key has a tenant of its own, and with one this may name no other.
	Tenant string
	// Reattach is how long a command's stream, once cut, is tried again before
	// that becomes an error. It is 30 seconds by default, and never if negative.
	Reattach time.Duration
}

// A Client is safe for concurrent use.
type Client struct {
	sandboxes  rpc.SandboxServiceClient
	ports      rpc.SandboxServiceClient
	commands   rpc.CommandServiceClient
	files      rpc.FileServiceClient
	snapshots  rpc.SnapshotServiceClient
	volumes    rpc.VolumeServiceClient
	supervisor rpc.SupervisorServiceClient
	network    rpc.NetworkServiceClient
	secrets    rpc.SecretServiceClient
	templates  rpc.TemplateServiceClient
	code       rpc.CodeServiceClient
	server     rpc.ServerServiceClient
	nodes      rpc.NodeServiceClient
	keys       rpc.KeyServiceClient
	tenants    rpc.TenantServiceClient
	halts      rpc.HaltServiceClient
	contracts  rpc.ContractServiceClient
	approvals  rpc.ApprovalServiceClient
	evidence   rpc.EvidenceServiceClient
	webhooks   rpc.WebhookServiceClient
	usage      rpc.UsageServiceClient
	jobs       rpc.JobServiceClient
	episodes   rpc.EpisodeServiceClient
	micro      rpc.MicroServiceClient
	desktop    rpc.DesktopServiceClient
	console    rpc.ConsoleServiceClient

	route    route
	reattach time.Duration
}

// FromEnv uses FORKPEN_URL and FORKPEN_API_KEY, or else the local server
// and FORKPEN_TENANT. It does not start one.
func FromEnv() (*Client, error) {
	return New(Options{URL: os.Getenv("FORKPEN_URL"), APIKey: os.Getenv("FORKPEN_API_KEY"), Tenant: os.Getenv("FORKPEN_TENANT")})
}

// New returns a client. It connects when first used.
func New(o Options) (*Client, error) {
	r, err := findRoute(o)
	if err != nil {
		return nil, err
	}
	base, key := r.base, strings.TrimSpace(o.APIKey)
	h, limit := authorized{r.calls, key, o.Tenant}, connect.WithReadMaxBytes(512<<20)
	c := &Client{
		sandboxes:  rpc.NewSandboxServiceClient(h, base, limit),
		ports:      rpc.NewSandboxServiceClient(authorized{r.duplex, key, o.Tenant}, base, limit),
		commands:   rpc.NewCommandServiceClient(h, base, limit),
		files:      rpc.NewFileServiceClient(h, base, limit, connect.WithCodec(chunk.Codec{})),
		snapshots:  rpc.NewSnapshotServiceClient(h, base, limit),
		volumes:    rpc.NewVolumeServiceClient(h, base, limit),
		supervisor: rpc.NewSupervisorServiceClient(h, base, limit),
		network:    rpc.NewNetworkServiceClient(h, base, limit),
		secrets:    rpc.NewSecretServiceClient(h, base, limit),
		templates:  rpc.NewTemplateServiceClient(h, base, limit),
		code:       rpc.NewCodeServiceClient(h, base, limit),
		server:     rpc.NewServerServiceClient(h, base, limit),
		nodes:      rpc.NewNodeServiceClient(h, base, limit),
		keys:       rpc.NewKeyServiceClient(h, base, limit),
		tenants:    rpc.NewTenantServiceClient(h, base, limit),
		halts:      rpc.NewHaltServiceClient(h, base, limit),
		contracts:  rpc.NewContractServiceClient(h, base, limit),
		approvals:  rpc.NewApprovalServiceClient(h, base, limit),
		evidence:   rpc.NewEvidenceServiceClient(h, base, limit),
		webhooks:   rpc.NewWebhookServiceClient(h, base, limit),
		usage:      rpc.NewUsageServiceClient(h, base, limit),
		jobs:       rpc.NewJobServiceClient(h, base, limit),
		episodes:   rpc.NewEpisodeServiceClient(h, base, limit),
		micro:      rpc.NewMicroServiceClient(h, base, limit),
		desktop:    rpc.NewDesktopServiceClient(h, base, limit),
		console:    rpc.NewConsoleServiceClient(h, base, limit),
		route:      r,
		reattach:   o.Reattach,
	}
	if c.reattach == 0 {
		c.reattach = 30 * time.Second
	}
	return c, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.route.close() }

// authorized adds the key, and follows no redirect with it.
type authorized struct {
	transport   *http.Transport
	key, tenant string
}

func (a authorized) Do(req *http.Request) (*http.Response, error) {
	if a.key != "" {
		req.Header.Set("Authorization", "Bearer "+a.key)
	}
	if a.tenant != "" {
		req.Header.Set("Forkpen-Tenant", a.tenant)
	}
	if stream, ok := req.Body.(*io.PipeReader); ok {
		req.Body = wideBody{stream}
	}
	return a.transport.RoundTrip(req)
}
