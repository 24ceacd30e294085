// Package preview passes HTTP to a sandbox's ports. Each port has an origin of its
// own, PORT-ID.DOMAIN, and no credential of the server's reaches the guest.
//
// Its refusals are worded as E2B's clients expect them.
package preview

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/api/e2b/envd"
	"github.com/forkpen/forkpen/internal/api/e2b/reply"
	"github.com/forkpen/forkpen/internal/api/web"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/interpreter"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/tenant"
)

// The headers that address a sandbox where no host name does.
const (
	HeaderSandbox = "E2b-Sandbox-Id"
	HeaderPort    = "E2b-Sandbox-Port"
)

const (
	headerTraffic = "E2B-Traffic-Access-Token"
	// maxGuestHeaders bounds the headers of a guest's reply.
	maxGuestHeaders = 256 << 10
)

// A Proxy is the handler's configuration.
type Proxy struct {
	Tenants   *tenant.Service
	Sandboxes *sandbox.Service
	Log       *slog.Logger
	// StallTimeout is how long a client may send nothing of its request.
	StallTimeout time.Duration
}

// An Address is a port of a sandbox.
type Address struct {
	Sandbox string
	Port    uint32
	// ByHost says that the request has an origin of the sandbox's own.
	ByHost bool
}

// A guest that breaks off its reply must not be able to fill the server's log.
var discard = log.New(io.Discard, "", 0)

const maxCell = 32 << 20

// announceCell puts the code in a request's body in the evidence, and leaves the body to be read again.
func announceCell(r *http.Request, session *sandbox.Session) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxCell+1))
	if err != nil {
		return fault.Invalid.Errorf("the request broke off: %w", err)
	} else if len(body) > maxCell {
		return fault.TooLarge.Errorf("a cell may have %d MiB; send large data as a file", maxCell>>20)
	}
	web.BodyOf(r).Replay(body)
	code, env := cellOf(body)
	return session.AnnounceCode(r.Context(), code, env)
}

// cellOf takes the whole body for the code if it finds none.
func cellOf(body []byte) (code string, env map[string]string) {
	// Into a map, since a struct would also take "CODE", which the interpreter does not.
	var fields map[string]json.RawMessage
	code = string(body)
	if json.Unmarshal(body, &fields) == nil {
		_, _ = json.Unmarshal(fields["code"], &code), json.Unmarshal(fields["env_vars"], &env)
	}
	return code, env
}

// Serve passes a request to a port, on a connection of its own. It must have passed web.LimitStalls.
func (a *Proxy) Serve(w http.ResponseWriter, r *http.Request, to Address) {
	body := web.BodyOf(r)
	refuse := func(err error) {
		switch {
		case fault.Denied.Has(err):
			err = &reply.Error{Code: http.StatusForbidden, Message: err.Error() + "; `forkpen preview` gives a link, and the token goes in " + headerTraffic, Sandbox: to.Sandbox}
		case fault.Busy.Has(err), fault.RetryAfter(err) > 0:
		case reply.IsGone(err), errors.Is(a.Sandboxes.Alive(context.WithoutCancel(r.Context()), to.Sandbox), sandbox.ErrNotRunning):
			err = reply.Gone(to.Sandbox)
		case fault.NotFound.Has(err): // clients look for these words too
			err = &reply.Error{Code: http.StatusBadGateway, Message: "The sandbox is running but port is not open", Sandbox: to.Sandbox, Port: to.Port}
		default:
			err = &reply.Error{Code: http.StatusBadGateway, Message: "The port gave no HTTP reply", Sandbox: to.Sandbox, Port: to.Port}
		}
		web.GiveUpOnBody(w, r)
		w.Header().Set("Access-Control-Allow-Origin", "*")
		reply.Fail(w, r, a.Log, err)
	}
	shared, query, answered := a.takeShare(w, r, to)
	if answered {
		return
	}
	// Public ports are open to anyone who knows the sandbox's ID, and running code must not be.
	if to.Port == interpreter.Port && path.Clean(r.URL.Path) == interpreter.ExecutePath {
		session, err := a.Sandboxes.EnterWithToken(r.Context(), to.Sandbox, tenant.Bearing(r.Header.Get(envd.HeaderToken)))
		if err == nil && r.Method == http.MethodPost {
			if err = announceCell(r, session); err != nil && !reply.IsGone(err) {
				reply.Fail(w, r, a.Log, err)
				return
			}
		}
		if fault.Unauthenticated.Has(err) {
			web.GiveUpOnBody(w, r)
			reply.Fail(w, r, a.Log, err)
			return
		} else if err != nil {
			refuse(err)
			return
		}
	}
	stream, terms, err := a.Sandboxes.Ingress(r.Context(), to.Sandbox, to.Port, r.Header.Get(headerTraffic), shared)
	if err != nil {
		refuse(err)
		return
	}
	defer stream.Close()
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	body.SetLimit(10 * a.StallTimeout)                   // the guest's own server may expect pauses

	(&httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:         func(context.Context, string, string) (net.Conn, error) { return guestConn{stream, body}, nil },
			TLSClientConfig:     &tls.Config{InsecureSkipVerify: true, ServerName: "localhost"}, //nolint:gosec // the link says who the guest is
			TLSHandshakeTimeout: a.StallTimeout,
			DisableKeepAlives:   true, DisableCompression: true, MaxResponseHeaderBytes: maxGuestHeaders,
		},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetXForwarded()
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "guest", query
			if slices.Contains(terms.HTTPSPorts, int(to.Port)) {
				p.Out.URL.Scheme = "https"
			}
			if terms.Host != "" {
				p.Out.Host = strings.ReplaceAll(terms.Host, "${PORT}", fmt.Sprint(to.Port))
			}
			dropShareCookie(p.Out.Header)
			for _, name := range []string{HeaderSandbox, HeaderPort, headerTraffic} {
				p.Out.Header.Del(name)
			}
			for _, name := range []string{envd.HeaderToken, "Authorization", "X-API-Key"} {
				if slices.ContainsFunc(p.In.Header.Values(name), func(v string) bool {
					v = strings.TrimSpace(v[strings.IndexByte(v, ' ')+1:])
					return a.Sandboxes.IsToken(to.Sandbox, v) || a.Tenants.Knows(r.Context(), v)
				}) {
					p.Out.Header.Del(name)
				}
			}
		},
		ModifyResponse: func(res *http.Response) error {
			confineCookies(res.Header)
			if !to.ByHost {
				// This origin is the API's, and every other sandbox's. A browser
				// must not run the reply there, or keep anything of it.
				res.Header.Add("Content-Security-Policy", "sandbox")
				res.Header.Set("Cache-Control", "no-store")
				res.Header.Del("Set-Cookie")
			}
			return nil
		},
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, err error) { refuse(err) },
		ErrorLog:      discard,
		FlushInterval: -1,
	}).ServeHTTP(w, r)
}

// A guestConn ends the client's request when it is closed, or the proxy would
// go on waiting for more to send to a guest that has gone.
type guestConn struct {
	net.Conn
	request io.Closer
}

func (c guestConn) Close() error { return errors.Join(c.Conn.Close(), c.request.Close()) }
