package capture

import (
	"flag"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func TestHolesAreSummedAsZeros(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30") // rapid has both
	rapid.Check(t, func(rt *rapid.T) {
		f, err := os.Create(path)
		check(t, err)
		defer f.Close()
		whole := make([]byte, rapid.IntRange(1, 2<<20).Draw(rt, "size"))
		check(t, f.Truncate(int64(len(whole))))
		marks := rapid.SliceOfN(rapid.IntRange(0, len(whole)-1), 0, 3).Draw(rt, "marks")
		for _, at := range marks {
			whole[at] = byte(at)
			_, err := f.WriteAt(whole[at:at+1], int64(at))
			check(t, err)
		}
		got, _, err := sum(path)
		if want := crc32.Checksum(whole, castagnoli); err != nil || got.CRC != want || got.Size != int64(len(whole)) || len(marks) == 0 && got.Holes != got.Size {
			rt.Fatalf("got %+v and %v, want the sum %d", got, err, want)
		}
	})
}
