package blob_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/testenv"
)

var s3 *testenv.S3

func TestMain(m *testing.M) { testenv.MainWithS3(&s3, m.Run) }

// A fixture has a store that writes and one that reads. With a bucket, each has its own directory.
type fixture struct {
	*testing.T
	writer, reader *blob.Store
	bucket         *bucket.Bucket
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func withBucket(t *testing.T) fixture {
	f := fixture{T: t, bucket: s3.OpenBucket(t)}
	var err, readerErr error
	f.writer, err = blob.Open(t.TempDir(), f.bucket)
	f.reader, readerErr = blob.Open(t.TempDir(), f.bucket)
	f.check(errors.Join(err, readerErr))
	return f
}

func onBoth(t *testing.T, test func(fixture)) {
	t.Run("directory", func(t *testing.T) {
		s, err := blob.Open(t.TempDir(), nil)
		f := fixture{T: t, writer: s, reader: s}
		f.check(err)
		test(f)
	})
	t.Run("S3", func(t *testing.T) { test(withBucket(t)) })
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func (f fixture) draft(data []byte) *blob.Draft {
	d, err := f.writer.Create()
	f.check(err)
	f.Cleanup(d.Discard)
	_, err = d.Write(data)
	f.check(err)
	return d
}

func (f fixture) put(data []byte) string {
	d := f.draft(data)
	id, size, err := d.Sum()
	if f.check(errors.Join(err, d.Commit(f.Context(), id))); size != int64(len(data)) {
		f.Errorf("%d bytes are said to be %d", len(data), size)
	}
	return id
}

func (f fixture) holds(id string, want []byte) {
	f.Helper()
	file, err := f.reader.Open(f.Context(), id)
	f.check(err)
	defer file.Close()
	if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, want) {
		f.Errorf("%s has %d bytes that are not the %d given: %v", id, len(got), len(want), err)
	}
}

func (f fixture) lists(want int) {
	f.Helper()
	if list, err := f.reader.List(f.Context()); err != nil || len(list) != want {
		f.Errorf("the list is %v, %v", list, err)
	}
}

func TestBlobIsWholeOrAbsent(t *testing.T) {
	onBoth(t, func(f fixture) {
		f.draft([]byte("never committed"))
		f.lists(0)
		for i, size := range []int{0, 1, 40 << 20} {
			data := noise(1, size)
			id := f.put(data)
			if again := f.put(data); again != id {
				f.Errorf("the same content is %s and %s", id, again)
			}
			f.holds(id, data)
			f.check(f.reader.Verify(f.Context(), id))
			f.lists(i + 1)
		}
	})
}

func TestRemovedBlobCanStillBeRead(t *testing.T) {
	onBoth(t, func(f fixture) {
		ctx, id := f.Context(), f.put([]byte("content"))
		file, err := f.reader.Open(ctx, id)
		f.check(err)
		defer file.Close()
		for _, want := range []bool{true, false, false} {
			if has, err := f.writer.Has(ctx, id); has != want || err != nil {
				f.Errorf("Has is %v, %v", has, err)
			}
			f.check(f.reader.Remove(ctx, id))
		}
		if data, _ := io.ReadAll(file); string(data) != "content" {
			f.Errorf("read %q", data)
		}
		if _, err := f.reader.Open(ctx, id); !errors.Is(err, blob.ErrDamaged) {
			f.Errorf("one that is gone gives %v", err)
		}
		f.lists(0)
	})
}

func TestDamageIsFound(t *testing.T) {
	onBoth(t, func(f fixture) {
		id := f.put([]byte("content"))
		if f.bucket != nil {
			f.check(f.bucket.PutFile(f.Context(), "blobs/"+strings.TrimPrefix(id, "sha256:"), strings.NewReader("contenT"), 7))
		} else {
			f.check(errors.Join(os.Remove(f.reader.Path(id)), os.WriteFile(f.reader.Path(id), []byte("contenT"), 0o600)))
		}
		if err := f.reader.Verify(f.Context(), id); !errors.Is(err, blob.ErrDamaged) {
			f.Errorf("got %v", err)
		}
	})
}

func TestLoanIsTheDraftAsItIs(t *testing.T) {
	onBoth(t, func(f fixture) {
		for _, resembles := range []bool{false, true} {
			data := noise(2, 5<<20+17)
			d, random := f.draft(data), rand.New(rand.NewPCG(1, 2))
			if resembles {
				d.Resembles(f.put(data))
			}
			for step, growth := range []int{0, 100, 256<<10 - 117, 1 << 20, 9 << 20, -3 << 20, 1} {
				data = append(data[:len(data)+min(growth, 0)], noise(byte(step), max(growth, 0))...)
				data[random.IntN(len(data))]++
				_, err := d.WriteAt(data, 0)
				f.check(errors.Join(err, d.Truncate(int64(len(data)))))
				held := map[string]bool{}
				id, err := d.Lend(f.Context(), func(id string) error { held[id] = true; return nil })
				if f.check(err); !blob.IsLent(id) || !held[id] {
					f.Errorf("the loan is %s, and %v are held", id, held)
				}
				f.holds(id, data)
				if sizes, _ := f.reader.List(f.Context()); f.bucket != nil && sizes[id] > 4<<20 {
					f.Errorf("step %d has sent %d bytes", step, sizes[id])
				}
				f.check(f.writer.Remove(f.Context(), id))
			}
		}
	})
}

func TestCopiesServeWhileTheBucketIsAway(t *testing.T) {
	f, ctx := withBucket(t), t.Context()
	fetched, other := f.put([]byte("fetched")), f.put([]byte("other"))
	f.holds(fetched, []byte("fetched"))
	d := f.draft([]byte("new"))
	id, _, err := d.Sum()
	f.check(err)

	s3.Stop()
	f.holds(fetched, []byte("fetched"))
	_, openErr := f.reader.Open(ctx, other)
	_, hasErr := f.reader.Has(ctx, other)
	_, listErr := f.reader.List(ctx)
	for i, err := range []error{openErr, hasErr, listErr, d.Commit(ctx, id), f.writer.Remove(ctx, other)} {
		if !fault.Unavailable.Has(err) || fault.RetryAfter(err) == 0 || errors.Is(err, blob.ErrDamaged) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	f.check(s3.Start())

	// A copy that is damaged, or has been trimmed, is fetched again.
	f.holds(other, []byte("other"))
	f.check(errors.Join(os.Remove(f.reader.Path(other)), os.WriteFile(f.reader.Path(other), nil, 0o600), f.reader.Verify(ctx, other)))
	f.holds(other, []byte("other"))
	f.check(f.reader.Trim(0, func(id string) bool { return id == other }))
	if local, err := f.reader.Local(); len(local) != 1 || local[other] == 0 {
		t.Error(fmt.Sprint("after a trim it has ", local, err))
	}
	f.holds(fetched, []byte("fetched"))
}
