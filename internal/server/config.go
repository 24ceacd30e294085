package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dialer"
	"github.com/forkpen/forkpen/internal/driver/qemu"
	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/preset"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/store"
)

// DefaultListen is the usual address of a server.
const DefaultListen = "127.0.0.1:7411"

// Config is a server's settings.
type Config struct {
	ClusterConfig
	Home   home.Home
	Listen string
	// AnyPort allows another port if Listen is the default and is taken.
	AnyPort  bool
	NoLimits bool
	// Database is a PostgreSQL URL, or empty for SQLite in the home.
	Database          string
	AllowMount        []string
	folders           []node.Folder // as AllowMount says
	WithdrawnRuntimes []string

	AllowPrivate, Presets, UpstreamCAs   []string
	NameServer, UpstreamProxy, SecretKey string
	Domain, TLSCert, TLSKey              string
	ACME, ACMEEmail, ACMEDNSHook         string

	gpus gpu.Config
	vms  qemu.Config

	Ceiling, RateCard string
	ceiling           *contract.Contract
	rateCard          rates.Card

	MaxSandboxes, MaxQueue int
	MaxTrials              int
	QueueTimeout           time.Duration
	PoolSize               int
	PoolIdle, MicroIdle    time.Duration
	StallTimeout           time.Duration
	CacheSize              string
	cacheSize              contract.Size
	DiskWarning            string
	diskWarning            contract.Size

	LogLevel     slog.Level
	LogFormat    string
	OTLPEndpoint string

	flags *pflag.FlagSet
	// file is the configuration file that was read, and origins say where each setting that was given is from.
	file    string
	origins map[string]string
}

// Flags returns a flag for each setting, with its default.
func (c *Config) Flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	f.StringVar(&c.Listen, "listen", DefaultListen, "the `address` that carries every API")
	f.BoolVar(&c.NoLimits, "no-limits", false, "start even if CPU and memory limits cannot be enforced here")
	f.StringVar(&c.Database, "database", "", "keep the records in the PostgreSQL database at this `URL` (default: SQLite, in the home)")
	f.StringSliceVar(&c.AllowMount, "allow-mount", nil, "let sandboxes mount this `directory`, or any below it: read-only, or with :rw after it for writing too")
	f.StringSliceVar(&c.WithdrawnRuntimes, "withdraw-runtime", nil, "restore no memory that was saved under the runtime with this `ID`, which forkpen du shows")
	f.StringSliceVar(&c.AllowPrivate, "allow-private", nil, "let sandboxes be allowed this exact `HOST:PORT`, though it is private; they know localhost as "+dialer.HostName)
	f.StringSliceVar(&c.Presets, "preset", nil, "give a preset this registry, as `NAME=URL`, in place of this machine's settings")
	f.StringVar(&c.NameServer, "dns", "", "look sandboxes' names up at this `address` (default: as this machine does)")
	f.StringVar(&c.UpstreamProxy, "upstream-proxy", "", "send sandboxes' traffic through the HTTP or SOCKS5 proxy at this `URL`")
	f.StringSliceVar(&c.UpstreamCAs, "upstream-ca", nil, "have the gateway and the sandboxes trust the certificates in this PEM `file` too")
	f.StringVar(&c.SecretKey, "secret-key", "", "the `file` with the key that secrets are encrypted under (default: secret.key in the home)")
	f.StringVar(&c.Domain, "domain", "localhost", "the `name` below which previews are, with :PORT if clients use another than --listen's")
	f.StringVar(&c.TLSCert, "tls-cert", "", "serve TLS with the certificates in this PEM `file` (default: from a local CA)")
	f.StringVar(&c.TLSKey, "tls-key", "", "the PEM `file` with their key")
	f.StringVar(&c.ACME, "acme", "", "get the domain's certificate from the ACME directory at this `URL`, or from letsencrypt, and agree to that CA's terms")
	f.StringVar(&c.ACMEEmail, "acme-email", "", "the `address` at which that CA can reach you")
	f.StringVar(&c.ACMEDNSHook, "acme-dns-hook", "", "a `program` that sets TXT records, so that the certificate covers previews too")
	f.StringVar(&c.Ceiling, "ceiling", "", "hold every tenant's sandboxes under the contract in this `file`")
	f.StringVar(&c.RateCard, "rate-card", "e2b", "count budgets of cost under the card of this `name`, or in this file")
	f.IntVar(&c.MaxSandboxes, "max-sandboxes", 0, "the most sandboxes at once (default: one for each 40 MiB of memory)")
	f.IntVar(&c.MaxQueue, "max-queue", 1000, "the most creates that may wait for room")
	f.DurationVar(&c.QueueTimeout, "queue-timeout", 45*time.Second, "how long a create may wait for room")
	f.IntVar(&c.MaxTrials, "max-trials", 0, "the most trials at once, of all jobs (default: 16 for each core, and at most half of the sandboxes; for a replica, 128)")
	f.IntVar(&c.PoolSize, "pool-size", 8, "the most warm guests for one template and size; 0 turns pools off")
	f.DurationVar(&c.PoolIdle, "pool-idle", 5*time.Minute, "empty a pool that is not used for this long")
	f.DurationVar(&c.MicroIdle, "micro-idle", 2*time.Minute, "end the micro runtime's workers and MCP servers that are not used for this long")
	f.StringVar(&c.CacheSize, "cache-size", "20GiB", "keep the builds' cache, and builds that have no tag, within this `size`")
	f.StringVar(&c.DiskWarning, "disk-warning", "", "have health warn when less than this `size` is free (default: 5% of the disk, from 2GiB to 10GiB)")
	f.DurationVar(&c.StallTimeout, "stall-timeout", time.Minute, "fail a request that sends nothing for this long")
	f.TextVar(&c.LogLevel, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	f.StringVar(&c.LogFormat, "log-format", "text", "the `format` of the log: text or json")
	f.StringVar(&c.OTLPEndpoint, "otlp-endpoint", "", "send traces to the OpenTelemetry collector at this `URL`, such as http://localhost:4318")
	c.addFlags(f)
	c.gpuFlags(f)
	c.vmFlags(f)
	f.BoolVar(&c.AnyPort, "any-port", false, "")
	_ = f.MarkHidden("any-port")
	c.flags = f
	return f
}

// check finds all that is wrong with the settings, short of using the home or the network.
func (c *Config) check() error {
	return cmp.Or(c.checkRanges(), c.checkSizes(), c.checkFolders(), c.checkGPUs(), c.checkVMs(), c.checkAddresses(), c.checkTLS(), c.checkCluster(), c.readTerms(), second(wayOut(c)), second(c.presets(func() string { return "" })))
}

func second[T any](_ T, err error) error { return err }

func (c *Config) checkRanges() error {
	for name, n := range map[string]int64{
		"max-sandboxes": int64(c.MaxSandboxes), "max-queue": int64(c.MaxQueue), "pool-size": int64(c.PoolSize), "queue-timeout": int64(c.QueueTimeout),
		"max-trials": int64(c.MaxTrials),
	} {
		if n < 0 {
			return fmt.Errorf("%s cannot be negative", c.origin(name))
		}
	}
	for name, d := range map[string]time.Duration{"pool-idle": c.PoolIdle, "micro-idle": c.MicroIdle, "stall-timeout": c.StallTimeout} {
		if d < time.Second {
			return fmt.Errorf("%s is at least 1s", c.origin(name))
		}
	}
	if c.LogFormat != "text" && c.LogFormat != "json" {
		return fmt.Errorf("%s is text or json, not %q", c.origin("log-format"), c.LogFormat)
	}
	return nil
}

func (c *Config) checkSizes() (err error) {
	if c.cacheSize, err = contract.ParseSize(c.CacheSize); err != nil {
		return fmt.Errorf("%s: %w", c.origin("cache-size"), err)
	}
	if c.DiskWarning != "" {
		if c.diskWarning, err = contract.ParseSize(c.DiskWarning); err != nil {
			return fmt.Errorf("%s: %w", c.origin("disk-warning"), err)
		}
	}
	return nil
}

func (c *Config) checkFolders() (err error) {
	if c.SecretKey != "" {
		if c.SecretKey, err = filepath.Abs(c.SecretKey); err != nil {
			return err
		}
	}
	for _, entry := range c.AllowMount {
		path, writable := strings.CutSuffix(entry, ":rw")
		if info, err := os.Stat(path); err != nil || !info.IsDir() || !filepath.IsAbs(path) {
			return fmt.Errorf("%s takes the absolute path of a directory, and %q is not one", c.origin("allow-mount"), path)
		}
		c.folders = append(c.folders, node.Folder{Path: filepath.Clean(path), Writable: writable})
	}
	return nil
}

func (c *Config) checkAddresses() error {
	_, port, err := net.SplitHostPort(c.Listen)
	switch {
	case err != nil || second(strconv.ParseUint(port, 10, 16)) != nil:
		return fmt.Errorf("%s takes HOST:PORT, such as %s or 0.0.0.0:7411, not %q", c.origin("listen"), DefaultListen, c.Listen)
	case !contract.IsHostName(c.domainName()):
		return fmt.Errorf("%s takes a host name, such as sandboxes.example.com, and %q is none", c.origin("domain"), c.Domain)
	case c.Database != "" && !store.IsURL(c.Database):
		return fmt.Errorf("%s takes a URL that starts with postgres://", c.origin("database"))
	case c.OTLPEndpoint != "" && !isURL(c.OTLPEndpoint, "http", "https"):
		return fmt.Errorf("%s takes a URL such as http://localhost:4318", c.origin("otlp-endpoint"))
	}
	return nil
}

func (c *Config) readTerms() (err error) {
	if c.rateCard, err = rates.Find(c.RateCard); err != nil {
		return fmt.Errorf("%s: %w", c.origin("rate-card"), err)
	} else if c.Ceiling == "" {
		return nil
	}
	data, err := os.ReadFile(c.Ceiling)
	if c.ceiling = new(contract.Contract); err == nil {
		*c.ceiling, err = contract.ParseCeiling(c.Ceiling, data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.origin("ceiling"), err)
	}
	return nil
}

func isURL(text string, schemes ...string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && slices.Contains(schemes, u.Scheme)
}

func (c *Config) presets(sources func() string) (*preset.Presets, error) {
	presets, err := preset.New(preset.Local(sources), c.Presets)
	if err != nil {
		err = fmt.Errorf("%s: %w", c.origin("preset"), err)
	}
	return presets, err
}

func (c *Config) domainName() string {
	return contract.CleanHost((&url.URL{Host: c.Domain}).Hostname())
}

func (c *Config) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
