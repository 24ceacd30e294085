package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/version"
)

// startTracing sends spans only if --otlp-endpoint is set. OTEL_* variables add
// headers and sampling, and never turn it on: a server inherits them from whoever first ran the CLI.
func startTracing(ctx context.Context, config Config, log *slog.Logger) (stop func(), _ error) {
	if config.OTLPEndpoint == "" {
		return func() {}, nil
	}
	u, _ := url.Parse(config.OTLPEndpoint) // it has been checked
	if !strings.HasSuffix(u.Path, "/v1/traces") {
		u = u.JoinPath("v1", "traces")
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(u.String()))
	if err != nil {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("send traces", "err", err) }))
	host, _ := os.Hostname()
	about, _ := resource.New(ctx, resource.WithAttributes( // it has what it could read
		attribute.String("service.name", "forkpen"), attribute.String("service.version", version.Version), attribute.String("host.name", host),
	), resource.WithFromEnv())
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // a collector that is down must not hold up a restart
	}, nil
}

func metricsOf(log *slog.Logger, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(telemetry.Collectors()...)
	registry.MustRegister(append(more, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)})
}

// metrics serves Prometheus's text. That is of every tenant together, so only the operator's own may have it.
func metrics(api *native.API) http.Handler {
	serve := metricsOf(api.Log, gauges{api.Sandboxes, api.Fleet})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, err := api.Authenticate(r)
		if err = cmp.Or(err, tenant.AuthorizeMade(p, tenant.Read, tenant.Default, "")); err == nil {
			serve.ServeHTTP(w, r)
		} else if fault.Unauthenticated.Has(err) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "metrics need an API key, as Authorization: Bearer KEY; `forkpen key create` makes one", http.StatusUnauthorized)
		} else if errors.Is(err, tenant.ErrHidden) || fault.Denied.Has(err) {
			http.Error(w, "metrics need a key of the tenant default that is not confined", http.StatusForbidden)
		} else {
			http.Error(w, "the key cannot be checked just now", http.StatusServiceUnavailable)
		}
	})
}

// gauges are read when they are asked for.
type gauges struct {
	sandboxes *sandbox.Service
	fleet     *fleet.Fleet
}

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("forkpen_"+name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	gauge("build_info", "Always 1.", 1, prometheus.Labels{"version": version.Version})
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	counts, countErr := g.sandboxes.Census(ctx)
	for state, n := range counts {
		gauge("sandboxes", "Sandboxes that have not ended, by state.", n, prometheus.Labels{"state": string(state)})
	}
	for state, n := range g.fleet.Census() {
		gauge("nodes", "A cluster's nodes, by state.", n, prometheus.Labels{"state": state})
	}
	s, err := g.sandboxes.Status(ctx, tenant.Local)
	if err == nil {
		gauge("sandboxes_max", "The most that may be awake at once.", s.MaxSandboxes, nil)
		gauge("creates_queued", "Creates that wait for room.", s.Queued, nil)
		gauge("pool_guests", "Warm guests that wait for a create.", s.Pooled, nil)
		gauge("limits_enforced", "1 if CPU and memory limits are.", map[bool]int64{true: 1}[s.LimitsEnforced], nil)
		gauge("memory_free_bytes", "How much more memory sandboxes could take.", s.MemoryFree, nil)
		gauge("gpus", "GPUs that sandboxes may be given.", s.Gpus, nil)
		gauge("gpus_free", "Those of them that no sandbox has.", s.GpusFree, nil)
		gauge("disk_free_bytes", "Free on the disk that the home is on.", s.DiskFree, nil)
		gauge("disk_size_bytes", "The size of that disk.", s.DiskSize, nil)
		gauge("warnings", "How many warnings /health has.", int64(len(s.Warnings)), nil)
	}
	if err = cmp.Or(err, countErr); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
}
