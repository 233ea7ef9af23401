package guest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFindProgram(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	errs := []error{err}
	for name, mode := range map[string]os.FileMode{
		"usr/bin/tool": 0o755, "usr/bin/shell": 0o755, "opt/tool": 0o755, "data/tool": 0o644,
		"directory/tool/file": 0o755, "workspace/bin/tool": 0o755, "workspace2/tool": 0o755,
	} {
		path := filepath.Join(root, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, mode))
	}
	for name, target := range map[string]string{
		"bin": "usr/bin", "alias/tool": "../bin/../bin/shell", "loop/tool": "tool",
		"into/tool": root + "/workspace/bin/tool", "workspace/out/tool": root + "/usr/bin/shell", "through": "workspace/out",
	} {
		path := filepath.Join(root, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path))
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(root, "opt"))

	// @ stands for the root, and an empty want for no program.
	for path, want := range map[string]string{
		"@/missing:@/opt:@/usr/bin": "@/opt/tool",
		"@/bin":                     "@/bin/tool",
		"@/alias":                   "@/alias/tool",
		"@/directory:@/loop":        "",
		"@/data:@/opt":              "@/opt/tool",
		"@/data":                    "@/data/tool",
		"":                          "",
		".::../opt":                 "",
		"@/workspace/bin:@/opt":     "@/opt/tool",
		"@/opt/../workspace/bin":    "",
		"@/workspace/out":           "",
		"@/into":                    "",
		"@/through":                 "",
		"@/workspace2":              "@/workspace2/tool",
	} {
		environment := []string{"MANPATH=" + root + "/opt", "PATH=" + strings.ReplaceAll(path, "@", root)}
		got, err := findProgram("tool", environment, []string{root + "/workspace"})
		if got != strings.ReplaceAll(want, "@", root) || errors.Is(err, errNotOnPath) != (want == "") {
			t.Errorf("PATH=%s: found %q, %v; want %q", path, got, err, want)
		}
	}

	named := root + "/workspace/bin/tool"
	if got, err := findProgram(named, nil, []string{root + "/workspace"}); got != named || err != nil {
		t.Errorf("an absolute path gave %q, %v", got, err)
	}
}

func TestPathCannotLeadThroughTheWorkingDirectory(t *testing.T) {
	t.Chdir("/")
	if _, err := findProgram("sh", []string{"PATH=/bin"}, commandControlled); err != nil {
		t.Fatal(err)
	}
	// For the command, this would be a directory of the workspace.
	if got, err := findProgram("sh", []string{"PATH=/proc/self/cwd/bin"}, commandControlled); err == nil {
		t.Errorf("found %s", got)
	}
}

func TestStartFailuresNameTheProgram(t *testing.T) {
	for err, want := range map[error]uint8{errNotOnPath: 127, syscall.ENOENT: 127, syscall.EACCES: 126, syscall.ENOEXEC: 126} {
		if code, line := describeStartFailure("my\ntool", err); code != want || !strings.Contains(line, `"my\ntool"`) || strings.Count(line, "\n") != 1 {
			t.Errorf("%v: got %d and %q, want %d", err, code, line, want)
		}
	}
}
