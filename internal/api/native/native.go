// Package native serves forkpen's own Connect API. It authenticates and
// translates; every rule lives in the services below it.
package native

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/forkpen/forkpen/internal/api/web"
	"github.com/forkpen/forkpen/internal/approval"
	"github.com/forkpen/forkpen/internal/backup"
	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/chunk"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/erase"
	"github.com/forkpen/forkpen/internal/errand"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/job"
	"github.com/forkpen/forkpen/internal/micro"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
	"github.com/forkpen/forkpen/internal/volume"
	"github.com/forkpen/forkpen/internal/webhook"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

// Prefix starts the path of every call.
const Prefix = "/forkpen.v1."

// HeaderTenant says which tenant a call on the local socket is for.
const HeaderTenant = "Forkpen-Tenant"

// maxMessage bounds a request, or one message of a stream.
const maxMessage = 4 << 20

// API is the handler's configuration.
type API struct {
	Tenants   *tenant.Service
	Templates *template.Service
	Builds    *build.Service
	Jobs      *job.Service
	Micro     *micro.Service
	Sandboxes *sandbox.Service
	Volumes   *volume.Service
	Secrets   *secret.Service
	Collector *collect.Collector
	Usage     *usage.Service
	Approvals *approval.Service
	Webhooks  *webhook.Service
	Eraser    *erase.Eraser
	PublicKey receipt.PublicKey
	Backups   *backup.Maker
	Fleet     *fleet.Fleet
	Peers     Peers
	Log       *slog.Logger

	// URL is where the server listens, and Listen the address that it has bound.
	URL, Listen string
	// PreviewURL is that below which ports are, and LocalCA the certificate of its TLS, if that is our own.
	PreviewURL url.URL
	LocalCA    string
	// Quit ends the server and its keeper, once the reply has gone.
	Quit func()
	// ConsoleLink returns the address at which a browser signs in with a code.
	ConsoleLink func(code string) (string, error)

	errands errand.Desk
}

// Handler returns the handler of every path under Prefix. Its requests must have passed web.LimitStalls.
func (a *API) Handler() http.Handler {
	options := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(maxMessage),
		connect.WithCompressMinBytes(math.MaxInt), // gzip is several times slower than the link
		connect.WithCodec(strictJSON{"json"}),
		connect.WithCodec(strictJSON{"json; charset=utf-8"}),
		connect.WithInterceptors(translator{a.Log}),
	)
	mux := http.NewServeMux()
	mux.Handle(rpc.NewSandboxServiceHandler(sandboxes{a}, options))
	mux.Handle(rpc.NewCommandServiceHandler(commands{a}, options))
	mux.Handle(rpc.NewFileServiceHandler(files{a}, options, connect.WithCodec(chunk.Codec{})))
	mux.Handle(rpc.NewSnapshotServiceHandler(snapshots{a}, options))
	mux.Handle(rpc.NewVolumeServiceHandler(volumes{a}, options))
	mux.Handle(rpc.NewSupervisorServiceHandler(supervisor{a}, options))
	mux.Handle(rpc.NewNetworkServiceHandler(network{a}, options))
	mux.Handle(rpc.NewSecretServiceHandler(secrets{a}, options))
	mux.Handle(rpc.NewTemplateServiceHandler(templates{a}, options))
	mux.Handle(rpc.NewCodeServiceHandler(code{a}, options))
	mux.Handle(rpc.NewServerServiceHandler(admin{a}, options))
	mux.Handle(rpc.NewNodeServiceHandler(nodes{a}, options))
	mux.Handle(rpc.NewKeyServiceHandler(keys{a}, options))
	mux.Handle(rpc.NewTenantServiceHandler(tenants{a}, options))
	mux.Handle(rpc.NewHaltServiceHandler(halts{a}, options))
	mux.Handle(rpc.NewContractServiceHandler(contracts{a}, options))
	mux.Handle(rpc.NewApprovalServiceHandler(approvals{a}, options))
	mux.Handle(rpc.NewEvidenceServiceHandler(evidence{a}, options))
	mux.Handle(rpc.NewWebhookServiceHandler(webhooks{a}, options))
	mux.Handle(rpc.NewUsageServiceHandler(meters{a}, options))
	mux.Handle(rpc.NewJobServiceHandler(jobs{a}, options))
	mux.Handle(rpc.NewEpisodeServiceHandler(episodes{a}, options))
	mux.Handle(rpc.NewDesktopServiceHandler(desktops{a}, options))
	mux.Handle(rpc.NewConsoleServiceHandler(consoles{a}, options))
	mux.Handle(rpc.NewMicroServiceHandler(programs{a}, options, connect.WithCodec(binary{}), connect.WithReadMaxBytes(micro.MaxRequest)))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, err := a.Authenticate(r)
		limit := int64(maxMessage)
		if err == nil && strings.HasPrefix(r.URL.Path, "/"+rpc.MicroServiceName+"/") {
			limit, err = micro.MaxRequest, tenant.Authorize(p, tenant.Run, p.Tenant) // before so much is read
		}
		if err == nil && r.ContentLength > limit && !strings.Contains(r.Header.Get("Content-Type"), "+") {
			err = fault.TooLarge.Errorf("the request has %d bytes, and the limit is %d; send large data as a file", r.ContentLength, limit)
		}
		if err != nil {
			_, end := telemetry.Request(r.Context(), "native", nil)
			end("refused", telemetry.Result(err), fault.Internal.Has(err))
			Refuse(w, r, a.Log, err)
			return
		}
		if r.URL.Path == rpc.SandboxServiceConnectPortProcedure { // a connection may be quiet
			web.BodyOf(r).SetLimit(0)
		}
		if r.URL.Path == rpc.ServerServiceBackupProcedure { // nothing is freed on the disk until it is over
			w = web.LimitSlowReaders(w, 10*time.Minute)
		}
		mux.ServeHTTP(w, r.WithContext(As(r.Context(), p)))
	})
}

// Authenticate finds who sent a request: the local socket's owner, the bearer of a key, or whoever As has said.
func (a *API) Authenticate(r *http.Request) (tenant.Principal, error) {
	if p, known := r.Context().Value(principalKey{}).(tenant.Principal); known {
		return p, nil
	}
	named := r.Header.Get(HeaderTenant)
	if web.IsLocal(r.Context()) {
		return a.Tenants.LocalAs(r.Context(), named)
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	p, err := a.Tenants.Authenticate(r.Context(), strings.TrimSpace(secret))
	if err == nil && named != "" && named != p.Tenant {
		return tenant.Principal{}, fault.Denied.Errorf("the API key is tenant %s's, and cannot act for another; leave --tenant and FORKPEN_TENANT out", p.Tenant)
	}
	return p, err
}

type principalKey struct{}

// As marks a request as one whose sender has been authenticated.
func As(ctx context.Context, p tenant.Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

func caller(ctx context.Context) tenant.Principal {
	p, _ := ctx.Value(principalKey{}).(tenant.Principal)
	return p
}

func (a *API) enter(ctx context.Context, idOrName string) (*sandbox.Session, error) {
	return a.Sandboxes.Enter(ctx, caller(ctx), idOrName)
}

func mapped[From, To any](list []From, f func(From) To) (out []To) {
	for _, v := range list {
		out = append(out, f(v))
	}
	return out
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// sandboxID returns that of one that the caller reaches, or "" for none.
func (a *API) sandboxID(ctx context.Context, idOrName string) (string, error) {
	if idOrName == "" {
		return "", nil
	}
	sb, err := a.Sandboxes.Get(ctx, caller(ctx), idOrName)
	return sb.ID, err
}
