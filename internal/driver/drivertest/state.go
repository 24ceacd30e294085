package drivertest

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/ident"
)

// changes touches each kind of thing that a file system has, and survey shows them.
const (
	changes = `cd /root; rm /etc/issue; rm -r /etc/apt; mkdir /etc/apt; echo one > f; ln f hard; ln -s f soft; chown user f; chmod 4711 f
		truncate -s 1T sparse; echo x > $'odd\xff\n'; python3 -c 'import os; os.setxattr("f", "user.k", b"v")'
		(exec 3> gone; rm gone; echo open >&3; exec sleep 1000) >/dev/null 2>&1 & until ! test -e gone && pgrep -x sleep >/dev/null; do :; done; echo $!`
	survey = `cd /root; ls /etc/issue /etc/apt 2>&1 | xargs; stat -c '%U %a %h %s' hard; cat soft odd*; stat -c %s sparse; python3 -c 'import os; print(os.getxattr("f", "user.k"))'`
	seen   = "No such file or directory /etc/apt:\nuser 4711 2 4\none\nx\n1099511627776\nb'v'"
)

func testSaveAndRestore(t *testing.T, s *suite) {
	for _, durable := range []string{"", t.TempDir()} {
		s.spec.DurableDisk, s.spec.From, s.spec.Reused = durable, nil, false
		g := s.boot(t)
		pid := g.sh(t, changes)
		whole, files := t.TempDir(), t.TempDir()
		g.save(t, files, false)
		g.save(t, t.TempDir(), true)
		g.thaw(t).want(t, survey, seen)
		g.save(t, whole, true)
		check(t, s.Destroy(t.Context(), g.id))

		s.spec.From, s.spec.Reused = &driver.Saved{Dir: whole, Memory: true}, true
		g = s.boot(t).thaw(t)
		g.want(t, survey+"; cat /proc/"+pid+"/comm /proc/"+pid+"/fd/3", seen+"\nsleep\nopen")
		check(t, s.Destroy(t.Context(), g.id))

		// The files start alone, also those that were saved with memory.
		entries, err := os.ReadDir(whole)
		check(t, err)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), driver.FilesPrefix) {
				check(t, os.Remove(filepath.Join(whole, entry.Name())))
			}
		}
		for _, dir := range []string{whole, files} {
			if s.spec.From = (&driver.Saved{Dir: dir}); durable != "" {
				s.spec.From = nil
			}
			g = s.boot(t)
			g.want(t, survey+"; pgrep -c sleep", seen+"\n0")
			check(t, s.Destroy(t.Context(), g.id))
		}
	}
}

// Of two copies, neither has the other's randomness, the time of its saving, or the other's writes. Nor does what was saved.
func testCopiesDiffer(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, `echo first | tee /file > /dev/shm/file
		(until test -e /dev/shm/go; do :; done; head -c 16 /dev/urandom | base64 > /dev/shm/random) >/dev/null 2>&1 &`)
	s.spec.From, s.spec.Reused = &driver.Saved{Dir: t.TempDir(), Memory: true}, true
	g.save(t, s.spec.From.Dir, true)
	drawn := map[string]bool{}
	for range 3 {
		before := time.Now()
		g := s.boot(t).thaw(t)
		g.want(t, "cat /file /dev/shm/file; echo second | tee /file > /dev/shm/file; sync", "first\nfirst")
		var now int64
		var random string
		_, err := fmt.Sscan(g.sh(t, "date +%s%N; touch /dev/shm/go; until test -s /dev/shm/random; do :; done; cat /dev/shm/random"), &now, &random)
		if at := time.Unix(0, now); err != nil || drawn[random] || at.Before(before) || time.Until(at) > time.Second {
			t.Errorf("it drew %q, after %v, at %v by its clock, and was started at %v; %v", random, drawn, at, before, err)
		}
		drawn[random] = true
	}
}

func testLargerDisk(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, "head -c 40M /dev/urandom > /first")
	s.spec.From, s.spec.Reused, s.spec.Disk = &driver.Saved{Dir: t.TempDir()}, true, 256<<20
	g.save(t, s.spec.From.Dir, false)
	g = s.boot(t)
	g.want(t, "fallocate -l 200M /second && stat -c %s /first", "41943040")
	g.want(t, "head -c 40M /dev/zero > /third", "No space left")
}

func testFailedSave(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, changes)
	for _, memory := range []bool{true, false} {
		if _, err := g.Save(t.Context(), "/proc/self", memory); err == nil {
			t.Error("saved where nothing can be written")
		}
		g.want(t, survey+"; pgrep -c sleep", seen+"\n1")
	}
}

// A copy that breaks off, as it does on a full disk, must not pass for a start: the caller would drop what was saved.
func testHalfLoadedFiles(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, "head -c 32M /dev/urandom > /large")
	for _, memory := range []bool{true, false} {
		s.spec.From = &driver.Saved{Dir: t.TempDir(), Memory: memory}
		g.save(t, s.spec.From.Dir, memory)
		files, _ := filepath.Glob(filepath.Join(s.spec.From.Dir, driver.FilesPrefix+"*"))
		large := slices.IndexFunc(files, func(path string) bool { info, err := os.Stat(path); return err == nil && info.Size() >= 32<<20 })
		check(t, os.Truncate(files[large], 31<<20))
		id := ident.New()
		if _, err := s.Start(t.Context(), id, s.spec); err == nil {
			t.Errorf("it started on a part of its files, with memory %t", memory)
			check(t, s.Destroy(t.Context(), id))
		}
	}
}

func testMounts(t *testing.T, s *suite) {
	dir := t.TempDir()
	for _, s.spec.DurableDisk = range []string{"", t.TempDir()} {
		s.spec.Mounts = []driver.Mount{{Source: dir, Path: "/mnt/a b,c", Exposed: true}, {Source: dir, Path: "/lib/ro", ReadOnly: true}}
		if s.refuses(t) {
			continue
		}
		a, b := s.boot(t), s.boot(t)
		for _, text := range []string{"first", "second"} { // nothing stale is cached
			a.sh(t, "echo "+text+" > '/mnt/a b,c/f'")
			b.want(t, "cat /lib/ro/f", text)
		}
		b.want(t, "mount -o remount,rw /lib/ro; rm /lib/ro/f || echo denied", "denied")

		a.sh(t, `cd /mnt/a*; chmod u+s f; mknod device b 7 0; python3 -c 'import os; os.open("new", os.O_CREAT, 0o6755)'
			python3 -c 'import os; os.setxattr("f", "security.capability", b"\1\0\0\2\x80" + bytes(15))'; true`)
		entries, err := os.ReadDir(dir)
		check(t, err)
		for _, entry := range entries {
			info, err := entry.Info()
			check(t, err)
			_, noCapability := syscall.Getxattr(filepath.Join(dir, entry.Name()), "security.capability", nil)
			if info.Mode()&(os.ModeSetuid|os.ModeSetgid|os.ModeDevice) != 0 || noCapability == nil {
				t.Errorf("%s is %s; its capabilities: %v", entry.Name(), info.Mode(), noCapability)
			}
		}
		a.want(t, "su user -c 'sudo id -u'", "0")
	}
}

func testHalt(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, "(while :; do echo >> /count; done) >/dev/null 2>&1 & until test -s /count; do :; done")
	check(t, g.agent.Flush(t.Context()))
	var sizes [2]int64
	for i := range sizes {
		check(t, g.Halt(t.Context()))
		sizes[i] = g.export(t)["count"].Size
	}
	if sizes[0] != sizes[1] {
		t.Errorf("a file has grown from %d to %d bytes", sizes[0], sizes[1])
	}
	for range 2 {
		check(t, g.Proceed(t.Context()))
	}
	g.sh(t, fmt.Sprintf("until test $(wc -c < /count) -gt %d; do :; done", sizes[1]))
}

func (g *guest) export(t *testing.T) map[string]*tar.Header {
	t.Helper()
	found := map[string]*tar.Header{}
	check(t, g.Export(t.Context(), func(r io.Reader) error {
		for archive := tar.NewReader(r); ; {
			hdr, err := archive.Next()
			if err == io.EOF {
				return nil
			} else if err != nil {
				return err
			}
			found[path.Clean(hdr.Name)] = hdr
		}
	}))
	return found
}

func testExport(t *testing.T, s *suite) {
	g := s.boot(t)
	g.sh(t, "rm /etc/issue; rm -r /etc/apt; mkdir /etc/apt; echo one >/root/f; touch -d @1000.9 /root/f")
	check(t, g.agent.Flush(t.Context()))
	found := g.export(t)
	f, gone, replaced := found["root/f"], found["etc/issue"], found["etc/apt"]
	if f == nil || gone == nil || replaced == nil || found["etc/passwd"] != nil {
		t.Fatalf("it has %v", slices.Sorted(maps.Keys(found)))
	} else if f.Size != 4 || f.ModTime.Unix() != 1000 || gone.Typeflag != tar.TypeChar || replaced.PAXRecords["SCHILY.xattr.trusted.overlay.opaque"] != "y" {
		t.Errorf("it has %+v, %+v and %+v", f, gone, replaced)
	}

	// A reader that has had enough ends it.
	g.sh(t, "truncate -s 1T /root/sparse")
	check(t, g.agent.Flush(t.Context()))
	enough := errors.New("enough")
	if err := g.Export(t.Context(), func(r io.Reader) error { _, _ = io.CopyN(io.Discard, r, 1<<20); return enough }); !errors.Is(err, enough) {
		t.Errorf("it ended with %v", err)
	}
}

// testGPUFiles needs no GPU: it has a driver's files, and none of its devices.
func testGPUFiles(t *testing.T, s *suite) {
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/library", []byte("the host's"), 0o644))
	check(t, os.WriteFile(dir+"/program", []byte("#!/bin/sh\ncat $LD_LIBRARY_PATH/libcuda.so.1"), 0o755))
	s.spec.GPUs = &gpu.Set{Files: []gpu.File{
		{Source: dir + "/library", Name: "lib/libcuda.so.1.2", Links: []string{"libcuda.so.1"}}, {Source: dir + "/program", Name: "bin/nvidia-smi"},
	}}
	for _, s.spec.DurableDisk = range []string{"", t.TempDir()} {
		if s.refuses(t) {
			continue
		}
		g := s.boot(t)
		g.want(t, "mount -o remount,rw /.nvidia/lib/libcuda.so.1.2; echo mine > /.nvidia/lib/libcuda.so.1 || touch /.nvidia/lib/new || echo denied", "denied")
		g.want(t, "su user -c 'cat /.nvidia/lib/libcuda.so.1'", "the host's")
		g.want(t, "bash -lc nvidia-smi", "the host's")
	}
}
