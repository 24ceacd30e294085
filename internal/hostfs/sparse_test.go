//go:build linux

package hostfs

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSparseFilesKeepBytesAndHoles(t *testing.T) {
	top := t.TempDir()
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30") // rapid has both
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(top, "")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		at := func(name string) string { return filepath.Join(dir, name) }
		want := make([]byte, rapid.IntRange(1, 3<<20).Draw(t, "size"))
		marks := rapid.SliceOfN(rapid.IntRange(0, len(want)-1), 0, 4).Draw(t, "marks")
		for _, i := range marks {
			want[i] = 1
		}
		f, err := os.Create(at("first"))
		if err == nil {
			err = errors.Join(WriteSparse(f, bytes.NewReader(want), int64(len(want))), f.Close())
		}
		if err = errors.Join(err, Pack(at("packed"), at("first")), Unpack(at("unpacked"), at("packed")), CopySparse(at("copy"), at("first"))); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"first", "unpacked", "copy"} {
			if got, _ := os.ReadFile(at(name)); !bytes.Equal(got, want) || IsPacked(at(name)) {
				t.Errorf("%s has other bytes", name)
			} else if used := DiskUse(at(name)); used > int64(len(marks)+1)*holeSize {
				t.Errorf("%s takes %d bytes", name, used)
			}
		}

		info, err := os.Stat(at("packed"))
		if err != nil || !IsPacked(at("packed")) {
			t.Fatal("it is not packed", err)
		}
		if err := errors.Join(os.Truncate(at("packed"), rapid.Int64Range(0, info.Size()-1).Draw(t, "cut")), Unpack(at("part"), at("packed"))); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("a part of it gave %v", err)
		}
	})
}
