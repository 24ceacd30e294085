package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// cluster starts two replicas and some nodes, on a PostgreSQL that syncs each commit. They last until the group's end.
func (b *bench) cluster(nodes int) (*testenv.Cluster, *server, error) {
	dir, err := os.MkdirTemp(b.dir, "cluster-")
	if err != nil {
		return nil, nil, err
	}
	c, err := testenv.NewCluster(dir)
	if b.undo = append(b.undo, c.Close, func() error { return os.RemoveAll(dir) }); err != nil {
		return nil, nil, err
	}
	seed, err := testenv.NewHome(filepath.Join(dir, "seed"))
	if err == nil {
		err = errors.Join(c.Postgres.SyncCommits(), seed.KeepOnlyBase(), c.Import(seed))
	}
	if err == nil {
		err = c.Grow(2, nodes)
	}
	if err != nil {
		return nil, nil, err
	}
	s := &server{Server: c.Replicas[0].Server, home: c.Replicas[0].Home}
	return c, s, b.connect(s)
}

func (b *bench) clusterPath() error {
	single, singleErr := b.serve()
	_, replica, err := b.cluster(2)
	if err = errors.Join(err, singleErr); err != nil {
		return err
	}
	for _, job := range []struct {
		name string
		args []string
		goal *float64
	}{{"create", nil, new(15.0)}, {"create and true", []string{"true"}, nil}} {
		alone, clustered := b.creating("one machine", single, job.args...), b.creating("cluster", replica, job.args...)
		if err := b.measure(job.name, paced, alone, clustered); err != nil {
			return err
		}
		b.report.add("a pooled "+job.name+": what the cluster adds", clustered.percentile(0.5)-alone.percentile(0.5), "ms", job.goal)
	}
	var subjects []*subject
	for _, s := range []*server{single, replica} {
		sb, err := s.api.Create(b.ctx, client.CreateOptions{})
		if err != nil {
			return err
		}
		subjects = append(subjects, &subject{settle: s.settle, do: func() (func() error, error) { return nil, b.exec(sb, "true") }})
	}
	subjects[0].name, subjects[1].name = "one machine", "cluster"
	if err := b.measure("true in a running sandbox", backToBack, subjects...); err != nil {
		return err
	}
	b.report.add("a command: what the cluster adds", subjects[1].percentile(0.5)-subjects[0].percentile(0.5), "ms", nil)
	return nil
}
