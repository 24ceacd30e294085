package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/store"
)

// An Inspector gives read a tar archive of the upper layer of a sandbox's files. Each call has the same files, in any order.
type Inspector func(read func(io.Reader) error) error

// Collect reads a sandbox's files before they go, and keeps what its contract asks for. It may be repeated.
// What cannot be read is in the receipt as unavailable. An error means that nothing is kept, and that it is worth trying again.
func (s *Service) Collect(ctx context.Context, sb store.Sandbox, inspect Inspector) error {
	if _, err := s.Store.Findings(ctx, sb.ID); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	lease := s.Templates.Lease(sb.Tenant)
	defer lease.Close()
	// A sparse file comes out in full.
	keep := func(d *blob.Draft) error { _, _, err := lease.Commit(ctx, d); return err }
	blank := scan{trust: s.Trust, asked: sb.Contract.Evidence, blobs: s.Templates.Blobs, keep: keep, room: 2*int64(sb.Contract.Resources.Disk) + int64(contract.GiB)}
	if err := s.Tenants.CheckStorage(ctx, sb.Tenant, sb.Lineage); err != nil {
		blank.full = err.Error()
	}
	if image, err := s.Templates.Blobs.Open(ctx, sb.Image); passing(err) {
		return err
	} else if err == nil {
		defer image.Close()
		if root, err := erofs.Open(image); err == nil {
			blank.template = root
		}
	}
	found := blank
	err := inspect(found.read)
	if err != nil && ctx.Err() == nil && sb.Disk+sb.LastCapture() != "" { // its files outlast a reader that was killed
		found = blank
		err = inspect(found.read)
	}
	// A file's content comes with the first of its names, which did not say that a later one is an artifact's.
	if again := blank; err == nil && len(found.missed) > 0 {
		if again.earlier = &found; inspect(again.read) == nil {
			return s.Store.AddFindings(context.WithoutCancel(ctx), sb, again.findings(nil))
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err() // the next server does it
	} else if passing(err) && ctx.Err() == nil {
		return err
	}
	return s.Store.AddFindings(context.WithoutCancel(ctx), sb, found.findings(err))
}

// passing reports whether an error is that of a part of a cluster which is away for now.
func passing(err error) bool { return fault.RetryAfter(err) > 0 }

// unread returns the findings of a sandbox of whose files nothing is known.
func unread(why string) store.Findings {
	return store.Findings{Changes: receipt.Unknown[receipt.Changes](why), Artifacts: receipt.Unknown[[]receipt.File](why)}
}

func (s *scan) findings(err error) store.Findings {
	byPath := func(a, b receipt.File) int { return strings.Compare(a.Path, b.Path) }
	slices.SortFunc(s.changes.Files, byPath)
	slices.SortFunc(s.artifacts, byPath)
	f := store.Findings{Changes: receipt.Observed(s.changes), Artifacts: receipt.Observed(append([]receipt.File{}, s.artifacts...))}
	if listed := len(s.changes.Files); s.changes.Total > int64(listed) {
		f.Changes.Why = fmt.Sprintf("only %d are listed", listed)
	}
	if s.leftOut > 0 {
		f.Artifacts.Why = fmt.Sprintf("%d more were not kept: %s", s.leftOut, s.why)
	}
	if err == nil {
		return f
	}
	why := plain.Short(err.Error(), 300)
	if s.entries == 0 {
		return unread(why)
	}
	for _, text := range []*string{&f.Changes.Why, &f.Artifacts.Why} {
		*text = strings.TrimPrefix(*text+"; there may be more, since reading broke off: "+why, "; ")
	}
	return f
}
