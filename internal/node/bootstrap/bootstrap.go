// Package bootstrap builds root file systems with mmdebstrap, of this machine's
// release and from its own package sources, so they need neither Docker nor an
// image registry. [Base] is the recipe of the image base.
package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/durable"

	"github.com/glovebox-sh/glovebox/internal/buildcache"
)

const (
	tarballName = "rootfs.tar"
	// filesDir is where a recipe's scripts find its files, inside the image.
	filesDir = "recipe"
)

// A Recipe is Debian's essential set, and what is done to it.
type Recipe struct {
	Name     string
	Packages []string
	// Omitted holds patterns of what to delete, besides the documentation.
	Omitted []string

	// files has the two scripts below, and what they install.
	files fs.FS
	// These run in the image, before the packages are installed and after.
	before, after string
	// conda holds packages from conda-forge, for condaPrefix.
	conda       []string
	condaPrefix string
}

// alwaysOmitted is what no program reads. Each file costs time at each unpacking.
var alwaysOmitted = []string{
	"/usr/share/bash-completion",
	"/usr/share/doc",
	"/usr/share/info",
	"/usr/share/lintian",
	"/usr/share/locale",
	"/usr/share/man",
	"/var/cache/debconf",
	"/var/lib/dpkg/info",
	"/var/log/*",
	// mmdebstrap copies these from the machine that it runs on.
	"/etc/apt/sources.list*",
	"/etc/hostname",
	"/etc/resolv.conf",
}

// Tarball returns the path of the recipe's result, an uncompressed tar file in
// the user's cache that the caller must not change. It builds that if the recipe
// is new or rebuild is set, and then tells progress of each step.
func (r Recipe) Tarball(ctx context.Context, rebuild bool, progress func(step string)) (string, error) {
	release, err := hostRelease(osReleaseFile)
	if err != nil {
		return "", err
	}
	files, err := r.readFiles()
	if err != nil {
		return "", err
	}
	options := append(r.options(), release)
	entry := buildcache.Entry{
		Name: r.Name, Recipe: slices.Concat(options, r.conda, files), Rebuild: rebuild,
		Waiting: func() { progress("waiting for another build") },
	}
	dir, err := entry.Dir(ctx, func(dir string) error { return r.build(ctx, dir, release, options, progress) })
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, tarballName), nil
}

// readFiles returns each file's name and content.
func (r Recipe) readFiles() (files []string, err error) {
	if r.files == nil {
		return nil, nil
	}
	err = fs.WalkDir(r.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(r.files, name)
		files = append(files, name, string(content))
		return err
	})
	return files, err
}

func (r Recipe) options() []string {
	const inImage = `chroot "$1" sh `
	options := []string{
		"--variant=essential",
		"--architectures=" + runtime.GOARCH,
		"--include=" + strings.Join(r.Packages, ","),
		"--dpkgopt=force-unsafe-io",
	}
	omitted := slices.Concat(r.Omitted, alwaysOmitted)
	if len(r.conda) > 0 {
		options = append(options, "--customize-hook=copy-in "+filepath.Base(r.condaPrefix)+" "+filepath.Dir(r.condaPrefix))
	}
	if r.files != nil {
		options = append(options,
			"--essential-hook=copy-in "+filesDir+" /",
			"--essential-hook="+inImage+"/"+filesDir+"/"+r.before,
			"--customize-hook="+inImage+"/"+filesDir+"/"+r.after)
		omitted = append(omitted, "/"+filesDir)
	}
	return append(options, "--customize-hook="+inImage+"-c 'rm -rf "+strings.Join(omitted, " ")+"'")
}

func (r Recipe) build(ctx context.Context, dir, release string, options []string, progress func(string)) error {
	if err := r.checkTools(); err != nil {
		return err
	}
	sources, err := hostSources(ctx, release)
	if err != nil {
		return err
	}
	staging := filepath.Join(dir, "staging")
	if err := r.stage(ctx, staging, progress); err != nil {
		return err
	}
	tarball := filepath.Join(dir, tarballName)
	cmd := exec.CommandContext(ctx, "mmdebstrap", slices.Concat(options, []string{tarball}, sources)...)
	cmd.Dir = staging
	progress("installing packages of " + release)
	err = run(cmd, func(line string) {
		// These are the steps that it is about to take.
		if step, ok := strings.CutPrefix(line, "I: "); ok && strings.HasSuffix(step, "...") {
			progress(strings.TrimSuffix(step, "..."))
		}
	})
	if err != nil {
		return fmt.Errorf("%w; check apt's sources, the network and the free space in %s and %s", err, os.TempDir(), filepath.Dir(dir))
	}
	return errors.Join(durable.Sync(tarball), os.RemoveAll(staging))
}

// checkTools names all that is missing at once, before anything is downloaded.
func (r Recipe) checkTools() error {
	var missing []error
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		missing = append(missing, errors.New("mmdebstrap is missing; install it with `sudo apt-get install mmdebstrap`"))
	}
	if len(r.conda) > 0 {
		missing = append(missing, checkMicromamba(r.conda))
	}
	return errors.Join(append(missing, checkPrivilege())...)
}

// stage fills the directory from which the hooks copy.
func (r Recipe) stage(ctx context.Context, dir string, progress func(string)) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if r.files != nil {
		if err := os.CopyFS(filepath.Join(dir, filesDir), r.files); err != nil {
			return err
		}
	}
	if len(r.conda) == 0 {
		return nil
	}
	progress("taking " + strings.Join(r.conda, ", ") + " from conda-forge")
	return InstallConda(ctx, filepath.Join(dir, filepath.Base(r.condaPrefix)), r.condaPrefix, r.conda...)
}
