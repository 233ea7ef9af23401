// Command images builds the container images of Glovebox's programs, with no
// daemon and no base image. `make images` runs it.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// programsOf holds the programs of each image. The first is its entry point.
var programsOf = map[string][]string{
	"glovebox":      {"glovebox"},
	"glovebox-node": {"glovebox-node", "glovebox-guest"},
}

func main() {
	var build builder
	flag.StringVar(&build.programs, "programs", "bin", "the directory of the programs")
	flag.StringVar(&build.certificates, "certificates", "/etc/ssl/certs/ca-certificates.crt", "the authorities that the programs trust")
	flag.StringVar(&build.architecture, "architecture", runtime.GOARCH, "that of the programs")
	out := flag.String("out", "bin/images", "where to write each image, as `docker save` would")
	registry := flag.String("push", "", "also push them under this `REGISTRY/PATH`, with Docker's stored login")
	tag := flag.String("tag", "dev", "their tag")
	flag.Parse()
	for _, image := range slices.Sorted(maps.Keys(programsOf)) {
		if err := publish(build, image, *out, *registry, *tag); err != nil {
			fmt.Fprintf(os.Stderr, "images: %s: %v\n", image, err)
			os.Exit(1)
		}
	}
}

func publish(build builder, imageName, out, registry, tag string) error {
	reference, err := name.NewTag(path.Join(registry, imageName) + ":" + tag)
	if err != nil {
		return err
	}
	image, err := build.image(programsOf[imageName])
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o750); err != nil {
		return err
	}
	if err := tarball.WriteToFile(filepath.Join(out, imageName+".tar"), reference, image); err != nil || registry == "" {
		return err
	}
	if err := remote.Write(reference, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	_, err = fmt.Println("pushed", reference)
	return err
}
