// Package assemble puts container images together from files. The same files give the same bytes.
package assemble

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// epoch is the time of every file, as in scripts/image-root.sh.
var epoch = time.Unix(315532800, 0).UTC()

// A Recipe is an image, with its layers as tar archives.
type Recipe struct {
	Arch   string
	Config v1.Config
	Layers [][]byte
}

// Forkpen returns the recipe of forkpen's image: the archive of a Debian root, and the binaries of a directory.
func Forkpen(root, bin, arch string) (Recipe, error) {
	var paths []string
	for _, name := range []string{"forkpen", "forkpen-guest", "forkpen-micro", "forkpen-runtime"} {
		paths = append(paths, filepath.Join(bin, name))
	}
	debian, rootErr := os.ReadFile(root)
	programs, err := Programs(paths, nil)
	return Recipe{Arch: arch, Layers: [][]byte{debian, programs}, Config: v1.Config{
		Entrypoint: []string{"/usr/bin/forkpen"},
		Cmd:        []string{"serve"},
		Env:        []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "FORKPEN_HOME=/var/lib/forkpen"},
		Labels:     map[string]string{"org.opencontainers.image.title": "forkpen"},
	}}, errors.Join(rootErr, err)
}

// Programs returns a layer that has these files in /usr/bin, and there the aliases as links to the first.
func Programs(paths, aliases []string) ([]byte, error) {
	var layer bytes.Buffer
	var err error
	w := tar.NewWriter(&layer)
	add := func(h tar.Header, content []byte) {
		h.Mode, h.ModTime, h.Size = 0o755, epoch, int64(len(content))
		err = errors.Join(err, w.WriteHeader(&h))
		_, writeErr := w.Write(content)
		err = errors.Join(err, writeErr)
	}
	add(tar.Header{Typeflag: tar.TypeDir, Name: "usr/"}, nil)
	add(tar.Header{Typeflag: tar.TypeDir, Name: "usr/bin/"}, nil)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		add(tar.Header{Typeflag: tar.TypeReg, Name: "usr/bin/" + filepath.Base(path)}, content)
	}
	for _, alias := range aliases {
		add(tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/bin/" + alias, Linkname: filepath.Base(paths[0])}, nil)
	}
	err = errors.Join(err, w.Close())
	return layer.Bytes(), err
}

// Image returns the image. Its ID is the same whether its layers are compressed or not.
func (r Recipe) Image(compress bool) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: r.Arch, Created: v1.Time{Time: epoch}, Config: r.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	layers := make([]v1.Layer, len(r.Layers))
	for i, archive := range r.Layers {
		if !compress {
			layers[i] = static.NewLayer(archive, types.DockerUncompressedLayer)
			continue
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
		if layers[i], err = tarball.LayerFromOpener(open, tarball.WithCompressionLevel(6), tarball.WithCompressedCaching); err != nil {
			return nil, err
		}
	}
	return mutate.AppendLayers(image, layers...)
}
