package store

import (
	"context"
	"encoding/base64"
	"errors"
	"time"
)

// JobRunning is the state of a job that has trials to run.
const JobRunning = "running"

// A Job runs its tasks. The store does not read its documents, which are JSON.
type Job struct {
	ID, Tenant, Name, Lineage, Actor, Node string
	Settings                               string
	// Blob has its tasks' files. Size counts its trials' files too.
	Blob        string
	Size, Tasks int64
	CreatedAt   time.Time

	State, Detail string
	// Round counts the times that it has been started. Only the trials of the current one can finish.
	Round                      int64
	Finished, Passed, Unscored int64
	EndedAt                    time.Time
}

const jobColumns = "id, tenant, name, lineage, actor, node, settings, blob, size, tasks, created_at, state, detail, round, finished, passed, unscored, ended_at"

func (j *Job) columns() []any {
	return []any{
		&j.ID, &j.Tenant, &j.Name, &j.Lineage, &j.Actor, &j.Node, &j.Settings, &j.Blob, &j.Size, &j.Tasks, micros{&j.CreatedAt},
		&j.State, &j.Detail, &j.Round, &j.Finished, &j.Passed, &j.Unscored, micros{&j.EndedAt},
	}
}

// A JobTask is one of a job's. They are numbered from 0.
type JobTask struct {
	Number     int64
	Name, Task string
}

func (t *JobTask) columns() []any { return []any{&t.Number, &t.Name, &t.Task} }

// AddJob stores one with its tasks.
func (s *Store) AddJob(ctx context.Context, j Job, tasks []JobTask, admit Admission) error {
	return s.writeSynced(ctx, func(tx *statements) error {
		r := run{tx: tx}
		r.exec("INSERT INTO jobs ("+jobColumns+", last_seq) VALUES ("+placeholders(1, len(j.columns()))+", 0)", j.columns()...)
		for _, t := range tasks {
			r.exec("INSERT INTO job_tasks (job, number, name, task) VALUES ($1, $2, $3, $4)", j.ID, t.Number, t.Name, t.Task)
		}
		if r.err != nil {
			return r.err
		}
		return admit.check(tx, j.Tenant)
	})
}

// Job finds one of any tenant.
func (s *Store) Job(_ context.Context, id string) (Job, error) {
	return one(s.readers, (*Job).columns, "SELECT "+jobColumns+" FROM jobs WHERE id = $1", id)
}

// A JobFilter picks the newest. What is empty picks nothing out.
type JobFilter struct {
	Tenant, Lineage, Name, Node, State string
	Limit                              int
}

// Jobs lists them, newest first.
func (s *Store) Jobs(_ context.Context, f JobFilter) ([]Job, error) {
	var q query
	q.add("SELECT " + jobColumns + " FROM jobs WHERE TRUE")
	q.equal("tenant", f.Tenant)
	q.equal("name", f.Name)
	q.equal("node", f.Node)
	q.equal("state", f.State)
	q.below(f.Lineage)
	q.add(" ORDER BY created_at DESC LIMIT $%d", f.Limit)
	return all(s.readers, (*Job).columns, q.text.String(), q.args...)
}

// EndJob gives a running job another state. It is ErrStale if that round is over. Trials that were to run
// again, and have not begun to, count once more, as the last to have ended.
func (s *Store) EndJob(ctx context.Context, j Job, state, detail string) error {
	err := s.writeVital(ctx, func(tx *statements) error {
		r := run{tx, tx.change(ErrStale, "UPDATE jobs SET state = $3, detail = $4, ended_at = $5 WHERE id = $1 AND round = $2 AND state = 'running'", j.ID, j.Round, state, detail, Now().UnixMicro())}
		r.exec("UPDATE trials SET seq = number + (SELECT last_seq FROM jobs WHERE id = $1) WHERE job = $1 AND seq < 0", j.ID)
		r.exec("UPDATE jobs SET last_seq = (SELECT MAX(seq) FROM trials WHERE job = $1) WHERE id = $1 AND last_seq < (SELECT MAX(seq) FROM trials WHERE job = $1)", j.ID)
		r.exec(recountTrials, j.ID)
		return r.err
	})
	if err != nil {
		return err
	}
	return s.sync()
}

const (
	countTrials   = "(SELECT COUNT(*) FROM trials WHERE job = $1 AND seq > 0"
	recountTrials = "UPDATE jobs SET finished = " + countTrials + "), passed = " + countTrials + " AND trials.passed), unscored = " + countTrials + " AND NOT scored) WHERE id = $1"
)

// A Rerun picks the finished trials that are to run again.
type Rerun string

// The kinds.
const (
	RerunNone     Rerun = "FALSE"
	RerunFaults   Rerun = "faulty"
	RerunFailures Rerun = "NOT passed"
)

// RestartJob begins another round of a job that does not run, on its Node, or else is ErrStale. A trial that is to run again keeps its result until it does.
func (s *Store) RestartJob(ctx context.Context, j Job, rerun Rerun) error {
	return s.writeSynced(ctx, func(tx *statements) error {
		r := run{tx, tx.change(ErrStale, "UPDATE jobs SET state = 'running', detail = '', ended_at = 0, round = round + 1, node = $3 WHERE id = $1 AND round = $2 AND state <> 'running'", j.ID, j.Round, j.Node)}
		r.exec("UPDATE trials SET seq = -1 WHERE job = $1 AND seq > 0 AND "+string(rerun), j.ID)
		r.exec("DELETE FROM job_environments WHERE job = $1", j.ID)
		r.exec(recountTrials, j.ID)
		return r.err
	})
}

// DeleteJob removes one that does not run, or else is ErrStale.
func (s *Store) DeleteJob(ctx context.Context, id string) error {
	return s.writeVital(ctx, func(tx *statements) error {
		return tx.change(ErrStale, "DELETE FROM jobs WHERE id = $1 AND state <> 'running'", id)
	})
}

const selectJobTasks = "SELECT number, name, task FROM job_tasks WHERE job = $1 AND "

// JobTasks lists a page of a job's, from a number on.
func (s *Store) JobTasks(_ context.Context, job string, from int64, limit int) ([]JobTask, error) {
	return all(s.readers, (*JobTask).columns, selectJobTasks+"number >= $2 ORDER BY number LIMIT $3", job, from, limit)
}

// JobTask finds one by its name.
func (s *Store) JobTask(_ context.Context, job, name string) (JobTask, error) {
	return one(s.readers, (*JobTask).columns, selectJobTasks+"name = $2", job, name)
}

// Prepared is what became of one of a job's environments.
type Prepared struct {
	// Sandbox is the one that its snapshot was taken of, unless Failure says why there can be none.
	Sandbox, Failure string `json:",omitempty"`
	// HasTests says that the image itself has files in /tests.
	HasTests bool `json:",omitempty"`
}

// Prepared finds one, or returns the zero value.
func (s *Store) Prepared(_ context.Context, job, key string) (Prepared, error) {
	p, err := one(s.readers, func(p *Prepared) []any { return []any{document{p}} }, "SELECT prepared FROM job_environments WHERE job = $1 AND key = $2", job, key)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return p, err
}

// PutPrepared stores one, in place of any with its key.
func (s *Store) PutPrepared(ctx context.Context, job, key string, p Prepared) error {
	return s.write(ctx, func(tx *statements) error {
		_, err := tx.exec("INSERT INTO job_environments (job, key, prepared) VALUES ($1, $2, $3) ON CONFLICT (job, key) DO UPDATE SET prepared = $3", job, key, document{p})
		return err
	})
}

// A Trial is one of a job's that has started. They are numbered from 1.
type Trial struct {
	// Seq orders those that are over. It is -1 for one that is to run again, and 0 for the rest.
	Number, Seq            int64
	Passed, Scored, Faulty bool
	Result                 string
}

func (t *Trial) columns() []any {
	return []any{&t.Number, &t.Seq, &t.Passed, &t.Scored, &t.Faulty, &t.Result}
}

const selectTrials = "SELECT number, seq, passed, scored, faulty, result FROM trials WHERE job = $1 AND "

// Trial finds one.
func (s *Store) Trial(_ context.Context, job string, number int64) (Trial, error) {
	return one(s.readers, (*Trial).columns, selectTrials+"number = $2", job, number)
}

// TrialsAfter lists a page of those that are over.
func (s *Store) TrialsAfter(_ context.Context, job string, seq int64, limit int) ([]Trial, error) {
	return all(s.readers, (*Trial).columns, selectTrials+"seq > $2 ORDER BY seq LIMIT $3", job, max(seq, 0), limit)
}

// Trials lists a page of those that have started or, with failed, of those that are over and have not passed.
func (s *Store) Trials(_ context.Context, job string, after int64, failed bool, limit int) ([]Trial, error) {
	return all(s.readers, (*Trial).columns, selectTrials+"number > $2 AND (seq + 0 > 0 AND NOT passed OR NOT $3) ORDER BY number LIMIT $4", job, after, failed, limit)
}

// EachScored calls f with the result of each that is over, and has a score.
func (s *Store) EachScored(_ context.Context, job string, f func(result string) error) error {
	return scan(s.readers, itself[string], f, "SELECT result FROM trials WHERE job = $1 AND seq > 0 AND scored", job)
}

// FinishedTrials returns the numbers, within a range, of those that are over.
func (s *Store) FinishedTrials(_ context.Context, job string, first, last int64) ([]int64, error) {
	return all(s.readers, itself[int64], "SELECT number FROM trials WHERE job = $1 AND number BETWEEN $2 AND $3 AND seq + 0 > 0 ORDER BY number", job, first, last)
}

// StartTrial records how a trial stands at the start of a try, and drops the files of any earlier one. It is ErrStale if it is over.
func (s *Store) StartTrial(ctx context.Context, job string, t Trial) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx: tx}
		r.exec("UPDATE jobs SET size = size - (SELECT COALESCE(SUM(size), 0) FROM trial_files WHERE job = $1 AND number = $2) WHERE id = $1", job, t.Number)
		if r.exec("DELETE FROM trial_files WHERE job = $1 AND number = $2", job, t.Number); r.err != nil {
			return r.err
		}
		return putTrial(tx, job, t)
	})
}

func putTrial(tx *statements, job string, t Trial) error {
	return tx.change(ErrStale, `INSERT INTO trials (job, number, seq, passed, scored, faulty, result) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (job, number) DO UPDATE SET seq = $3, passed = $4, scored = $5, faulty = $6, result = $7 WHERE trials.seq <= 0`, append([]any{job}, t.columns()...)...)
}

// FinishTrial counts a trial, once. It is ErrStale if it has been counted, or if the job's round is over.
func (s *Store) FinishTrial(ctx context.Context, j Job, t Trial) error {
	count := map[bool]int64{true: 1}
	return s.write(ctx, func(tx *statements) (err error) {
		t.Seq, err = one(tx, itself[int64], `UPDATE jobs SET last_seq = last_seq + 1, finished = finished + 1, passed = passed + $3, unscored = unscored + $4
			WHERE id = $1 AND round = $2 AND state = 'running' RETURNING last_seq`, j.ID, j.Round, count[t.Passed], count[!t.Scored])
		if errors.Is(err, ErrNotFound) {
			return ErrStale
		} else if err != nil {
			return err
		}
		return putTrial(tx, j.ID, t)
	})
}

// A TrialFile is a part of a trial's archive. It has a Blob, or else Data.
type TrialFile struct {
	Part, Blob string
	Size       int64
	Data       []byte
}

// AddTrialFile stores one.
func (s *Store) AddTrialFile(ctx context.Context, job string, number int64, f TrialFile) error {
	return s.write(ctx, func(tx *statements) error {
		r := run{tx: tx}
		r.exec("INSERT INTO trial_files (job, number, part, blob, size, data) VALUES ($1, $2, $3, $4, $5, $6)", job, number, f.Part, f.Blob, f.Size, base64.StdEncoding.EncodeToString(f.Data))
		r.exec("UPDATE jobs SET size = size + $2 WHERE id = $1", job, f.Size)
		return r.err
	})
}

// TrialFiles lists a trial's by name.
func (s *Store) TrialFiles(_ context.Context, job string, number int64) ([]TrialFile, error) {
	files, err := all(s.readers, func(f *TrialFile) []any { return []any{&f.Part, &f.Blob, &f.Size, &f.Data} },
		"SELECT part, blob, size, data FROM trial_files WHERE job = $1 AND number = $2 ORDER BY part", job, number)
	for i := 0; i < len(files) && err == nil; i++ {
		files[i].Data, err = base64.StdEncoding.AppendDecode(nil, files[i].Data)
	}
	return files, err
}

const selectJobBlobs = "SELECT blob FROM jobs UNION SELECT blob FROM trial_files WHERE blob <> ''"

// JobBlobs returns those that any job has.
func (s *Store) JobBlobs(context.Context) ([]string, error) {
	return all(s.readers, itself[string], selectJobBlobs)
}

// RunningTrials counts those that have started and are not over.
func (s *Store) RunningTrials(_ context.Context, job string) (int32, error) {
	return one(s.readers, itself[int32], "SELECT COUNT(*) FROM trials WHERE job = $1 AND seq = 0", job)
}

// NextRound gives a job that runs another round, on a server, or else is ErrStale.
func (s *Store) NextRound(ctx context.Context, j Job, server string) error {
	return s.writeSynced(ctx, func(tx *statements) error {
		return tx.change(ErrStale, "UPDATE jobs SET round = round + 1, node = $3 WHERE id = $1 AND round = $2 AND state = 'running'", j.ID, j.Round, server)
	})
}
