package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/backup"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/store"
)

// restoringName is in a home from the first byte of a restore to its last.
const restoringName = "restoring"

// Restore reads a backup into an empty home. After an error that is empty again.
func Restore(ctx context.Context, config Config, r *backup.Reader) error {
	if err := checkFormat(r.Format, "the backup"); err != nil {
		return err
	}
	h := config.Home
	lock, err := lockHome(h)
	if errors.Is(err, ErrRunning) {
		return notEmpty(h)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if !halfRestored(h) && len(contents(h)) > 0 {
		return notEmpty(h)
	}
	if err := hostfs.WriteFile(h.Path(restoringName), nil, 0o600); err != nil {
		return err
	}
	if err = emptyHome(ctx, config); err == nil {
		err = fill(ctx, config, r)
	}
	if err != nil {
		if cleanErr := emptyHome(context.WithoutCancel(ctx), config); cleanErr != nil {
			return errors.Join(err, cleanErr)
		}
	}
	return cmp.Or(err, os.Remove(h.Path(restoringName)), hostfs.Sync(string(h)))
}

func notEmpty(h home.Home) error {
	return fmt.Errorf("%s is not empty, and a backup goes only into an empty home; run `forkpen shutdown` and move that directory aside, or set FORKPEN_HOME to a new one", h)
}

func halfRestored(h home.Home) bool {
	_, err := os.Stat(h.Path(restoringName))
	return err == nil
}

// contents returns the names in a home, but for those that an empty one may have.
func contents(h home.Home) (names []string) {
	entries, _ := os.ReadDir(string(h))
	for _, e := range entries {
		if !slices.Contains([]string{lockName, "lost+found", restoringName, kernelName}, e.Name()) && !strings.HasPrefix(e.Name(), "server.log") {
			names = append(names, e.Name())
		}
	}
	return names
}

// withDisks gives work the home's disks, under a keeper that has ended when it returns.
func withDisks(ctx context.Context, config Config, work func(*disk.Disks) error) error {
	_, agent, err := findPrograms()
	if err = cmp.Or(err, os.MkdirAll(nodeDir(config.Home), 0o700)); err != nil {
		return err
	}
	k := keeper.NewClient(nodeDir(config.Home))
	disks, err := disk.Open(disk.Config{Dir: config.Home.Path("disks"), Keeper: k, Steward: agent, Log: config.logger()})
	if err != nil {
		return err
	}
	err = work(disks)
	disks.Close()
	return cmp.Or(err, k.Quit(context.WithoutCancel(ctx)))
}

func fill(ctx context.Context, config Config, r *backup.Reader) error {
	h := config.Home
	return withDisks(ctx, config, func(disks *disk.Disks) error {
		records, err := r.Unpack(ctx, h, disks, databaseName)
		if err != nil {
			return err
		}
		if err = claimFormat(h); err == nil && config.Database != "" {
			err = moveRecords(ctx, records, config)
		}
		if err = cmp.Or(err, records.Close()); err == nil && config.Database != "" {
			err = errors.Join(os.Remove(h.Path(databaseName)), os.RemoveAll(h.Path(databaseName+"-reserve")))
		}
		dir, openErr := os.Open(string(h))
		if err = cmp.Or(err, openErr); openErr != nil {
			return err
		}
		defer dir.Close()
		return cmp.Or(err, unix.Syncfs(int(dir.Fd())))
	})
}

func moveRecords(ctx context.Context, records *store.Store, config Config) error {
	db, err := store.Open(ctx, config.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	if err = records.CopyTo(ctx, db); errors.Is(err, store.ErrExists) {
		return fmt.Errorf("the database of %s has records already; restore into a new one", config.origin("database"))
	}
	return err
}

// emptyHome removes what a restore has made.
func emptyHome(ctx context.Context, config Config) (err error) {
	if entries, _ := os.ReadDir(config.Home.Path("disks")); len(entries) > 0 {
		err = withDisks(ctx, config, func(disks *disk.Disks) error {
			ids, err := disks.List()
			for _, id := range ids {
				err = errors.Join(err, disks.Remove(ctx, id))
			}
			return err
		})
	}
	for _, name := range contents(config.Home) {
		if err == nil {
			err = os.RemoveAll(config.Home.Path(name))
		}
	}
	return err
}
