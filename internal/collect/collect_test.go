package collect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// removals notes what it is told to remove.
type removals struct {
	node.Node
	ids []string
}

func (r *removals) Remove(_ context.Context, o *nodev1.Object) error {
	r.ids = append(r.ids, o.Id)
	return nil
}

func (*removals) Status(context.Context) (*nodev1.Status, error) {
	return &nodev1.Status{Node: "n"}, nil
}

func TestFilesStayUntilTheyAreReadForTheReceipt(t *testing.T) {
	ctx := t.Context()
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	ending := func(id string, diff bool) store.Sandbox {
		sb := store.Sandbox{ID: id, Tenant: "a", Node: "n", State: store.Ending, CreatedAt: store.Now(), Disk: id + "-disk", Capture: id + "-capture"}
		sb.Contract.Evidence.Diff = diff
		tenantErr := db.EnsureTenant(ctx, "a")
		sb, err := db.AddSandbox(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "first"}}, store.Setup{}, nil)
		if err = errors.Join(tenantErr, err); err != nil {
			t.Fatal(err)
		}
		return sb
	}
	read, plain := ending("read", true), ending("plain", false)
	removed := &removals{}
	nodes, _ := fleet.Single(ctx, removed)
	c := &Collector{Store: db, Fleet: nodes, Log: slog.New(slog.DiscardHandler)}

	err = c.Release(ctx, "n", Disk(read.Disk), Capture(read.Capture), Disk(plain.Disk), Capture(plain.Capture))
	if err != nil || fmt.Sprint(removed.ids) != "[plain-disk plain-capture]" {
		t.Errorf("a sweep removed %v: %v", removed.ids, err)
	}
	removed.ids = nil
	if err := c.ReleaseSandbox(ctx, read); err != nil || fmt.Sprint(removed.ids) != "[read-capture read-disk]" {
		t.Errorf("its own end removed %v: %v", removed.ids, err)
	}
}
