package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ownerKey names the object that has the version of the bucket's layout, and whose it is.
const (
	ownerKey = "installation"
	layout   = "forkpen-bucket-1"
)

// ErrForeign says that a bucket is another installation's. To this one's collector, all that it holds would look like garbage.
var ErrForeign = errors.New("it is another installation's")

// Owner returns the ID of the installation whose bucket this is, or ErrMissing if it is nobody's.
func (b *Bucket) Owner(ctx context.Context) (installation string, _ error) {
	err := b.Get(ctx, ownerKey, func(r io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(r, 256))
		has, owner, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
		if installation = owner; err == nil && has != layout {
			err = fmt.Errorf("it is in the layout %.40q, and this forkpen reads %s; run a newer one", has, layout)
		}
		return err
	})
	return installation, err
}

// Check returns nil if the bucket answers and is an installation's own.
func (b *Bucket) Check(ctx context.Context, installation string) error {
	owner, err := b.Owner(ctx)
	if err == nil && owner != installation {
		return ErrForeign
	}
	return err
}

// Claim makes a bucket an installation's own, unless it is another's.
func (b *Bucket) Claim(ctx context.Context, installation string) error {
	if err := b.Check(ctx, installation); !errors.Is(err, ErrMissing) {
		return err
	}
	text := layout + " " + installation + "\n"
	return b.PutFile(ctx, ownerKey, strings.NewReader(text), int64(len(text)))
}

// Pin keeps a fingerprint of a key, and refuses any other under that name: what was sealed under the first would seem damaged.
func (b *Bucket) Pin(ctx context.Context, name string, key []byte) error {
	want := fmt.Sprintf("%.16x\n", sha256.Sum256(append([]byte("forkpen fingerprint "), bytes.TrimSpace(key)...)))
	err := b.Get(ctx, "keys/"+name, func(r io.Reader) error {
		has, err := io.ReadAll(io.LimitReader(r, 256))
		if err == nil && string(has) != want {
			err = fmt.Errorf("its %s is not the one that this cluster has used; restore that, or give up all that was sealed under it by deleting keys/%[1]s in the bucket", name)
		}
		return err
	})
	if errors.Is(err, ErrMissing) {
		return b.PutFile(ctx, "keys/"+name, strings.NewReader(want), int64(len(want)))
	}
	return err
}
