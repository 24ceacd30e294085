package gpu

import (
	"debug/elf"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	cdi "tags.cncf.io/container-device-interface/specs-go"

	"github.com/forkpen/forkpen/internal/plain"
)

const cuda = "libcuda.so"

var libraryName = plain.Lazy(`^lib[A-Za-z0-9_+-]+\.so(\.[0-9]+)*$`)

// driverFiles picks what a guest gets of a specification's mounts. The links are those that its hooks would make.
func driverFiles(mounts []*cdi.Mount, driver string) (files []File, _ error) {
	taken := map[string]bool{}
	for _, m := range mounts {
		if m == nil {
			continue
		}
		name := path.Base(m.ContainerPath)
		f := File{Source: m.HostPath, Name: "bin/" + name}
		if libraryName.MatchString(name) {
			f.Name = "lib/" + name
		} else if name != "nvidia-smi" {
			continue
		}
		if taken[f.Name] {
			continue
		}
		version, isCUDA := strings.CutPrefix(name, cuda+".")
		if isCUDA && IsVersion(version) && numbers(version) != numbers(driver) {
			return nil, fmt.Errorf("the CDI specification is for NVIDIA driver %s, and %s is loaded; restart the machine if it was just upgraded, or else %s", version, driver, regenerate)
		}
		soname, native, err := examine(f.Source)
		if err != nil {
			return nil, fmt.Errorf("the CDI specification names a file that cannot be used: %w; %s", err, regenerate)
		} else if !native {
			continue
		}
		if isCUDA {
			f.Links = []string{cuda} // which programs that compile kernels link with
		}
		if libraryName.MatchString(soname) {
			f.Links = append(f.Links, soname)
		}
		taken[f.Name] = true
		f.Links = slices.DeleteFunc(f.Links, func(link string) bool { return taken["lib/"+link] })
		for _, link := range f.Links {
			taken["lib/"+link] = true
		}
		files = append(files, f)
	}
	if !taken["lib/"+cuda+".1"] {
		return nil, fmt.Errorf("the CDI specification mounts no %s.1; install the driver's compute libraries, and %s", cuda, regenerate)
	}
	return files, nil
}

// examine returns the name by which programs ask for a library. One of 32 bits, whose names are the same, is not native.
func examine(file string) (soname string, native bool, _ error) {
	if info, err := os.Stat(file); err != nil {
		return "", false, err
	} else if !info.Mode().IsRegular() || !path.IsAbs(file) {
		return "", false, fmt.Errorf("%q is not the absolute path of a regular file", file)
	}
	f, err := elf.Open(file)
	if err != nil {
		return "", false, fmt.Errorf("%q: %w", file, err)
	}
	defer f.Close()
	if names, _ := f.DynString(elf.DT_SONAME); len(names) > 0 {
		soname = names[0]
	}
	return soname, f.Class == elf.ELFCLASS64, nil
}
