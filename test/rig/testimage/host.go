package testimage

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// hostRelease returns the code name of this machine's release.
func hostRelease() (string, error) {
	fields, err := os.ReadFile("/etc/os-release")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(fields)) {
		if name, ok := strings.CutPrefix(line, "VERSION_CODENAME="); ok {
			return strings.Trim(name, "\"\n"), nil
		}
	}
	return "", errors.New("/etc/os-release has no VERSION_CODENAME: the image can be built only on Debian or a relative")
}

// hostSources returns this machine's apt sources for release itself, as
// sources.list lines. Updates and third-party suites are left out.
func hostSources(release string) ([]string, error) {
	output, err := exec.Command("apt-get", "indextargets", "--no-release-info",
		"--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)",
		"Created-By: Packages", "Release: "+release, "Component: main").Output()
	if err != nil {
		return nil, fmt.Errorf("list apt sources: %w", err)
	}
	sources := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
	if len(sources) == 0 {
		return nil, fmt.Errorf("apt has no source for %s main", release)
	}
	slices.Sort(sources)
	return slices.Compact(sources), nil
}
