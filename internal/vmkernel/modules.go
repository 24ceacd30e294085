package vmkernel

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/internal/image/erofs"
	"github.com/forkpen/forkpen/internal/wire"
)

// keptDrivers are the directories of those that need no hardware.
var keptDrivers = []string{"block", "md", "net", "net/ipvlan", "net/vxlan", "net/wireguard", "virtio"}

func wanted(file string) bool {
	dir := strings.TrimPrefix(path.Dir(file), "kernel/") + "/"
	if below, isDriver := strings.CutPrefix(dir, "drivers/"); isDriver {
		return slices.Contains(keptDrivers, path.Clean(below))
	}
	return !slices.ContainsFunc([]string{"sound/", "virt/", "arch/x86/kvm/", "arch/x86/events/"}, func(top string) bool { return strings.HasPrefix(dir, top) })
}

// moduleName returns "" for a file that is no module.
func moduleName(file string) string {
	name, packing, found := strings.Cut(path.Base(file), ".ko")
	if !found || !slices.Contains([]string{"", ".xz", ".zst", ".gz"}, packing) {
		return ""
	}
	return strings.ReplaceAll(name, "-", "_")
}

// addModule takes any file of a modules' directory.
func (p *parts) addModule(file string, read func() ([]byte, error)) (err error) {
	if name := moduleName(file); name != "" && wanted(file) {
		p.modules[name], err = read()
	} else if file == "modules.builtin" {
		list, err := read()
		for line := range strings.FieldsSeq(string(list)) {
			p.builtin = append(p.builtin, moduleName(line))
		}
		return err
	}
	return err
}

type module struct {
	name           string
	code           []byte
	needs, aliases []string
}

func (m *module) unpack(release string) (err error) {
	var info []byte
	if m.code, err = decompress(m.code); err == nil {
		var f *elf.File
		if f, err = elf.NewFile(bytes.NewReader(m.code)); err == nil && f.Section(".modinfo") != nil {
			info, err = f.Section(".modinfo").Data()
		}
	}
	if err != nil {
		return fmt.Errorf("module %s is damaged: %w", m.name, err)
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "depends":
			m.needs = strings.Fields(strings.NewReplacer(",", " ", "-", "_").Replace(value))
		case key == "alias" && !strings.ContainsAny(value, " \n"):
			m.aliases = append(m.aliases, value)
		case key == "vermagic" && !strings.HasPrefix(value, release+" "):
			return fmt.Errorf("module %s is for %.60q, and the kernel is %s; give that release's modules", m.name, value, release)
		}
	}
	return nil
}

// writeModules writes both files that have modules, and counts those.
func (p *parts) writeModules(dir string) (int, error) {
	var work errgroup.Group
	work.SetLimit(runtime.NumCPU())
	all := map[string]*module{}
	for name, code := range p.modules {
		m := &module{name: name, code: code}
		all[name] = m
		work.Go(func() error { return m.unpack(p.release) })
	}
	if err := work.Wait(); err != nil {
		return 0, err
	}
	for _, name := range slices.Concat(wire.FirstModules[1:], wire.LaterModules) { // newer kernels have the first in another form
		if len(p.builtin) > 0 && all[name] == nil && !slices.Contains(p.builtin, name) {
			return 0, fmt.Errorf("kernel %s has no %s, which every VM needs; give modules that have it, or another kernel, such as Debian's for clouds", p.release, name)
		}
	}
	first := map[string]*module{}
	for names := slices.Clone(wire.FirstModules); len(names) > 0; names = names[1:] {
		if m := all[names[0]]; m != nil && first[m.name] == nil {
			first[m.name], names = m, append(names, m.needs...)
		}
	}
	var cpio Initramfs
	cpio.Dir(wire.AgentMount)
	cpio.Dir(wire.ModulesMount)
	for _, f := range p.filesOf(first) {
		cpio.File(wire.ModulesMount+"/"+f.name, 0o644, f.data)
	}
	return len(all), errors.Join(os.WriteFile(filepath.Join(dir, FirstName), cpio.Finish(), 0o644), writeImage(filepath.Join(dir, ModulesName), p.filesOf(all)))
}

type file struct {
	name string
	data []byte
}

// filesOf returns modules and their index, in an order that does not vary.
func (p *parts) filesOf(modules map[string]*module) (files []file) {
	var index []byte
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		m := modules[name]
		index, files = fmt.Appendln(index, "module", name, strings.Join(m.needs, " ")), append(files, file{name + ".ko", m.code})
		for _, alias := range m.aliases {
			index = fmt.Appendln(index, "alias", alias, name)
		}
	}
	for _, name := range p.builtin {
		index = fmt.Appendln(index, "builtin", name)
	}
	return append(files, file{wire.ModuleIndex, index})
}

func writeImage(path string, files []file) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	w, root := erofs.NewWriter(out), &erofs.Inode{Type: erofs.Directory, Perm: 0o755}
	for _, f := range files {
		inode := &erofs.Inode{Type: erofs.Regular, Perm: 0o644}
		if err := w.WriteData(inode, bytes.NewReader(f.data), int64(len(f.data))); err != nil {
			return err
		}
		root.Entries = append(root.Entries, erofs.Entry{Name: f.name, Inode: inode})
	}
	return w.Finish(root)
}
