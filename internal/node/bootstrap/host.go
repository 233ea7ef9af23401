package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

const osReleaseFile = "/etc/os-release"

var errNotDebian = errors.New("the image can be built only on Debian or a relative, such as Ubuntu; build it on one with --output FILE, and import that file here")

// hostRelease returns the code name of the release whose packages this machine uses.
func hostRelease(osRelease string) (string, error) {
	text, err := os.ReadFile(osRelease)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		fields[name] = strings.Trim(value, "\"'\n")
	}
	family := strings.Fields(fields["ID"] + " " + fields["ID_LIKE"])
	if slices.Contains(family, "debian") || slices.Contains(family, "ubuntu") {
		// A derivative has a code name of its own, besides its parent's.
		for _, name := range []string{"UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME"} {
			if fields[name] != "" {
				return fields[name], nil
			}
		}
	}
	return "", errNotDebian
}

// hostSources returns this machine's apt sources for release, as sources.list lines.
func hostSources(ctx context.Context, release string) ([]string, error) {
	// An origin leaves third parties out, but apt knows none before `apt-get update`.
	for _, filter := range []string{"Origin: Debian", "Origin: Ubuntu", "--no-release-info"} {
		targets, err := exec.CommandContext(ctx, "apt-get", "indextargets",
			"--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages", filter).Output()
		if err != nil {
			return nil, fmt.Errorf("can't list apt's sources (%w); check that `apt-get update` works", err)
		}
		if sources := sourcesOf(release, string(targets)); len(sources) > 0 {
			return sources, nil
		}
	}
	return nil, fmt.Errorf("apt has no source for %s main; add one, with that code name", release)
}

// sourcesOf picks a release and its fixes from lines of URI, suite and component.
// It picks nothing if the release itself is not among them.
func sourcesOf(release, targets string) []string {
	var sources []string
	hasRelease := false
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		// Ubuntu has pandas and matplotlib in universe.
		if len(fields) != 3 || !slices.Contains([]string{release, release + "-updates", release + "-security"}, fields[1]) ||
			!slices.Contains([]string{"main", "universe"}, fields[2]) {
			continue
		}
		hasRelease = hasRelease || fields[1] == release
		sources = append(sources, "deb "+strings.Join(fields, " "))
	}
	if !hasRelease {
		return nil
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// checkPrivilege checks for what mmdebstrap needs to give files their owners.
func checkPrivilege() error {
	if os.Geteuid() == 0 {
		return nil
	}
	if _, err := exec.LookPath("newuidmap"); err != nil {
		return errors.New("building without root needs newuidmap; install it with `sudo apt-get install uidmap`")
	}
	names := []string{strconv.Itoa(os.Geteuid())}
	if account, err := user.Current(); err == nil {
		names = append(names, account.Username)
	}
	ranges, _ := os.ReadFile("/etc/subuid") // Then there are none.
	for line := range strings.Lines(string(ranges)) {
		if owner, _, _ := strings.Cut(line, ":"); slices.Contains(names, owner) {
			return nil
		}
	}
	return errors.New("building without root needs a range in /etc/subuid and /etc/subgid; add one with usermod's --add-subuids and --add-subgids")
}
