// Package bucket keeps objects in S3, below one prefix. An object is whole or absent.
//
// Every failure but ErrMissing is fault.Unavailable and worth another try, since an operator
// can mend credentials or a quota as well as an outage.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/tcp"
)

// ErrMissing says that there is no such object.
var ErrMissing = errors.New("there is no such object")

// A Bucket is safe for concurrent use.
type Bucket struct {
	core         minio.Core
	name, prefix string
}

// Open reads a URL like s3://BUCKET/PREFIX?region=R&endpoint=URL, and takes credentials from AWS's variables. It sends nothing.
func Open(location string) (*Bucket, error) {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "s3" || u.Host == "" || u.User != nil {
		return nil, errors.New("write it like s3://BUCKET/PREFIX?region=eu-west-1, or s3://BUCKET?endpoint=https://HOST, with no credentials")
	}
	query := u.Query()
	for key := range query {
		if key != "region" && key != "endpoint" {
			return nil, fmt.Errorf("its URL takes region and endpoint, and not %.40q", key)
		}
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("its endpoint is http:// or https:// and a host, with no path")
	}
	creds, err := findCredentials()
	if err != nil {
		return nil, err
	}
	core, err := minio.NewCore(endpoint.Host, &minio.Options{Creds: creds, Secure: endpoint.Scheme == "https", Region: query.Get("region"), Transport: transport(), MaxRetries: 3})
	if err != nil {
		return nil, err
	}
	return &Bucket{*core, u.Host, strings.TrimPrefix(strings.Trim(u.Path, "/")+"/", "/")}, nil
}

// findCredentials never falls back on the machine's own role, which is not the pod's.
func findCredentials() (*credentials.Credentials, error) {
	switch {
	case os.Getenv("AWS_ACCESS_KEY_ID") != "" && os.Getenv("AWS_SECRET_ACCESS_KEY") != "":
		return credentials.NewEnvAWS(), nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return credentials.NewIAM(""), nil
	}
	return nil, errors.New("it needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a role of the pod's service account")
}

// transport gives up on a server that has gone silent, which a large transfer's context does not.
func transport() *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: tcp.Dialer(30 * time.Second).DialContext, DisableCompression: true, MaxIdleConnsPerHost: 32,
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute,
	}
}

func (b *Bucket) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return ErrMissing
	}
	return fault.Unavailable.Retryf(5*time.Second, "the bucket %s cannot be used: %v", b.name, err) // not wrapped: a local file's end, say, is not its caller's
}

// PutFile stores so many bytes of a file.
func (b *Bucket) PutFile(ctx context.Context, key string, f io.ReaderAt, size int64) error {
	_, err := b.core.Client.PutObject(ctx, b.name, b.prefix+key, io.NewSectionReader(f, 0, size), size, minio.PutObjectOptions{})
	return b.explain(ctx, err)
}

// S3 takes up to maxParts, each but the last of at least 5 MiB. They are held in memory.
const maxParts, leastPart = 10_000, 16 << 20

// Put stores what write gives, which is at most so many bytes. After an error the object is as it was.
func (b *Bucket) Put(ctx context.Context, key string, most int64, write func(io.Writer) error) error {
	u := &upload{bucket: b, ctx: ctx, key: b.prefix + key, partSize: int(max(leastPart, most/maxParts+1))}
	err := write(u)
	if err == nil && u.id == "" {
		return b.PutFile(ctx, key, bytes.NewReader(u.part), int64(len(u.part)))
	} else if err == nil {
		err = u.send()
	}
	if err == nil {
		_, err = b.core.CompleteMultipartUpload(ctx, b.name, u.key, u.id, u.sent, minio.PutObjectOptions{})
		err = b.explain(ctx, err)
	}
	if err != nil && u.id != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = b.core.AbortMultipartUpload(ctx, b.name, u.key, u.id) // or else the bucket's own rule for those does
	}
	return err
}

// An upload becomes one of several parts once the first is full.
type upload struct {
	bucket   *Bucket
	ctx      context.Context
	key, id  string
	partSize int
	part     []byte
	sent     []minio.CompletePart
}

func (u *upload) Write(p []byte) (int, error) {
	if len(u.part) >= u.partSize && len(p) > 0 {
		if err := u.send(); err != nil {
			return 0, err
		}
	}
	u.part = append(u.part, p...)
	return len(p), nil
}

func (u *upload) send() (err error) {
	b := u.bucket
	if u.id == "" {
		if u.id, err = b.core.NewMultipartUpload(u.ctx, b.name, u.key, minio.PutObjectOptions{}); err != nil {
			return b.explain(u.ctx, err)
		}
	}
	part, err := b.core.PutObjectPart(u.ctx, b.name, u.key, u.id, len(u.sent)+1, bytes.NewReader(u.part), int64(len(u.part)), minio.PutObjectPartOptions{})
	u.sent, u.part = append(u.sent, minio.CompletePart{PartNumber: part.PartNumber, ETag: part.ETag}), u.part[:0]
	return b.explain(u.ctx, err)
}

// Get gives read an object. If that breaks off, the error is the bucket's, whatever read has made of it.
func (b *Bucket) Get(ctx context.Context, key string, read func(io.Reader) error) error {
	body, _, _, err := b.core.GetObject(ctx, b.name, b.prefix+key, minio.GetObjectOptions{})
	if err != nil {
		return b.explain(ctx, err)
	}
	defer body.Close()
	d := &download{body: body}
	if err = read(d); err != nil && d.broken != nil {
		return b.explain(ctx, d.broken)
	}
	return err
}

type download struct {
	body   io.Reader
	broken error
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if err != nil && err != io.EOF {
		d.broken = err
	}
	return n, err
}

// Has reports whether there is such an object.
func (b *Bucket) Has(ctx context.Context, key string) (bool, error) {
	_, err := b.core.StatObject(ctx, b.name, b.prefix+key, minio.StatObjectOptions{})
	if err = b.explain(ctx, err); errors.Is(err, ErrMissing) {
		return false, nil
	}
	return err == nil, err
}

// Remove deletes an object. An unknown one is no error.
func (b *Bucket) Remove(ctx context.Context, key string) error {
	if err := b.explain(ctx, b.core.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})); !errors.Is(err, ErrMissing) {
		return err
	}
	return nil
}

// List returns the size of each object whose key starts with a prefix, by the rest of its key.
func (b *Bucket) List(ctx context.Context, prefix string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for o := range b.core.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true}) {
		if o.Err != nil {
			return nil, b.explain(ctx, o.Err)
		}
		sizes[strings.TrimPrefix(o.Key, b.prefix+prefix)] = o.Size
	}
	return sizes, context.Cause(ctx)
}
