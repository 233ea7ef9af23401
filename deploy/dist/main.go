// Command dist builds what a release offers for download: archives, Debian packages
// and their checksums. `make dist` runs it, from the top of the checkout.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/release"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

func main() {
	out := flag.String("out", "dist", "where to write them")
	platforms := flag.String("platforms", "", "some of "+strings.Join(allPlatforms, " ")+"; by default all")
	flag.Parse()
	chosen := strings.Fields(*platforms)
	if len(chosen) == 0 {
		chosen = allPlatforms
	}
	if err := run(*out, chosen); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, platform := range platforms {
		if !slices.Contains(allPlatforms, platform) {
			return fmt.Errorf("there is no platform %q; choose from %s", platform, strings.Join(allPlatforms, " "))
		}
		files, err := pack(out, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		for _, file := range files {
			sum, err := checksum(file)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sum, filepath.Base(file))
			fmt.Println(file)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func checksum(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), err
}

// build is the programs of one platform, with all that goes beside them.
type build struct {
	system, architecture, version string
	// at is the commit's time, so that one commit always gives the same bytes.
	at    time.Time
	files tree
}

func pack(out, platform string) (paths []string, err error) {
	scratch, err := os.MkdirTemp("", "glovebox-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	b := &build{files: tree{}, at: time.Unix(0, 0)}
	b.system, b.architecture, _ = strings.Cut(platform, "/")
	if err := errors.Join(b.compile(scratch), b.addCompanions()); err != nil {
		return nil, err
	}
	archive, err := b.writeArchive(out)
	if err != nil || b.system != "linux" {
		return []string{archive}, err
	}
	deb, err := b.writeDeb(out, filepath.Join(scratch, "deb"))
	return []string{archive, deb}, err
}

// packages returns the mains of the platform. Elsewhere than on Linux, there is only the client.
func (b *build) packages() []string {
	if b.system == "linux" {
		return []string{"./cmd/glovebox", "./cmd/glovebox-node", "./cmd/glovebox-guest", "./cmd/glovebox-runsc"}
	}
	return []string{"./cmd/glovebox"}
}

func (b *build) goCommand(args ...string) ([]byte, error) {
	return output(append(os.Environ(), "GOOS="+b.system, "GOARCH="+b.architecture, "CGO_ENABLED=0"), "go", args...)
}

func output(environment []string, program string, args ...string) ([]byte, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = environment, os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return text, nil
}

func (b *build) compile(scratch string) error {
	if _, err := b.goCommand(append([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", scratch + "/"}, b.packages()...)...); err != nil {
		return err
	}
	programs, err := filepath.Glob(filepath.Join(scratch, "glovebox*"))
	if err != nil {
		return err
	}
	info, err := buildinfo.ReadFile(programs[0])
	if err != nil {
		return err
	}
	b.version = release.VersionOf(info)
	for _, setting := range info.Settings {
		if at, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			b.at = at
		}
	}
	return b.files.copy("bin", scratch)
}

func (b *build) addCompanions() error {
	sources := map[string]string{"LICENSE": "LICENSE", "README.md": "README.md", "docs": "docs"}
	if b.system == "linux" {
		sources["examples/demo"], sources["deploy/monitoring"] = "examples/demo", "deploy/monitoring"
	}
	var errs []error
	for name, source := range sources {
		errs = append(errs, b.files.copy(name, source))
	}
	for shell, name := range map[string]string{"bash": "glovebox", "zsh": "_glovebox", "fish": "glovebox.fish", "powershell": "glovebox.ps1"} {
		script, err := output(nil, "bin/glovebox", "completion", shell)
		b.files["completions/"+name], errs = file{content: script}, append(errs, err)
	}
	licences, err := b.licences()
	b.files[licencesName] = file{content: licences}
	return errors.Join(append(errs, err)...)
}
