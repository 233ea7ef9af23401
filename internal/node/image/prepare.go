//go:build linux

package image

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// A fixture is a file that Glovebox adds to an image.
type fixture struct {
	kind byte // a tar type flag
	name string
	mode uint32
	text string // a file's content or a link's target
}

func dirFixture(name string) fixture { return fixture{tar.TypeDir, name, 0o755, ""} }

func fileFixture(name, content string) fixture { return fixture{tar.TypeReg, name, 0o644, content} }

func linkFixture(name, target string) fixture { return fixture{tar.TypeSymlink, name, 0o777, target} }

// mountPoints are where every driver mounts something.
var mountPoints = []fixture{
	{tar.TypeDir, "workspace", 0o755, ""},
	{tar.TypeDir, "tmp", 0o1777, ""},
	{tar.TypeDir, "dev", 0o755, ""},
	{tar.TypeDir, "proc", 0o755, ""},
	{tar.TypeDir, "sys", 0o755, ""},
}

// homeLink is where programs written for E2B look for the workspace.
var homeLink = linkFixture("home/user", sandbox.WorkspaceRoot)

// etcFixtures returns what goes in /etc, given the image's own account files.
func etcFixtures(users, groups string) []fixture {
	var fixtures []fixture
	for _, file := range guestwire.EtcFiles(users, groups) {
		fixtures = append(fixtures, fileFixture(file.Path, file.Text))
	}
	return fixtures
}

// prepare gives a root what every sandbox relies on, whatever the image had there.
func prepare(t *tree) error {
	users, err := readAccounts(t, "etc/passwd")
	if err != nil {
		return err
	}
	groups, err := readAccounts(t, "etc/group")
	if err != nil {
		return err
	}
	for _, point := range mountPoints {
		if err := t.root.RemoveAll(point.name); err != nil {
			return err
		}
	}
	// /home comes twice, since either directory may lie in a file that the other replaces.
	if err := errors.Join(t.furnish("home", homeLink), t.furnish("etc", etcFixtures(users, groups)...), t.furnish("home", homeLink)); err != nil {
		return err
	}
	return t.putFixtures(append([]fixture{dirFixture(".")}, mountPoints...))
}

// furnish makes a name in the root a directory, and puts fixtures in it.
func (t *tree) furnish(name string, fixtures ...fixture) error {
	dir, err := placeDir(t, name)
	if err != nil {
		return err
	}
	return t.putFixtures(append(dir, fixtures...))
}

// placeDir returns the fixtures that make a name in the root a directory. A link
// to one is kept, but made direct, so that nothing written later can break it.
func placeDir(t *tree, name string) ([]fixture, error) {
	dir, err := t.openDir(name, nil)
	if leadsNowhere(err) {
		return []fixture{dirFixture(name)}, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if dir.Name() == name || len(dir.Name()) > unix.NAME_MAX {
		return []fixture{dirFixture(name)}, nil
	}
	return []fixture{dirFixture(dir.Name()), linkFixture(name, dir.Name())}, nil
}

func (t *tree) putFixtures(fixtures []fixture) error {
	for _, f := range fixtures {
		parent, err := t.openDir(path.Dir(f.name), t.makeDir)
		if err != nil {
			return err
		}
		err = t.put(parent, entry{kind: f.kind, name: f.name, mode: f.mode, target: f.text, content: strings.NewReader(f.text)})
		_ = parent.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// readAccounts returns the image's passwd or group file, or "" if it has none.
func readAccounts(t *tree, name string) (string, error) {
	realPath, err := t.resolve(name, nil)
	if leadsNowhere(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	file, err := t.open(realPath, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxAccountFileBytes+1))
	if isOneOf(err, unix.EISDIR) {
		return "", nil
	}
	if len(data) > maxAccountFileBytes {
		return "", sandbox.ErrRejected.Errorf("the image's /%s is over %s; rebuild the image", name, sandbox.Bytes(maxAccountFileBytes))
	}
	return string(data), err
}
