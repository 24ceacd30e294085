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

const modprobeUsage = "this is forkpen's small modprobe; use it as: modprobe [-n] [-r] NAME... [OPTION=VALUE...]"

// Modprobe loads or removes modules, by name or alias.
func Modprobe(args []string) error {
	var names, options []string
	dry, remove := false, false
	for _, arg := range args {
		switch letters, short := strings.CutPrefix(arg, "-"); {
		case slices.Contains([]string{"--", "--quiet", "--all", "--verbose"}, arg):
		case arg == "--dry-run" || arg == "--remove":
			dry, remove = dry || arg == "--dry-run", remove || arg == "--remove"
		case short && strings.Trim(letters, "abnqrv") == "":
			dry, remove = dry || strings.Contains(letters, "n"), remove || strings.Contains(letters, "r")
		case short:
			return errors.New(modprobeUsage)
		case strings.Contains(arg, "="):
			options = append(options, arg)
		default:
			names = append(names, strings.ReplaceAll(arg, "-", "_"))
		}
	}
	x, err := readIndex()
	if len(names) == 0 {
		return errors.New(modprobeUsage)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = x.each(names[i], func(module string) error {
			if dry {
				return nil
			} else if !remove {
				return x.load(module, strings.Join(options, " "))
			} else if err := unix.DeleteModule(module, unix.O_NONBLOCK); err != nil && err != unix.ENOENT {
				return fmt.Errorf("remove module %s: %w", module, err)
			}
			return nil
		})
	}
	return err
}

// each fails only if it does for all that a name stands for: of a cipher's forms, only some may suit the CPU.
func (x index) each(name string, do func(module string) error) error {
	var failures []error
	for _, module := range x.resolve(name) {
		failures = append(failures, do(module))
	}
	if len(failures) == 0 && !strings.Contains(string(x), "\nbuiltin "+name+"\n") {
		return fmt.Errorf("this machine's kernel has no module %s", name)
	} else if slices.Contains(failures, nil) {
		return nil
	}
	return errors.Join(failures...)
}
