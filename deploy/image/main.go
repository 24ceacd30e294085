// Command image makes forkpen's container image, with no container engine. `make image` runs it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/forkpen/forkpen/deploy/image/assemble"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	root := flags.String("root", "", "the archive that scripts/image-root.sh names")
	bin := flags.String("bin", "bin", "the directory of the four binaries")
	arch := flags.String("arch", runtime.GOARCH, "what they and the root are built for")
	tagged := flags.String("name", "localhost/forkpen:dev", "the image's name, as REGISTRY/REPOSITORY:TAG")
	out := flags.String("o", "", "write an archive here, for docker load or ctr images import")
	push := flags.Bool("push", false, "push to the name's registry, with the credentials in Docker's configuration")
	_ = flags.Parse(args) // it exits
	if *root == "" || *out == "" && !*push {
		return errors.New("give -root, and -o or -push")
	}
	tag, err := name.NewTag(*tagged, name.WithDefaultRegistry(""))
	if err != nil {
		return err
	}
	if *push && tag.RegistryStr() == "" {
		return fmt.Errorf("%s names no registry to push to", tag)
	}
	recipe, err := assemble.Forkpen(*root, *bin, *arch)
	if err != nil {
		return err
	}
	image, err := recipe.Image(true)
	if err == nil && *out != "" {
		err = tarball.WriteToFile(*out, tag, image)
	}
	if err == nil && *push {
		err = remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	if err != nil {
		return err
	}
	digest, err := image.Digest()
	fmt.Printf("%s@%s\n", tag, digest)
	return err
}
