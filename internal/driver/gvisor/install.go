package gvisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const (
	runscName  = "runsc"
	agentName  = "forkpen-guest"
	sidecarDir = "gvisor-bin"
)

// The runtime answers to these names too.
var sidecars = []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"}

// install copies the runtime and the agent into the driver's directory, each
// under its hash, so that an upgrade changes nothing under a running guest.
func (d *Driver) install() (err error) {
	if d.agent, err = installAs(d.installed(""), d.Agent, agentName); err != nil {
		return err
	}
	if d.runtime, err = installAs(d.installed(""), d.Runtime, runscName); err != nil {
		return err
	}
	return LinkSidecars(filepath.Join(d.installed(d.runtime), sidecarDir), "../"+runscName)
}

func (d *Driver) installed(name string) string { return filepath.Join(d.Dir, "bin", name) }

// Steward returns the path of the installed agent, which an upgrade does not replace.
func (d *Driver) Steward() string { return filepath.Join(d.installed(d.agent), agentName) }

// Runtimes implements driver.Driver.
func (d *Driver) Runtimes() (list []driver.Runtime, _ error) {
	installed, err := os.ReadDir(d.installed(""))
	guests, guestsErr := os.ReadDir(d.bundle(""))
	used := map[string]bool{d.agent: true, d.runtime: true}
	for i := 0; i < len(guests) && len(installed) > 2; i++ {
		r, _ := readRecipe(d.bundle(guests[i].Name()))
		used[r.Agent], used[r.Runtime] = true, true
	}
	for _, entry := range installed {
		list = append(list, driver.Runtime{Name: entry.Name(), Size: hostfs.DiskUse(d.installed(entry.Name())), InUse: used[entry.Name()]})
	}
	return list, errors.Join(err, guestsErr)
}

// RuntimeDir implements driver.Driver.
func (d *Driver) RuntimeDir(name string) string { return d.installed(filepath.Base(name)) }

// RemoveRuntime implements driver.Driver.
func (d *Driver) RemoveRuntime(name string) error { return os.RemoveAll(d.RuntimeDir(name)) }

// LinkSidecars fills dir with the names under which runsc starts its helpers.
func LinkSidecars(dir, runtime string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range sidecars {
		if err := os.Symlink(runtime, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// installAs copies source to root/HASH/name, and returns HASH.
func installAs(root, source, name string) (string, error) {
	in, err := os.Open(source)
	if err != nil {
		return "", err
	}
	defer in.Close()
	h := sha256.New()
	size, err := io.Copy(h, in)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, fmt.Sprintf("%.16x", h.Sum(nil)))
	path := filepath.Join(dir, name)
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return filepath.Base(dir), nil
	}

	// Whatever our umask is, every user of a guest must be able to run the agent's SFTP server.
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return "", err
	}
	out, err := os.CreateTemp(root, "copy-")
	if err != nil {
		return "", err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	if _, err = in.Seek(0, io.SeekStart); err == nil {
		_, err = io.Copy(out, in)
	}
	if err == nil {
		err = errors.Join(out.Chmod(0o555), hostfs.Commit(out, path))
	}
	if err != nil {
		return "", fmt.Errorf("install %s: %w", source, err)
	}
	return filepath.Base(dir), nil
}
