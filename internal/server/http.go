package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/api/console"
	"github.com/forkpen/forkpen/internal/api/e2b"
	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/api/web"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/sandbox"
)

const headerTimeout = 30 * time.Second

// front is the server's two listeners. Connections wait there until serve.
type front struct {
	tcp, local net.Listener
	url        string
	previewURL url.URL
	bound      string
	certificates
	socket string
	log    *slog.Logger
}

func listen(config Config, log *slog.Logger) (*front, error) {
	secured, err := openTLS(config, log)
	if err != nil {
		return nil, err
	}
	tcp, err := net.Listen("tcp", config.Listen)
	if errors.Is(err, syscall.EADDRINUSE) && config.AnyPort && config.Listen == DefaultListen {
		tcp, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give %s another HOST:PORT", err, config.origin("listen"))
	}
	local, err := hostfs.Listen("unix", config.Home.Socket())
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	_ = os.Chmod(config.Home.Socket(), 0o600) // each caller is checked too

	address := *tcp.Addr().(*net.TCPAddr)
	if !address.IP.IsLoopback() && !config.publicTLS() {
		log.Warn("listening beyond this machine with no --tls-cert or --acme: a client that uses http:// sends keys and files in the clear", "address", address.String())
	}
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	previewURL := url.URL{Scheme: "http", Host: contract.CleanHost(config.Domain)}
	usualPort := ":80"
	if config.publicTLS() || previewURL.Port() == "443" {
		previewURL.Scheme, usualPort = "https", ":443"
	}
	if previewURL.Port() == "" {
		previewURL.Host += fmt.Sprint(":", address.Port)
	}
	previewURL.Host = strings.TrimSuffix(previewURL.Host, usualPort)
	tcp = &eitherListener{Listener: tcp, tls: secured.tls, onlyTLS: config.publicTLS(), accepted: make(chan accepted), closed: make(chan struct{})}
	return &front{tcp: tcp, local: local, previewURL: previewURL, certificates: secured, bound: tcp.Addr().String(), url: "http://" + address.String(), socket: config.Home.Socket(), log: log}, nil
}

func (f *front) close() {
	_ = os.Remove(f.socket)
	_, _ = f.tcp.Close(), f.local.Close()
}

// serve returns when ctx ends or quit is closed, once no handler runs. Calls under way have a second more than the grace.
func (f *front) serve(ctx context.Context, handler http.Handler, quit <-chan struct{}, grace time.Duration) error {
	s := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ctx.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnContext:       markOwner,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(f.log.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
		// Over ssh all calls share a connection, which a few stalled uploads must not fill.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: 4<<20 - 1},
	}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetHTTP2(true)
	s.Protocols.SetUnencryptedHTTP2(true)

	stop, failed := track(s), make(chan error, 2)
	go func() { failed <- s.Serve(f.tcp) }()
	go func() { failed <- s.Serve(f.local) }()
	if f.acme != nil {
		go f.acme.Run(s.BaseContext(nil)) // once we answer, since the authority calls back
	}
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-quit:
	}

	// A call that is sent on a connection as that is closed fails. So busy clients first get a moment to go to another replica.
	notice := min(grace, time.Second)
	time.Sleep(notice)
	stop(grace - notice + time.Second)
	f.log.Info("stopped serving")
	return err
}

// track returns what stops a server, and waits until no handler runs. Short calls may finish
// within the grace. Streams are then cut, and their clients attach to the next server.
func track(s *http.Server) (stop func(grace time.Duration)) {
	var serving sync.RWMutex // read-locked by each handler
	handler := s.Handler
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !serving.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer serving.RUnlock()
		handler.ServeHTTP(w, r)
	})
	requests, cut := context.WithCancel(context.Background())
	s.BaseContext = func(net.Listener) context.Context { return requests }
	return func(grace time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = s.Shutdown(ctx)
		_ = s.Close()
		cut()
		serving.Lock() // never released: no handler may run again
	}
}

// markOwner spares our own user and root the key, on the local socket.
func markOwner(ctx context.Context, conn net.Conn) context.Context {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	var peer *unix.Ucred
	if raw, err := local.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = cred
			}
		})
	}
	if peer != nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
		return web.WithLocal(ctx)
	}
	return ctx
}

// routes gives the console all of its own host name, and E2B's door the first look at the rest, since traffic for a sandbox may have any path.
func routes(api *native.API, compatible *e2b.API) http.Handler {
	own, gauges, sandboxes := api.Handler(), metrics(api), api.Sandboxes
	pages := &console.Console{Tenants: api.Tenants, Sandboxes: sandboxes, API: own, Server: api.PreviewURL, StallTimeout: compatible.StallTimeout, Log: api.Log}
	api.ConsoleLink = pages.Link
	rest := compatible.Handler(func(r *http.Request) http.Handler {
		switch {
		case strings.HasPrefix(r.URL.Path, native.Prefix):
			return own
		case r.URL.Path == "/metrics":
			return gauges
		case r.URL.Path == "/health":
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { health(w, r, sandboxes) })
		}
		return nil
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pages.Claims(r) {
			pages.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	})
}

func health(w http.ResponseWriter, r *http.Request, sandboxes *sandbox.Service) {
	warnings, err := sandboxes.Health(r.Context())
	if err != nil {
		http.Error(w, "the node does not answer", http.StatusServiceUnavailable)
		return
	}
	reply := struct {
		Status   string   `json:"status"`
		Warnings []string `json:"warnings,omitempty"`
	}{"ok", warnings}
	if len(reply.Warnings) > 0 {
		reply.Status = "warning"
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}
