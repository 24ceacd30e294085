package archive

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/testenv"
)

var s3 *testenv.S3

func TestMain(m *testing.M) { testenv.MainWithS3(&s3, m.Run) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stored(t *testing.T, files map[string][]byte) *Store {
	s, dir, m := &Store{s3.OpenBucket(t), []byte("key")}, t.TempDir(), capture.Manifest{Notes: []byte(`{"a":1}`)}
	for name, data := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		m.Files = append(m.Files, capture.File{Name: name})
	}
	check(t, s.PutCapture(t.Context(), "a/b", dir, m))
	return s
}

func TestCaptureComesBackWhole(t *testing.T) {
	large := make([]byte, 40<<20) // of several parts, with a hole at its end
	_, _ = rand.NewChaCha8([32]byte{}).Read(large[:36<<20])
	files := map[string][]byte{"fs_files": []byte("files"), "fs_empty": {}, "pages": large}
	s, ctx := stored(t, files), t.Context()
	for range 2 {
		dir := t.TempDir()
		notes, err := s.GetCapture(ctx, "a/b", dir)
		if entries, _ := os.ReadDir(dir); err != nil || string(notes) != `{"a":1}` || len(entries) != len(files) {
			t.Fatalf("got %s and %v: %v", notes, entries, err)
		}
		for name, want := range files {
			if got, _ := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(got, want) {
				t.Errorf("%s differs", name)
			}
		}
		check(t, s.RemoveMemory(ctx, "a/b"))
		delete(files, "pages")
	}
	check(t, s.RemoveCapture(ctx, "a/b"))
	left, err := s.Captures(ctx)
	if _, gone := s.GetCapture(ctx, "a/b", t.TempDir()); !errors.Is(gone, capture.ErrMissing) || len(left) > 0 || err != nil {
		t.Errorf("one that is removed gives %v, and the list %v, %v", gone, left, err)
	}
}

func TestOnlyWhatWeSealedIsTaken(t *testing.T) {
	s, ctx := stored(t, map[string][]byte{"fs_files": []byte("what was saved")}), t.Context()
	const key = capturesDir + "a/b" + filesHalf
	var packed, plain []byte
	check(t, s.Bucket.Get(ctx, key, func(r io.Reader) (err error) { packed, err = io.ReadAll(r); return err }))
	plain, err := zstd.DecodeTo(nil, packed)
	check(t, err)
	refuses := func(what string, s *Store, id string, data []byte) {
		t.Helper()
		check(t, s.Bucket.PutFile(ctx, capturesDir+id+filesHalf, bytes.NewReader(data), int64(len(data))))
		if _, err := s.GetCapture(ctx, id, t.TempDir()); !fault.Damaged.Has(err) {
			t.Errorf("%s gives %v", what, err)
		}
	}
	refuses("another key", &Store{s.Bucket, []byte("other")}, "a/b", packed)
	refuses("another capture's object", s, "a/c", packed)
	refuses("changed content", s, "a/b", zstd.EncodeTo(nil, bytes.Replace(plain, []byte("saved"), []byte("SAVED"), 1)))
	refuses("changed notes", s, "a/b", zstd.EncodeTo(nil, bytes.Replace(plain, []byte(`"a":1`), []byte(`"a":2`), 1)))
	refuses("one with no seal", s, "a/b", zstd.EncodeTo(nil, plain[:bytes.Index(plain, []byte(sealName))]))
	refuses("one that is cut short", s, "a/b", packed[:len(packed)/2])
}
