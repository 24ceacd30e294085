package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
)

// A Reader is a backup whose header has been read.
type Reader struct {
	Header
	// Notes say what Unpack made otherwise than it was, and Failures what it left out.
	Notes, Failures []string

	zstd *zstd.Decoder
	tar  *tar.Reader
}

// Open reads the header. The caller must Close the Reader.
func Open(from io.Reader) (*Reader, error) {
	z, err := zstd.NewReader(from)
	if err != nil {
		return nil, err
	}
	r := &Reader{zstd: z, tar: tar.NewReader(z)}
	switch first, readErr := r.tar.Next(); {
	case readErr != nil || first.Name != headerName || json.NewDecoder(io.LimitReader(r.tar, 1<<20)).Decode(&r.Header) != nil:
		err = errors.New("that is not a file that `forkpen backup` wrote, or its start is damaged")
	case r.Version > version:
		err = fmt.Errorf("the backup is in format %d, and this forkpen reads up to %d; run a newer one", r.Version, version)
	case r.Arch != runtime.GOARCH:
		err = fmt.Errorf("the backup is of a server on %.20q, whose templates do not run on %s; restore it on such a machine", r.Arch, runtime.GOARCH)
	default:
		return r, nil
	}
	z.Close()
	return nil, err
}

// Close frees the Reader.
func (r *Reader) Close() { r.zstd.Close() }

func damaged(err error) error {
	return fault.Damaged.Errorf("the backup is cut short or damaged (%v); copy it again, or use another", err)
}

// Unpack fills a home, and makes its disks. It returns the records, which are
// open and in the home's file of that name. After an error the home is no use.
func (r *Reader) Unpack(ctx context.Context, h home.Home, disks *disk.Disks, records string) (_ *store.Store, err error) {
	root, err := os.OpenRoot(string(h))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	made, hasRecords := map[string]madeDisk{}, false
	for ended := false; !ended; {
		entry, err := r.tar.Next()
		if err != nil {
			return nil, damaged(err)
		}
		file, isFile := strings.CutPrefix(entry.Name, filesDir)
		packed, isDisk := strings.CutPrefix(entry.Name, disksDir)
		id, quota, _ := strings.Cut(packed, "-")
		size, _ := strconv.ParseInt(quota, 10, 64)
		switch {
		case entry.Name == endName && hasRecords:
			ended = true
		case entry.Name == recordsName:
			err, hasRecords = r.extract(ctx, root, records, entry), true
		case isFile && entry.Typeflag == tar.TypeSymlink && filepath.IsLocal(path.Join(path.Dir(file), entry.Linkname)) && !path.IsAbs(entry.Linkname):
			err = cmp.Or(root.MkdirAll(path.Dir(file), 0o700), root.Symlink(entry.Linkname, file))
		case isFile && entry.Typeflag == tar.TypeReg && filepath.IsLocal(file):
			err = r.extract(ctx, root, file, entry)
		case isDisk && ident.Valid(id) && size > 0:
			const archive = "disk.packed"
			if err = r.extract(ctx, root, archive, entry); err == nil {
				made[id], err = makeDisk(ctx, disks, id, size, entry.Size, h.Path(archive))
			}
			err = cmp.Or(err, root.Remove(archive))
		default:
			err = damaged(fmt.Errorf("it has an entry %.80q", entry.Name))
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := io.Copy(io.Discard, r.zstd); err != nil { // the checksum is last
		return nil, damaged(err)
	}
	db, err := store.Open(ctx, h.Path(records))
	if err != nil {
		return nil, err
	}
	if err := r.account(ctx, db, made); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

type madeDisk struct {
	quota string
	// grown is its new size, if it did not fit in the old.
	grown   int64
	failure error
}

// makeDisk returns an error only if that would be so for every disk. One guest's files must not keep all else from being restored.
func makeDisk(ctx context.Context, disks *disk.Disks, id string, size, packed int64, archive string) (d madeDisk, _ error) {
	d.quota, d.failure = disks.Make(ctx, id, size, archive)
	if fault.DiskFull.Has(d.failure) { // a watched quota can be passed, and has no file system's tables in it
		d.grown = 2*max(size, packed) + 16<<20
		d.quota, d.failure = disks.Make(ctx, id, d.grown, archive)
	}
	if free, _, _ := hostfs.Space(archive); ctx.Err() != nil || fault.Unsupported.Has(d.failure) || fault.DiskFull.Has(d.failure) && free < d.grown {
		return d, cmp.Or(ctx.Err(), d.failure)
	}
	return d, nil
}

func (r *Reader) account(ctx context.Context, db *store.Store, made map[string]madeDisk) error {
	for _, id := range slices.Sorted(maps.Keys(made)) {
		d, what := made[id], "disk "+id
		if holders, _ := db.DiskHolders(ctx, id); len(holders) > 0 {
			what = holders[0].Kind + " " + cmp.Or(holders[0].Name, holders[0].ID)
		}
		if d.failure != nil {
			r.Failures = append(r.Failures, fmt.Sprintf("the files of %s: %v", what, d.failure))
			continue
		} else if d.grown > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("the files of %s did not fit its quota, so it has room for %d MiB", what, d.grown>>20))
		}
		if err := db.SetQuota(ctx, id, d.quota); err != nil {
			return err
		}
	}
	return nil
}

// extract leaves holes where a file has zeros: saved memory and disks are sparse.
func (r *Reader) extract(ctx context.Context, root *os.Root, name string, entry *tar.Header) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(entry.Mode)&0o755)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	if err = hostfs.WriteSparse(f, r.tar, entry.Size); errors.Is(err, hostfs.ErrSource) {
		err = damaged(err)
	}
	return cmp.Or(ctx.Err(), err, f.Close())
}
