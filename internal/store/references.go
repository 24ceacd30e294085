package store

import "context"

// A Holder is a record that refers to a capture or a disk.
type Holder struct {
	// Kind is "sandbox", "snapshot", "template", "volume", or "copy" for that of a disk.
	Kind, Tenant, ID, Name string
}

func (h *Holder) columns() []any { return []any{&h.Kind, &h.Tenant, &h.ID, &h.Name} }

// holdingSandboxes picks by a column. A sandbox that is ending has let go of what it had.
func holdingSandboxes(column string) string {
	return " UNION ALL SELECT 'sandbox', tenant, id, name FROM sandboxes WHERE state NOT IN ('ending', 'ended') AND " + column + " = $1 AND " + column + " <> ''"
}

// CaptureHolders returns the records that keep a capture. Their number is its count of references.
func (s *Store) CaptureHolders(_ context.Context, id string) ([]Holder, error) {
	return all(s.readers, (*Holder).columns, "SELECT 'snapshot', tenant, id, name FROM snapshots WHERE capture = $1"+
		" UNION ALL SELECT 'template', tenant, image, name FROM warm JOIN builds ON id = build WHERE capture = $1"+
		" UNION ALL SELECT 'copy', tenant, subject, '' FROM copies WHERE capture = $1"+holdingSandboxes("capture")+holdingSandboxes("step_capture"), id)
}

// DiskHolders is CaptureHolders for a disk.
func (s *Store) DiskHolders(_ context.Context, id string) ([]Holder, error) {
	return all(s.readers, (*Holder).columns, "SELECT 'volume', tenant, id, name FROM volumes WHERE disk = $1"+holdingSandboxes("disk")+holdingSandboxes("step_disk"), id)
}

// StoppedCaptures returns those of a node that should have no memory.
func (s *Store) StoppedCaptures(_ context.Context, node string) ([]string, error) {
	return all(s.readers, itself[string], "SELECT capture FROM sandboxes WHERE node = $1 AND "+asleep+" AND state = 'stopped' AND capture <> ''", node)
}

// KeptCaptures returns those of every sandbox that sleeps, and of every snapshot.
func (s *Store) KeptCaptures(context.Context) ([]string, error) {
	return all(s.readers, itself[string], "SELECT capture FROM sandboxes WHERE capture <> '' UNION SELECT capture FROM snapshots")
}
