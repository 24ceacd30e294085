package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Destination is where a cluster is to find what a home has.
type Destination struct{ Database, Bucket, KeyDir string }

// Imported counts what has been put in the bucket. Failures say what could not be read, and is missing there.
type Imported struct {
	Blobs    int      `json:"blobs"`
	Captures int      `json:"captures"`
	Disks    int      `json:"disks"`
	Failures []string `json:"failures,omitempty"`
}

// Import copies a home that has been shut down. The records go last and at once, so after an error it can be run again.
func Import(ctx context.Context, config Config, to Destination) (done Imported, _ error) {
	if !store.IsURL(to.Database) {
		return done, errors.New("--to-database takes a URL that starts with postgres://")
	} else if _, err := os.Stat(config.Home.Path(installationName)); err != nil || config.Cluster != "" {
		return done, fmt.Errorf("%s is not the home of a single machine; set FORKPEN_HOME to that", config.Home)
	}
	b, err := bucket.Open(to.Bucket)
	if err != nil {
		return done, fmt.Errorf("--to-bucket: %w", err)
	}
	target, err := store.Open(ctx, to.Database)
	if err != nil {
		return done, fmt.Errorf("--to-database: %w", err)
	}
	defer target.Close()
	if _, err := target.Clustered(ctx); !errors.Is(err, store.ErrNotFound) {
		return done, cmp.Or(err, errors.New("--to-database has records already; give a new one, and install the cluster afterwards"))
	}
	err = run(ctx, config, func(p *process) error {
		i := &importer{process: p, bucket: b}
		defer func() { done = i.done }()
		return i.run(ctx, target, to.KeyDir)
	})
	if errors.Is(err, ErrRunning) {
		err = fmt.Errorf("the server of %s is running; run `forkpen shutdown` first", config.Home)
	}
	return done, err
}

type importer struct {
	*process
	bucket *bucket.Bucket
	// records are a copy of the home's, which are changed into a cluster's.
	records *store.Store
	machine *node.Local
	// archiveKey is that file.
	archiveKey []byte
	done       Imported
}

func (i *importer) run(ctx context.Context, target *store.Store, keyDir string) (err error) {
	local, err := blob.Open(i.Home.Path("blobs"), nil)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(local.TempDir(), "import-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if i.records, err = store.Open(ctx, filepath.Join(scratch, databaseName)); err != nil {
		return err
	}
	defer i.records.Close()
	if err := i.readRecords(ctx); err != nil {
		return err
	}
	key, err := i.copyKeys(keyDir)
	if err != nil {
		return fmt.Errorf("--to-keys: %w", err)
	}
	machine, closeMachine, err := i.openMachine(ctx, local, &archive.Store{Bucket: i.bucket, Key: key})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeMachine(true)) }()
	shared, err := blob.Open(scratch, i.bucket)
	if i.machine = machine; err != nil {
		return err
	} else if err := i.putFiles(ctx, local, shared); err != nil {
		return err
	}
	return i.records.CopyTo(ctx, target)
}

func (i *importer) readRecords(ctx context.Context) error {
	db, err := openStore(ctx, i.Config)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.CopyTo(ctx, i.records); err != nil {
		return err
	}
	awake, err := i.records.AwakeSandboxes(ctx, "", "")
	if len(awake) > 0 {
		return fmt.Errorf("%d sandboxes are awake; run `forkpen status` and then `forkpen shutdown`, which pauses them", len(awake))
	}
	jobs, jobsErr := i.records.Jobs(ctx, store.JobFilter{State: store.JobRunning, Limit: math.MaxInt32})
	for _, j := range jobs {
		err = cmp.Or(err, i.records.EndJob(ctx, j, "stopped", "it was moved into a cluster; resume it"))
	}
	return cmp.Or(err, jobsErr)
}

// copyKeys returns the one that seals the archives.
func (i *importer) copyKeys(dir string) ([]byte, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for name, from := range map[string]string{tokenKey: "", receiptKey: "", gatewayCA: "", secretKey: i.SecretKey} {
		key, err := os.ReadFile(cmp.Or(from, i.keyPath(name)))
		if err != nil {
			return nil, err
		}
		if there, err := hostfs.ReadOrCreate(filepath.Join(dir, name), func() ([]byte, error) { return key, nil }); err != nil {
			return nil, err
		} else if string(there) != string(key) {
			return nil, fmt.Errorf("%s has another %s; give a new directory", dir, name)
		}
	}
	if err := MakeKeys(dir); err != nil {
		return nil, err
	}
	var err error
	if i.archiveKey, err = os.ReadFile(filepath.Join(dir, archiveKey)); err != nil {
		return nil, err
	}
	return archive.OpenKey(filepath.Join(dir, archiveKey))
}

// note goes on after what was damaged in the home already.
func (i *importer) note(count *int, what string, err error) error {
	if err == nil {
		*count++
	} else if fault.Damaged.Has(err) || errors.Is(err, blob.ErrDamaged) {
		i.done.Failures, err = append(i.done.Failures, fmt.Sprintf("%s: %v", what, err)), nil
	}
	return err
}

func (i *importer) putFiles(ctx context.Context, local, shared *blob.Store) error {
	status, statusErr := i.machine.Status(ctx)
	installation, err := i.records.Installation(ctx)
	if err = cmp.Or(err, statusErr); err != nil {
		return err
	} else if others, err := i.records.OnOtherNodes(ctx, status.Node); others || err != nil {
		return cmp.Or(err, errors.New("another machine shares this home's database, and has sandboxes, snapshots or volumes; delete those first"))
	} else if err := i.bucket.Claim(ctx, installation); err != nil {
		return fmt.Errorf("--to-bucket: %w", err)
	} else if err := i.bucket.Pin(ctx, archiveKey, i.archiveKey); err != nil {
		return fmt.Errorf("--to-keys: %w", err)
	}
	blobs, blobsErr := i.records.BlobsInUse(ctx)
	captures, capturesErr := i.records.KeptCaptures(ctx)
	disks, disksErr := i.records.Disks(ctx, status.Node)
	if err := cmp.Or(blobsErr, capturesErr, disksErr); err != nil {
		return err
	}
	for _, id := range blobs {
		if err := i.note(&i.done.Blobs, "blob "+id, putBlob(ctx, local, shared, id)); err != nil {
			return err
		}
	}
	for _, id := range captures {
		if err := i.note(&i.done.Captures, "capture "+id, second(i.machine.Archive(ctx, &pb.ArchiveRequest{Capture: id}))); err != nil {
			return err
		}
	}
	var copies []store.Copy
	for _, d := range disks {
		c := store.Copy{Capture: ident.New() + "/" + ident.New(), Tenant: d.Tenant, Subject: d.Subject, AsOf: store.Now()}
		_, err := i.machine.Archive(ctx, &pb.ArchiveRequest{Capture: c.Capture, Disk: d.ID})
		if err == nil {
			copies = append(copies, c)
		}
		if err := i.note(&i.done.Disks, "the disk of "+cmp.Or(d.Name, d.Subject), err); err != nil {
			return err
		}
	}
	return i.records.LeaveMachine(ctx, copies)
}

func putBlob(ctx context.Context, local, shared *blob.Store, id string) error {
	if has, err := shared.Has(ctx, id); has || err != nil {
		return err
	}
	f, err := local.Open(ctx, id)
	if err != nil {
		return err
	}
	defer f.Close()
	return shared.Publish(ctx, id, f)
}
