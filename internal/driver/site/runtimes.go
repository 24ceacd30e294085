package site

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const (
	// AgentName is the agent's file, in its runtime's directory.
	AgentName = "forkpen-guest"
	// RecipeName says how a guest was booted. It is in its directory, and among what is saved with its memory.
	RecipeName = "guest.json"
)

// A Recipe is the start of each driver's own. Memory restores only under the same, whatever this version would choose.
type Recipe struct {
	Version        int
	Runtime, Agent string // as installed
}

// ReadRecipe reads the one in dir into a driver's own type, if it has this version.
func ReadRecipe(dir string, version int, into any) error {
	var r Recipe
	data, err := os.ReadFile(filepath.Join(dir, RecipeName))
	if err == nil {
		err = errors.Join(json.Unmarshal(data, &r), json.Unmarshal(data, into))
	}
	if err == nil && r.Version != version {
		err = fmt.Errorf("%s is in format %d, and this forkpen reads %d", RecipeName, r.Version, version)
	}
	return err
}

// CheckRuntimes says why memory that was saved under a recipe cannot be restored here, if it cannot.
func (s *Site) CheckRuntimes(r Recipe) error {
	for _, name := range []string{r.Runtime, r.Agent} {
		if slices.Contains(s.Withdrawn, name) {
			return fmt.Errorf("the operator has withdrawn runtime %s, which saved it", name)
		} else if _, err := os.Stat(s.RuntimeDir(name)); err != nil {
			return fmt.Errorf("runtime %s, which saved it, is no longer on this machine", name)
		}
	}
	return nil
}

// Install copies a program, as file, into a directory that has its hash for a name, so that
// an upgrade changes nothing under a running guest. It returns that name.
func (s *Site) Install(source, file string) (string, error) {
	name, err := installAs(filepath.Join(s.Dir, "bin"), source, file)
	s.Keep(file, name)
	return name, err
}

// Keep marks a runtime as in use, until another has its role.
func (s *Site) Keep(role, name string) { s.current.Store(role, name) }

// Steward returns the path of the installed agent, which an upgrade does not replace.
func (s *Site) Steward() string { return filepath.Join(s.RuntimeDir(s.AgentRuntime), AgentName) }

// Runtimes implements driver.Driver.
func (s *Site) Runtimes() (list []driver.Runtime, _ error) {
	installed, err := os.ReadDir(filepath.Join(s.Dir, "bin"))
	guests, guestsErr := os.ReadDir(s.Bundle(""))
	used := map[string]bool{}
	for _, name := range s.current.Range {
		used[name.(string)] = true
	}
	if slices.ContainsFunc(installed, func(e os.DirEntry) bool { return !used[e.Name()] }) {
		for _, entry := range guests {
			var r Recipe
			_ = ReadRecipe(s.Bundle(entry.Name()), 0, &r) // of any version
			used[r.Agent], used[r.Runtime] = true, true
		}
	}
	for _, entry := range installed {
		list = append(list, driver.Runtime{Name: entry.Name(), Size: hostfs.DiskUse(s.RuntimeDir(entry.Name())), InUse: used[entry.Name()]})
	}
	return list, errors.Join(err, guestsErr)
}

// RuntimeDir implements driver.Driver.
func (s *Site) RuntimeDir(name string) string {
	return filepath.Join(s.Dir, "bin", filepath.Base(name))
}

// RemoveRuntime implements driver.Driver.
func (s *Site) RemoveRuntime(name string) error { return os.RemoveAll(s.RuntimeDir(name)) }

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
