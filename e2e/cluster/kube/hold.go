package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// heldNote is a file in the state directory of a cluster that is held. It names the checkout.
const heldNote = "held"

// Hold is a function for Main that keeps the cluster for Enter, until the program is ended.
func Hold() int {
	if err := os.WriteFile(filepath.Join(os.Getenv(stateVar), heldNote), []byte(os.Getenv(rootVar)), 0o600); err != nil {
		Exit(err)
	}
	fmt.Println("The cluster is up.")
	for {
		time.Sleep(time.Hour)
	}
}

// held finds the cluster that is held for a checkout, and its first process.
func held(root string) (state string, first int, _ error) {
	notes, _ := filepath.Glob(filepath.Join(stateParent, statePrefix+"*", heldNote))
	for _, note := range notes {
		state = filepath.Dir(note)
		if owner, _ := os.ReadFile(note); string(owner) != root {
			continue
		}
		if lock, err := hostfs.Lock(filepath.Join(state, "lock")); err == nil { // its warden has gone
			_ = lock.Close()
			continue
		}
		pid, err := os.ReadFile(filepath.Join(state, "pid"))
		if err == nil {
			first, err = strconv.Atoi(strings.TrimSpace(string(pid)))
		}
		return state, first, err
	}
	return "", 0, errors.New("no cluster is held for this checkout; run: bin/cluster up")
}

// Enter runs a command in the cluster that is held for this checkout. Tests that it runs use that cluster.
func Enter(args ...string) error {
	root, err := checkout()
	if err != nil {
		return err
	}
	state, first, err := held(root)
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err = errors.Join(err, joinCgroups(state)); err != nil {
		return err
	}
	cmd := command(append([]string{"nsenter", fmt.Sprint("--target=", first), "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "env", "--chdir=" + dir}, args...)...)
	cmd.Env = append(environment(root), roleVar+"="+roleInside)
	return cmd.Run()
}

// Release ends the cluster that is held for this checkout, and waits until it is cleared away.
func Release() error {
	root, err := checkout()
	if err != nil {
		return err
	}
	state, first, err := held(root)
	if err == nil {
		err = syscall.Kill(first, syscall.SIGKILL)
	}
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(state); err != nil {
			return nil
		}
	}
	return fmt.Errorf("%s is still there", state)
}
