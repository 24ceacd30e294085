package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/forkpen/forkpen/internal/ident"
)

// Postgres is a PostgreSQL server that listens on a socket in its own directory, and on nothing else unless it is given an address.
type Postgres struct {
	dir, host, port string
	server          *exec.Cmd
	synced          bool
}

// StartPostgres makes a new cluster in an empty directory, and returns once it answers.
func StartPostgres(dir string) (*Postgres, error) { return StartPostgresOn(dir, "") }

// StartPostgresOn is StartPostgres with a TCP port too, on an address of the tests' namespace. Its URLs name that.
func StartPostgresOn(dir, host string) (*Postgres, error) {
	p := &Postgres{dir: dir, host: host, port: "5432"}
	if out, err := p.command("initdb", "--no-sync", "--auth=trust", "--username=forkpen", "--encoding=UTF8", "--locale=C").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, out)
	}
	if host != "" {
		ports, err := freePorts(1)
		if err != nil {
			return nil, err
		}
		p.port = ports[0]
		if err := os.WriteFile(filepath.Join(dir, "data", "pg_hba.conf"), []byte("host all all all trust\n"), 0o600); err != nil {
			return nil, err
		}
	}
	return p, p.Start()
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(Path(".cache", "postgres", "bin", name), append(args, "-D", filepath.Join(p.dir, "data"))...)
	// It refuses to run as root, so it is shown another ID.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 65534, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 65534, HostID: os.Getegid(), Size: 1}},
	}
	return cmd
}

// Start starts the server, also after Stop.
func (p *Postgres) Start() error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p.server = p.command("postgres", "-h", p.host, "-p", p.port, "-k", p.dir, "-c", fmt.Sprint("fsync=", p.synced))
	p.server.Stderr = log
	if err := p.server.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err = p.exec("SELECT 1"); err == nil {
			return nil
		}
	}
	p.Stop()
	text, _ := os.ReadFile(log.Name())
	return fmt.Errorf("PostgreSQL does not answer: %w\n%s", err, text)
}

// SyncCommits starts the server again as it would be run in earnest.
func (p *Postgres) SyncCommits() error {
	p.Stop()
	p.synced = true
	return p.Start()
}

// Stop ends the server and its connections.
func (p *Postgres) Stop() {
	_ = p.server.Process.Signal(syscall.SIGINT)
	_ = p.server.Wait()
}

func (p *Postgres) url(database string) string {
	if p.host != "" {
		return "postgres://forkpen@" + net.JoinHostPort(p.host, p.port) + "/" + database + "?sslmode=disable"
	}
	return "postgres://forkpen@/" + database + "?host=" + url.QueryEscape(p.dir)
}

func (p *Postgres) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase returns the URL of an empty database.
func (p *Postgres) NewDatabase() (string, error) {
	name := "test_" + ident.New()
	return p.url(name), p.exec("CREATE DATABASE " + name)
}
