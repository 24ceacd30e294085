package build

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/image"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
)

// uploadLife is how long an upload is safe from eviction, and a link for one is good.
const uploadLife = time.Hour

func layerKey(diffID string) string { return "layer:" + diffID }

// An Upload names a tar archive, plain or compressed, that a tenant's builds can use.
type Upload string

// Layer names an image's layer or a Dockerfile's context. The digest is of the
// plain archive, and is checked at each use.
func Layer(digest string) (Upload, error) {
	if !image.IsDigest(digest) {
		return "", fault.Invalid.Errorf("%.100q is not a digest; write sha256: and 64 hex digits", digest)
	}
	return Upload(layerKey(digest)), nil
}

var filesHash = plain.Lazy(`^[0-9A-Za-z_-]{1,128}$`)

// Files names the archive of a COPY step, by a hash that only its sender can compute.
func Files(hash string) (Upload, error) {
	if !filesHash.MatchString(hash) {
		return "", fault.Invalid.Errorf("%.100q is not a hash of files", hash)
	}
	return Upload("files:" + hash), nil
}

func (s *Service) uploads(p tenant.Principal) (*template.Lease, error) {
	l := s.Templates.Lease(p.Tenant)
	l.Spare = uploadLife
	return l, tenant.Authorize(p, tenant.Share, p.Tenant)
}

// Has reports whether p's tenant has sent an archive, and keeps it for a build.
func (s *Service) Has(ctx context.Context, p tenant.Principal, u Upload) (bool, error) {
	lease, err := s.uploads(p)
	if err != nil {
		return false, err
	}
	defer lease.Close()
	c, err := lease.Find(ctx, string(u))
	return c.Blob != "", err
}

// Receive stores an archive, in place of any of that name.
func (s *Service) Receive(ctx context.Context, p tenant.Principal, u Upload, data io.Reader) error {
	lease, err := s.uploads(p)
	if err != nil {
		return err
	}
	defer lease.Close()
	if err := s.Tenants.CheckStorage(ctx, p.Tenant, ""); err != nil {
		return err
	}
	_, err = s.keep(ctx, lease, string(u), data)
	return err
}

// Permit returns a token that lets whoever has it send one archive for p, until a time.
func (s *Service) Permit(p tenant.Principal, u Upload) (token string, expires int64, _ error) {
	expires = time.Now().Add(uploadLife).Unix()
	return s.Tokens.For(tenant.Upload, fmt.Sprint(p.Tenant, " ", u, " ", expires)), expires, tenant.Authorize(p, tenant.Share, p.Tenant)
}

// Permitted returns whom a token from Permit stands for.
func (s *Service) Permitted(tenantID string, u Upload, token string, expires int64) (tenant.Principal, error) {
	if time.Now().Unix() > expires || !tenant.Bearing(token)(s.Tokens.For(tenant.Upload, fmt.Sprint(tenantID, " ", u, " ", expires))) {
		return tenant.Principal{}, fault.Denied.Errorf("the link for the upload is wrong, or has expired; ask for a new one")
	}
	return tenant.Acting(tenantID, "upload"), nil
}

func (s *Service) keep(ctx context.Context, lease *template.Lease, key string, data io.Reader) (c store.Cached, err error) {
	draft, err := s.Templates.Blobs.Create()
	if err != nil {
		return c, err
	}
	defer draft.Discard()
	limit := image.DefaultLimits.Bytes
	out := &boundedWriter{ctx, draft, limit, fault.TooLarge.Errorf("the archive is larger than %d GiB", limit>>30)}
	if _, err = io.CopyBuffer(out, struct{ io.Reader }{data}, make([]byte, 256<<10)); err == nil {
		c.Blob, c.Size, err = lease.Commit(ctx, draft)
	}
	if err == nil {
		err = lease.Put(ctx, key, c)
	}
	if fault.DiskFull.Has(err) {
		err = fault.DiskFull.Errorf("the server's disk has no room for the archive; `forkpen du` shows what takes it, and `forkpen template prune` empties the cache")
	}
	return c, err
}

// findLayer returns a layer's blob, which it fetches if the cache does not have it.
func (r *run) findLayer(l layer) (string, error) {
	key := layerKey(l.diffID)
	c, err := r.lease.Find(r.ctx, key)
	switch {
	case c.Blob != "" || err != nil:
		return c.Blob, err
	case l.fetch == nil:
		return "", fault.Invalid.Errorf("%s has not been sent, or has been evicted; send it, and build again", l.title)
	}
	data, err := l.fetch()
	if err != nil {
		return "", err
	}
	defer data.Close()
	c, err = r.keep(r.ctx, r.lease, key, data)
	return c.Blob, err
}
