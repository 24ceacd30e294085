package vminit

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/wire"
)

// ModprobeName is the name under which the agent's program loads modules, for the kernel and for root.
const ModprobeName = "modprobe"

// index is the text of a wire.ModuleIndex, in which - and _ are the same.
type index string

func readIndex() (index, error) {
	text, err := os.ReadFile(wire.ModulesMount + "/" + wire.ModuleIndex)
	return index("\n" + strings.ReplaceAll(string(text), "-", "_")), err
}

// needs returns what a module does, if there is such a one.
func (x index) needs(name string) (_ []string, found bool) {
	_, rest, found := strings.Cut(string(x), "\nmodule "+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line), found
}

// resolve returns the modules that a name or an alias stands for.
func (x index) resolve(name string) (names []string) {
	if _, found := x.needs(name); found {
		return []string{name}
	}
	for line := range strings.Lines(string(x)) {
		if alias, ok := strings.CutPrefix(line, "alias "); ok && name != "" && (alias[0] == name[0] || alias[0] == '*') {
			pattern, module, _ := strings.Cut(strings.TrimSpace(alias), " ")
			if match, _ := path.Match(pattern, name); match {
				names = append(names, module)
			}
		}
	}
	return names
}

func (x index) load(name, options string) error {
	if _, err := os.Stat("/sys/module/" + name + "/initstate"); err == nil {
		return nil
	}
	needs, _ := x.needs(name)
	for _, other := range needs {
		if err := x.load(other, ""); err != nil {
			return err
		}
	}
	f, err := os.Open(wire.ModulesMount + "/" + name + ".ko")
	if err == nil {
		defer f.Close()
		err = unix.FinitModule(int(f.Fd()), options, 0)
	}
	if err != nil && err != unix.EEXIST {
		return fmt.Errorf("load module %s: %w", name, err)
	}
	return nil
}

// loadModules passes over those that are not modules. They may be built in.
func loadModules(names ...string) error {
	x, err := readIndex()
	for _, name := range names {
		if _, found := x.needs(name); found && err == nil {
			err = x.load(name, "")
		}
	}
	return err
}

// Modprobe loads modules by name or alias. It takes their options, and passes over all flags but those that would remove.
func Modprobe(args []string) error {
	x, err := readIndex()
	if slices.Contains(args, "-r") || slices.Contains(args, "--remove") {
		return errors.New("this modprobe only loads; rmmod removes")
	}
	options := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "" || arg[0] == '-' || !strings.Contains(arg, "=") })
	for _, arg := range args {
		if err != nil || strings.HasPrefix(arg, "-") || strings.Contains(arg, "=") {
			continue
		}
		name := strings.ReplaceAll(arg, "-", "_")
		modules := x.resolve(name)
		if len(modules) == 0 && !strings.Contains(string(x), "\nbuiltin "+name+"\n") {
			return fmt.Errorf("this machine's kernel has no module %s", arg)
		}
		// Of several, such as a cipher's forms, only some may suit the CPU.
		var failures []error
		for _, module := range modules {
			failures = append(failures, x.load(module, strings.Join(options, " ")))
		}
		if !slices.Contains(failures, nil) {
			err = errors.Join(failures...)
		}
	}
	return err
}
