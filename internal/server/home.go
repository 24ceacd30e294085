package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/store"
)

// ErrRunning says that a home has a server already.
var ErrRunning = errors.New("a server is already running")

const (
	databaseName = "forkpen.db"
	// installationName has the ID of the database whose records name what a home holds.
	installationName = "database.id"
	lockName         = "server.lock"
)

func nodeDir(h home.Home) string { return h.Path("node") }

// prepareHome makes the home, and checks that nobody else can change it and that it is ours to read.
func prepareHome(h home.Home) error {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return fmt.Errorf("make forkpen's home: %w; set FORKPEN_HOME to a directory that you can write", err)
	}
	info, err := os.Stat(string(h))
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("forkpen's home %s belongs to user %d; run as that user, or set FORKPEN_HOME to a directory of your own", h, owner)
	}
	if info.Mode()&0o022 != 0 {
		return fmt.Errorf("others can write to forkpen's home %s; run `chmod go-w` on it, or set FORKPEN_HOME to a directory of its own", h)
	}
	_, err = readFormat(h)
	return err
}

func lockHome(h home.Home) (*os.File, error) {
	if err := prepareHome(h); err != nil {
		return nil, err
	}
	lock, err := hostfs.Lock(h.Path(lockName))
	if errors.Is(err, hostfs.ErrLocked) {
		return nil, fmt.Errorf("%w for %s; use it, or send SIGTERM to the process that `forkpen status` names, which leaves its sandboxes running", ErrRunning, h)
	}
	return lock, err
}

// beside returns the path of a binary that is installed with this one.
func beside(name string) string {
	self, _ := os.Executable() // or else it is said to be missing from the root
	return filepath.Join("/", filepath.Dir(self), name)
}

// findPrograms finds the two binaries that every sandbox needs.
func findPrograms() (runtime, agent string, err error) {
	runtime, agent = beside("forkpen-runtime"), beside("forkpen-guest")
	for _, path := range []string{runtime, agent} {
		if _, err := os.Stat(path); err != nil {
			return "", "", fmt.Errorf("%s is missing; forkpen's binaries belong in one directory, where `make install` puts them", path)
		}
	}
	return runtime, agent, nil
}

// openStore refuses a database that is not the home's own. To the collector,
// all that the home holds would look like garbage.
func openStore(ctx context.Context, config Config) (_ *store.Store, err error) {
	if config.Cluster != "" && config.Database == "" {
		return nil, fmt.Errorf("%s is needed by a replica, whose records are in PostgreSQL", config.origin("database"))
	} else if err := claimFormat(config.Home); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, config.database())
	if err != nil && config.Database != "" {
		return nil, config.about("database", err)
	} else if err != nil {
		return nil, err
	}
	var known []byte
	id, err := db.Installation(ctx)
	if err == nil {
		known, err = hostfs.ReadOrCreate(config.Home.Path(installationName), func() ([]byte, error) { return []byte(id), nil })
	}
	if err == nil && string(known) != id {
		err = fmt.Errorf("the records of %s are in another database; give that one with --database or FORKPEN_DATABASE, or use a new home", config.Home)
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

func (c Config) database() string { return cmp.Or(c.Database, c.Home.Path(databaseName)) }
