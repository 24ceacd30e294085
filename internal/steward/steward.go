// Package steward does the work on disks and volumes that the server cannot or
// should not: it mounts them, and reads and removes what guests wrote there.
//
// Each job is a short-lived process of the keeper's, so it has the keeper's
// mounts and, without root, its subordinate IDs. Before it looks at anything
// that a guest wrote, it makes that directory its root, so no link leads out.
package steward

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guest"
)

// Subcommand is the first argument of a steward. The second is its Job, as
// JSON, and descriptor 3 is a socket to the server.
const Subcommand = "steward"

// A Job is one operation on Dir.
type Job struct {
	Op   Op
	Dir  string
	File string `json:",omitempty"`
	Size int64  `json:",omitempty"`
	// Below and Protect are for Bind, Full for Serve, and Probe for Failed.
	Below   string   `json:",omitempty"`
	Protect []string `json:",omitempty"`
	Full    bool     `json:",omitempty"`
	Probe   bool     `json:",omitempty"`
}

// Op is what a steward is to do.
type Op string

// The operations.
const (
	Format  Op = "format"  // make File a file system of Size bytes
	Mount   Op = "mount"   // mount File on Dir, unless something is
	Unmount Op = "unmount" // unmount Dir, if it is mounted
	Mounted Op = "mounted" // name the directories in Dir that have a mount in them
	Failed  Op = "failed"  // name those of them that have refused a write, or with Probe that would
	Sync    Op = "sync"    // make all that was written to Dir durable
	Bind    Op = "bind"    // mount the directory Below File on Dir, without leaving File
	Measure Op = "measure" // count the bytes that Dir takes
	Pack    Op = "pack"    // write Dir, whose quota is Size, to File
	Unpack  Op = "unpack"  // make Dir, and fill it from File if there is one
	Export  Op = "export"  // send Dir's upper layer as tar, in frames of a 4-byte length, up to an empty one
	Remove  Op = "remove"  // remove Dir and all in it
	Serve   Op = "serve"   // answer the agent's calls on files, with no file larger than Size
)

// A Result ends every job but Serve.
type Result struct {
	Size  int64
	Names []string    `json:",omitempty"`
	Class fault.Class `json:",omitempty"`
	Error string      `json:",omitempty"`
	// Failed says that the error is that of a disk which has lost writes, or takes no more.
	Failed bool `json:",omitempty"`
}

// Main does a job.
func Main(encoded string) {
	syscall.CloseOnExec(3)
	server := os.NewFile(3, "server")
	var job Job
	var result Result
	err := json.Unmarshal([]byte(encoded), &job)
	if err == nil && job.Op == Mounted {
		result.Names, err = mounted(job.Dir, isMounted)
	} else if err == nil && job.Op == Failed {
		result.Names, err = mounted(job.Dir, func(mount string) bool { return (job.Probe || hasErrors(mount)) && hasFailed(mount) })
	} else if err == nil {
		result.Size, err = job.do(server)
	}
	if err != nil {
		result.Class, result.Error, result.Failed = fault.ClassOf(err), err.Error(), errors.Is(err, errFailed)
	}
	if job.Op != Serve {
		_ = json.NewEncoder(server).Encode(result) // a server that has gone needs none
	}
}

func (j Job) do(server *os.File) (int64, error) {
	syscall.Umask(0)
	switch j.Op {
	case Format:
		return 0, format(j.File, j.Size)
	case Mount:
		return 0, mount(j.File, j.Dir)
	case Unmount:
		return 0, unmount(j.Dir)
	case Sync:
		return 0, syncDisk(j.Dir)
	case Bind:
		return 0, bind(j.File, j.Below, j.Dir, j.Protect)
	case Measure:
		return measure(j.Dir)
	case Pack:
		return 0, pack(j.Dir, j.File, j.Size)
	case Unpack:
		return 0, unpack(j.File, j.Dir)
	case Export:
		defer server.Write(make([]byte, 4)) //nolint:errcheck // a server that has gone needs no end
		return 0, ExportUpper(j.Dir, framer{server}, false)
	case Remove:
		return 0, os.RemoveAll(j.Dir)
	case Serve:
		syscall.Umask(0o022)
		conn, err := net.FileConn(server)
		limit := &syscall.Rlimit{Cur: uint64(j.Size), Max: uint64(j.Size)}
		if err := errors.Join(err, confine(j.Dir), syscall.Setrlimit(syscall.RLIMIT_FSIZE, limit)); err != nil {
			return 0, err
		}
		guest.ServeFiles(conn.(*net.UnixConn), j.Full)
		return 0, nil
	}
	return 0, fmt.Errorf("the steward cannot %q", j.Op)
}

func confine(dir string) error {
	if err := syscall.Chroot(dir); err != nil {
		return fmt.Errorf("enter %s: %w", dir, err)
	}
	return os.Chdir("/")
}
