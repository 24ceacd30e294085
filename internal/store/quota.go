package store

import "context"

// A Quota is how much may be held at once, where zero is no limit; or how much is.
type Quota struct {
	Sandboxes int64 `json:"sandboxes,omitempty"`
	CPUMillis int64 `json:"cpu_millis,omitempty"`
	Memory    int64 `json:"memory,omitempty"`
	Storage   int64 `json:"storage,omitempty"`
	GPUs      int64 `json:"gpus,omitempty"`
}

// Holdings counts, for a write, what there would be if it were committed. No other write of the tenant's that counts comes between.
type Holdings struct {
	s      *statements
	tenant string
}

// An Admission may refuse a write, by returning an error.
type Admission func(Holdings) error

func (admit Admission) check(tx *statements, tenant string) error {
	if admit == nil {
		return nil
	} else if err := lockTenant(tx, tenant); err != nil {
		return err
	}
	return admit(Holdings{tx, tenant})
}

// Holdings counts what a tenant has now.
func (s *Store) Holdings(_ context.Context, tenant string) Holdings {
	return Holdings{s.readers, tenant}
}

// sum runs a query that ends in a WHERE clause, for the tenant's rows at or below a lineage.
func (h Holdings) sum(lineage, text string, into ...any) error {
	var q query
	q.add(text+" AND tenant = $%d", h.tenant)
	q.below(lineage)
	_, err := one(h.s, func(*struct{}) []any { return into }, q.text.String(), q.args...)
	return err
}

// moving picks the sandboxes that are paused only on their way to another node.
const moving = `state = 'paused' AND step LIKE '%%"moving":true%%'`

// Awake counts the sandboxes that are, or are moving, with their resources.
func (h Holdings) Awake(lineage string) (q Quota, _ error) {
	err := h.sum(lineage, "SELECT COUNT(*), COALESCE(SUM(cpu_millis), 0), COALESCE(SUM(memory), 0), COALESCE(SUM(gpus), 0) FROM sandboxes WHERE state <> 'ended' AND (state NOT IN ('paused', 'stopped', 'ending') OR "+moving+")",
		&q.Sandboxes, &q.CPUMillis, &q.Memory, &q.GPUs)
	return q, err
}

// Storage counts bytes. What a tenant shares belongs to no lineage.
func (h Holdings) Storage(lineage string) (total int64, _ error) {
	queries := []string{
		"SELECT COALESCE(SUM(saved + CASE WHEN disk <> '' THEN disk_size ELSE 0 END), 0) FROM sandboxes WHERE state <> 'ended' AND state <> 'ending'",
		"SELECT COALESCE(SUM(size), 0) FROM snapshots WHERE TRUE",
		"SELECT COALESCE(SUM(size), 0) FROM (SELECT size, artifacts.tenant, lineage FROM artifacts JOIN sandboxes ON id = sandbox) AS kept WHERE TRUE",
		"SELECT COALESCE(SUM(size), 0) FROM jobs WHERE TRUE",
	}
	if lineage == "" {
		queries = append(queries, "SELECT COALESCE(SUM(size), 0) FROM volumes WHERE TRUE",
			"SELECT COALESCE(SUM(size), 0) FROM (SELECT tenant, image, size FROM builds UNION SELECT tenant, blob, size FROM cache) AS blobs WHERE TRUE",
			"SELECT COALESCE(SUM(size), 0) FROM (SELECT tenant, warm.size FROM warm JOIN builds ON id = build) AS memory WHERE TRUE")
	}
	for _, text := range queries {
		var n int64
		if err := h.sum(lineage, text, &n); err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// All is Awake with Storage.
func (h Holdings) All(lineage string) (q Quota, err error) {
	if q, err = h.Awake(lineage); err == nil {
		q.Storage, err = h.Storage(lineage)
	}
	return q, err
}

// Creations counts every sandbox that there has been.
func (h Holdings) Creations(lineage string) (n int64, _ error) {
	err := h.sum(lineage, "SELECT COUNT(*) FROM sandboxes WHERE TRUE", &n)
	return n, err
}

// Forks counts those of a sandbox, and of its forks.
func (h Holdings) Forks(family string) (int64, error) {
	return one(h.s, itself[int64], "SELECT COUNT(*) FROM sandboxes WHERE family = $1 AND family <> ''", family)
}
