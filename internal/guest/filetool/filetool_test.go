package filetool

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func encoded(messages ...filewire.Message) io.Reader {
	var all bytes.Buffer
	for _, message := range messages {
		all.Write(message.Encode())
	}
	return &all
}

// call returns a call's answer, as one message.
func call(t *testing.T, stdin io.Reader, args ...string) (whole filewire.Message) {
	t.Helper()
	var output bytes.Buffer
	must(t, Serve(args, stdin, &output))
	for !whole.Done {
		part, err := filewire.Receive(&output)
		must(t, err)
		part.Data, part.Entries = append(whole.Data, part.Data...), append(whole.Entries, part.Entries...)
		whole = part
	}
	return whole
}

func wantTree(t *testing.T, root string, want ...string) {
	t.Helper()
	var got []string
	must(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		got = append(got, strings.TrimPrefix(name, root+"/"))
		return err
	}))
	if !slices.Equal(got[1:], want) {
		t.Errorf("the tree is %q, want %q", got[1:], want)
	}
}

func TestFailuresKeepTheirKind(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", []byte("four"), 0o600), os.MkdirAll(dir+"/full/child", 0o700), os.Mkdir(dir+"/empty", 0o700),
		unix.Mkfifo(dir+"/fifo", 0o600), os.Symlink("loop", dir+"/loop"))
	for line, want := range map[string]filewire.Failure{
		"stat D/missing": filewire.NotFound, "stat D/file/x": filewire.NotFound, "stat D/loop": "",
		"read D/missing 9": filewire.NotFound, "read D/file 3": filewire.TooLarge, "read D/file 4": "", "read D/full 9": filewire.NotRegular,
		"read D/fifo 9": filewire.NotRegular, "read /dev/zero 9": filewire.NotRegular, "read D/loop 9": filewire.LinkLoop,
		"read /proc/self/status 9": filewire.TooLarge,
		"write D/full id":          filewire.NotRegular, "write D/fifo id": filewire.NotRegular, "write D/file/x id": filewire.NotDirectory, "write D/loop id": filewire.LinkLoop,
		"list D/missing 1 9": filewire.NotFound, "list D/file 1 9": filewire.NotDirectory, "list D 1 5": "", "list D 2 5": filewire.TooLarge,
		"mkdir D/full": filewire.Exists, "mkdir D/file": filewire.NotDirectory, "remove D/missing": filewire.NotFound,
		"move D/x/y id D/missing": filewire.NotFound, "move D/full id D/empty": filewire.InTheWay, "move D/full/a/b id D/full": filewire.IntoItself,
	} {
		args := strings.Fields(line)
		for i, arg := range args {
			args[i] = strings.Replace(arg, "D", dir, 1)
		}
		if got := call(t, encoded(), args...); got.Failure != want {
			t.Errorf("%s: got %q (%s), want %q", line, got.Failure, got.Detail, want)
		}
	}
	wantTree(t, dir, "empty", "fifo", "file", "full", "full/child", "loop")
}

func TestWriteGoesThroughALinkAndKeepsTheMode(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", []byte("old"), 0o700), os.Symlink("file", dir+"/link"))
	answer := call(t, encoded(filewire.Message{Data: []byte("ne")}, filewire.Message{Data: []byte("w"), Done: true}), filewire.Write, dir+"/link", "id")
	content, _ := os.ReadFile(dir + "/file")
	if info, err := os.Stat(dir + "/file"); err != nil || answer.Failure != "" || string(content) != "new" || info.Mode() != 0o700 {
		t.Errorf("got %+v, and the file is %q, %v (%v)", answer, content, info, err)
	}
	wantTree(t, dir, "file", "link")
}

func TestAnAbandonedWriteLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		silent, speak := io.Pipe()
		defer speak.Close()
		for _, rest := range []io.Reader{encoded(), silent} {
			stdin := io.MultiReader(encoded(filewire.Message{Data: []byte("half")}), rest)
			if err := Serve([]string{filewire.Write, dir + "/new/file", "id"}, stdin, io.Discard); !errors.Is(err, errAbandoned) {
				t.Errorf("got %v", err)
			}
			wantTree(t, dir)
		}
	})
}

func TestWhatAKilledToolStagedIsHiddenAndDiscarded(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/"+stagedPrefix+"id", nil, 0o600), os.WriteFile(dir+"/"+stagedPrefix+"other", nil, 0o600))
	if listed := call(t, encoded(), filewire.List, dir, "1", "9"); len(listed.Entries) > 0 {
		t.Errorf("the listing has %+v", listed.Entries)
	}
	call(t, encoded(), filewire.Discard, dir+"/new/file", "id")
	wantTree(t, dir, stagedPrefix+"other")
}

func TestOutputWaitsForControl(t *testing.T) {
	name, content := t.TempDir()+"/file", bytes.Repeat([]byte("0123456789"), filewire.Window/4)
	must(t, os.WriteFile(name, content, 0o600))
	next, args := filewire.Message{Next: true}, []string{filewire.Read, name, "9999999"}
	var output bytes.Buffer
	if err := Serve(args, encoded(next), &output); !errors.Is(err, errAbandoned) || output.Len() != 2*filewire.Window {
		t.Errorf("with two windows it wrote %d bytes (%v)", output.Len(), err)
	}
	if got := call(t, encoded(next, next), args...); !bytes.Equal(got.Data, content) {
		t.Errorf("with three it sent %d bytes of %d", len(got.Data), len(content))
	}
}

func TestCopyKeepsModesTimesAndLinks(t *testing.T) {
	from, to, then := t.TempDir(), t.TempDir()+"/copy", time.Unix(1e9, 0)
	must(t, os.Mkdir(from+"/dir", 0o750), os.WriteFile(from+"/dir/run", []byte("text"), 0o700), os.Chtimes(from+"/dir/run", then, then), os.Symlink("dir/run", from+"/link"))
	must(t, copyTree(from, to))
	wantTree(t, to, "dir", "dir/run", "link")
	target, _ := os.Readlink(to + "/link")
	if info, err := os.Stat(to + "/link"); err != nil || target != "dir/run" || info.Mode() != 0o700 || info.Size() != 4 || !info.ModTime().Equal(then) {
		t.Errorf("the link leads by %q to %+v (%v)", target, info, err)
	}
}
