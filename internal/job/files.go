package job

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

const (
	// These bound what is copied out of a sandbox after one phase.
	maxCopied  = 1 << 30
	maxEntries = 20_000
	// A part of up to maxInline bytes is kept in the database, which spares a short trial the syncing of a blob.
	maxInline = 32 << 10
)

// A part is the files of one phase, as a tar archive with no end, in gzip. A trial's parts can therefore be joined.
// It has only regular files, under names that stay within it, and no name twice.
type part struct {
	blobs *blob.Store
	tar   *tar.Writer
	gzip  *gzip.Writer
	small bytes.Buffer
	large *blob.Draft
	// err is the first of our own, as against a guest's.
	err error

	isFile  map[string]bool // false for a directory
	copied  int64
	entries int
	skipped []string
}

func (s *Service) newPart() *part {
	p := &part{blobs: s.Templates.Blobs, isFile: map[string]bool{}}
	p.gzip = newGzip(p)
	p.tar = tar.NewWriter(p.gzip)
	return p
}

var gzips sync.Pool

// newGzip returns a writer that goes back to gzips, since one takes a megabyte to make.
func newGzip(w io.Writer) *gzip.Writer {
	z, ok := gzips.Get().(*gzip.Writer)
	if !ok {
		z, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for another level
	}
	z.Reset(w)
	return z
}

func (p *part) Write(data []byte) (n int, _ error) {
	if p.large == nil && p.small.Len()+len(data) <= maxInline {
		return p.small.Write(data)
	} else if p.large == nil && p.err == nil {
		if p.large, p.err = p.blobs.Create(); p.err == nil {
			_, p.err = p.small.WriteTo(p.large)
		}
	}
	if p.err == nil {
		n, p.err = p.large.Write(data)
	}
	return n, p.err
}

func isLocal(name string) bool {
	return fs.ValidPath(name) && len(name) < 2048 && !strings.ContainsAny(name, "\x00\\")
}

// claim reports whether a file can have a name.
func (p *part) claim(name string) bool {
	if _, taken := p.isFile[name]; taken || !isLocal(name) || strings.Count(name, "/") > 64 {
		return false
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if p.isFile[dir] {
			return false
		}
		p.isFile[dir] = false
	}
	p.isFile[name] = true
	return true
}

func (p *part) add(name string, data []byte) {
	if p.claim(name) {
		_ = writeFile(p.tar, name, data) // p.err has it
	}
}

func writeFile(w *tar.Writer, name string, data []byte) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data)), ModTime: time.Now().Truncate(time.Second)}); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

func (p *part) skip(name, why string) {
	if len(p.skipped) < 100 {
		p.skipped = append(p.skipped, fmt.Sprintf("%.300q: %s\n", name, why))
	}
}

// copy adds a guest's file, or the files of its tree, under the names that rename gives. It leaves out those that get none.
// What cannot be read is noted, and is no error unless the sandbox is gone.
func (p *part) copy(v *visit, source string, rename func(name string) string) error {
	d, err := v.Guest.Pack(v.ctx, asRoot(source))
	if err == nil {
		defer d.Close()
		err = p.copyArchive(tar.NewReader(d), func(name string) string {
			if d.Entry.Kind == guestv1.Kind_KIND_FILE {
				name = "."
			}
			return rename(name)
		})
	}
	if p.err == nil && err != nil && (guestclient.FromGuest(err) && !errors.Is(err, guestclient.ErrBroken) || fault.Internal.Has(err)) {
		p.skip(source, err.Error())
		return nil
	}
	return cmp.Or(p.err, err)
}

func (p *part) copyArchive(r *tar.Reader, rename func(string) string) error {
	for {
		h, err := r.Next()
		if err != nil {
			return ignore(err, io.EOF)
		}
		if p.entries++; p.entries > maxEntries || h.Size > maxCopied-p.copied {
			return fmt.Errorf("from %.300q on: a phase keeps %d files and %d GiB", h.Name, maxEntries, maxCopied>>30)
		}
		p.copied += max(h.Size, 0)
		switch name := path.Clean(h.Name); {
		case h.Typeflag == tar.TypeDir || !isLocal(name) || rename(name) == "":
		case h.Typeflag != tar.TypeReg:
			p.skip(name, "it is a link")
		case !p.claim(rename(name)):
			p.skip(name, "its name is taken, or is not one that can be kept")
		default:
			if err := p.tar.WriteHeader(&tar.Header{Name: rename(name), Mode: 0o644 | h.Mode&0o111, Size: h.Size, ModTime: h.ModTime.Truncate(time.Second)}); err != nil {
				return err
			}
			if n, err := io.Copy(p.tar, r); err != nil {
				_, _ = io.CopyN(p.tar, zeros{}, h.Size-n) // so that what follows can be read
				return err
			}
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

// keep stores a part as one of a trial's, and frees it. A note of what was left out goes in dir.
func (j *job) keep(ctx context.Context, p *part, trial int64, name, dir string) error {
	if len(p.skipped) > 0 {
		p.add(dir+"-left-out.txt", []byte(strings.Join(p.skipped, "")))
	}
	err := cmp.Or(p.tar.Flush(), p.gzip.Close(), p.err)
	gzips.Put(p.gzip)
	f := store.TrialFile{Part: name, Size: int64(p.small.Len()), Data: p.small.Bytes()}
	if p.large != nil {
		defer p.large.Discard()
		lease := j.Templates.Lease(j.Tenant)
		defer lease.Close()
		if err == nil {
			f.Blob, f.Size, err = lease.Commit(ctx, p.large)
		}
	}
	if err != nil || len(p.isFile) == 0 {
		return err
	}
	return j.Store.AddTrialFile(context.WithoutCancel(ctx), j.ID, trial, f)
}

// ReadTrial writes a trial's files and receipts as a tar archive in gzip.
func (s *Service) ReadTrial(ctx context.Context, p tenant.Principal, idOrName string, number int64, w io.Writer) error {
	j, err := s.find(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return err
	}
	t, err := j.trial(ctx, number)
	if err != nil {
		return err
	} else if t.State != scored && t.State != unscored {
		return fault.Conflict.Errorf("trial %d of job %s is %s, and has its files when it is over", number, j.ID, t.State)
	}
	parts, err := s.Store.TrialFiles(ctx, j.ID, number)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = s.writePart(ctx, w, parts[i])
	}
	if err != nil {
		return err
	}
	receipts := [][2]string{{t.Sandbox, "receipt.json"}}
	for _, step := range t.Steps {
		receipts = append(receipts, [2]string{step.VerifierSandbox, path.Join(stepDir(step.Name), "verifier-receipt.json")})
	}
	z := newGzip(w)
	defer gzips.Put(z)
	last := tar.NewWriter(z)
	for _, r := range slices.DeleteFunc(receipts, func(r [2]string) bool { return r[0] == "" }) {
		receipt, err := s.Sandboxes.Receipt(ctx, p, r[0])
		if err == nil {
			err = writeFile(last, r[1], receipt)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(last.Close(), z.Close())
}

func (s *Service) writePart(ctx context.Context, w io.Writer, f store.TrialFile) error {
	if f.Blob == "" {
		_, err := w.Write(f.Data)
		return err
	}
	file, err := s.Templates.Blobs.Open(ctx, f.Blob)
	if err != nil {
		return missing(err, "trial")
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

// stepDir is where a step's files lie among its trial's.
func stepDir(name string) string {
	if name == "" {
		return "."
	}
	return "steps/" + name
}

// missing explains why the blob of a job or a trial could not be opened.
func missing(err error, whose string) error {
	if errors.Is(err, blob.ErrDamaged) {
		return fault.Damaged.Errorf("the %s's files are missing from the server's disk: %w", whose, err)
	}
	return err
}
