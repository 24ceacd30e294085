package evidence

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tree/tartest"
)

func FuzzScan(f *testing.F) {
	f.Add("5./etc y\n0./etc/a one\n3./gone\n1./too ./gone\n2./l ../x\n6./pipe\n1./out/a ./etc/a\n0./../\xff two", uint16(0))
	f.Add("0out/a one\n1out/b out/a\n0out/\xff two\n0/out/a twice", uint16(0))
	f.Add("0"+strings.Repeat("é/", 400)+" long\n0a cut short in its content", uint16(1530))
	blobs, err := blob.Open(f.TempDir(), nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, listing string, cut uint16) {
		lease := (&template.Service{Blobs: blobs}).Lease("")
		defer lease.Close()
		archive := tartest.Archive(listing, cut)
		first := scan{asked: contract.Evidence{Diff: true, Artifacts: []string{"/out"}}, blobs: blobs, keep: func(d *blob.Draft) error { _, _, err := lease.Commit(t.Context(), d); return err }, template: fstest.MapFS{"etc/a": {}}, room: 32 << 10}
		s := first
		err := s.read(bytes.NewReader(archive))
		if earlier := s; err == nil && len(s.missed) > 0 {
			s, s.earlier = first, &earlier
			err = s.read(bytes.NewReader(archive))
		}
		found := s.findings(err)
		if why := found.Changes.Why + found.Artifacts.Why; plain.Text(why) != why || err != nil && found.Changes.Why == "" || err == nil && len(archive) > 32<<10 {
			t.Fatalf("%d bytes gave %v, and the receipt says %q", len(archive), err, why)
		}
		for _, file := range slices.Concat(found.Changes.Value.Files, found.Artifacts.Value) {
			if !path.IsAbs(file.Path) || strings.Contains(file.Path, "/../") || !utf8.ValidString(file.Path+file.Target) || len(file.Path) > 3*maxPath || file.Size < 0 {
				t.Fatalf("the receipt has %+v", file)
			}
		}
		for _, file := range found.Artifacts.Value {
			data, err := os.ReadFile(blobs.Path("sha256:" + file.SHA256))
			if err != nil || !strings.HasPrefix(file.Path+"/", "/out/") || int64(len(data)) != file.Size || fmt.Sprintf("%x", sha256.Sum256(data)) != file.SHA256 {
				t.Fatalf("the artifact %+v is kept as %q, %v", file, data, err)
			}
		}
	})
}
