package kube

import (
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/forkpen/forkpen/deploy/image/assemble"
	"github.com/forkpen/forkpen/internal/testenv"
)

// The cluster has these images from its start. There is no registry to pull any from.
const (
	// Forkpen is what `make image` makes, with the binaries under test.
	Forkpen = "localhost/forkpen:dev"
	// Toolbox is BusyBox, and sleeps unless it is given a command.
	Toolbox = "localhost/toolbox:dev"
)

// LoadForkpen makes the image Forkpen from the binaries as they are now. Containers that start afterwards have those.
func LoadForkpen() error { return LoadForkpenFrom(testenv.Bin(""), Forkpen) }

// LoadForkpenFrom makes an image of this name from the four binaries of a directory.
func LoadForkpenFrom(bin, tag string) error {
	root, err := output(nil, testenv.Path("scripts", "image-root.sh"), runtime.GOARCH)
	if err != nil {
		return err
	}
	recipe, err := assemble.Forkpen(root, bin, runtime.GOARCH)
	if err != nil {
		return err
	}
	return load(recipe, tag)
}

func loadToolbox() error {
	busybox := testenv.Path(".cache/cluster/debian/bin/busybox")
	if _, err := os.Stat(busybox); err != nil {
		busybox = testenv.Path(".cache/cluster/debian/usr/bin/busybox")
	}
	list, err := output(nil, busybox, "--list")
	if err != nil {
		return err
	}
	layer, err := assemble.Programs([]string{busybox}, slices.DeleteFunc(strings.Fields(list), func(applet string) bool { return applet == "busybox" }))
	if err != nil {
		return err
	}
	return load(assemble.Recipe{Arch: runtime.GOARCH, Layers: [][]byte{layer}, Config: v1.Config{Cmd: []string{"sleep", "inf"}, Env: []string{"PATH=/usr/bin"}}}, Toolbox)
}

func load(recipe assemble.Recipe, tagged string) error {
	tag, err := name.NewTag(tagged)
	if err != nil {
		return err
	}
	image, err := recipe.Image(false)
	if err != nil {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(tarball.Write(tag, image, w)) }()
	return Import(r)
}

// Import gives the node the images of an archive, such as `make image` writes.
func Import(archive io.Reader) error {
	_, err := output(archive, "ctr", "images", "import", "-")
	return err
}
