package store

import (
	"path/filepath"
	"slices"
	"testing"
)

// A new table fails this until it is said whose its rows are.
func TestErasureKnowsEveryTable(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	tables, err := all(s.readers, itself[string], "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%' ORDER BY name")
	known := []string{"goose_db_version", "installation", "nodes", "fleet", "holds"} // the server's own
	for _, table := range owned {
		known = append(known, table[0])
	}
	if slices.Sort(known); err != nil || !slices.Equal(tables, known) {
		t.Errorf("there are\n%v, and erasure knows\n%v: %v", tables, known, err)
	}
}
