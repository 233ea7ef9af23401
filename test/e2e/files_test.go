//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func changes(result sandbox.Result) []string {
	var lines []string
	for _, change := range result.FilesChanged {
		lines = append(lines, fmt.Sprint(change.Change, " ", change.Kind, " ", change.Path))
	}
	return lines
}

func wantChanges(t *testing.T, result sandbox.Result, want ...string) {
	t.Helper()
	wantExit(t, result, 0, "")
	if got := changes(result); !slices.Equal(got, want) || result.FilesChangedTruncated {
		t.Errorf("the changes are %q (truncated: %t), want %q", got, result.FilesChangedTruncated, want)
	}
}

func TestFiles(t *testing.T) {
	node := startHostNode(t)
	for name, test := range map[string]func(*testing.T, *product.Sandbox){
		"a new workspace is empty": func(t *testing.T, box *product.Sandbox) {
			wantExit(t, box.Execute(t, product.Command("ls", "-A")), 0, "")
		},
		"the sandbox's user owns an upload and its parents": func(t *testing.T, box *product.Sandbox) {
			box.Put(t, "a/b/c.txt", "c\n")
			wantChanges(t, box.Shell(t, "echo x >> a/b/c.txt && touch a/b/d && rm -r a"), "DELETED file a/b/c.txt")
		},
		"content is bytes": func(t *testing.T, box *product.Sandbox) {
			box.Shell(t, `printf "caf\351\r\n" > old.txt`)
			if got := box.Get(t, "old.txt"); got != "caf\xe9\r\n" {
				t.Errorf("the file came back as %q", got)
			}
		},
		"a dangling link and a FIFO stall nothing": func(t *testing.T, box *product.Sandbox) {
			// gVisor keeps a FIFO in its own memory, so the node never sees one.
			wantChanges(t, box.Shell(t, "ln -s gone l; mkfifo p; echo x > f"), "CREATED file f", "CREATED symlink l")
			listing, err := box.List(t.Context(), ".", sandbox.ListOptions{Recursive: true})
			if err != nil || len(listing.Entries) != 2 || listing.Entries[0].Path != "f" {
				t.Errorf("the listing is %+v, %v", listing, err)
			}
		},
		"restoring size and mtime hides nothing": func(t *testing.T, box *product.Sandbox) {
			box.Shell(t, "echo old > f; touch -d @1000 f")
			wantChanges(t, box.Shell(t, "echo new > f; touch -d @1000 f"), "MODIFIED file f")
			wantChanges(t, box.Shell(t, `python3 -c 'import mmap; f=open("f","r+b"); mmap.mmap(f.fileno(),0)[0]=88'; touch -d @1000 f`), "MODIFIED file f")
			wantChanges(t, box.Shell(t, "touch f; chmod 0 f"))
		},
		"each side sees the other's writes at once": func(t *testing.T, box *product.Sandbox) {
			for _, content := range []string{"one", "two", "a longer third"} {
				box.Put(t, "f", content)
				wantExit(t, box.Shell(t, "cat f; tr a-z A-Z < f > g"), 0, content)
				if got := box.Get(t, "g"); len(got) != len(content) || got == content {
					t.Errorf("after writing %q, the reply is %q", content, got)
				}
			}
		},
		"a sparse file doesn't stall the node": func(t *testing.T, box *product.Sandbox) {
			result := box.Shell(t, "truncate -s 1T sparse; echo x > small")
			wantChanges(t, result, "CREATED file small", "CREATED file sparse")
			if small, sparse := result.FilesChanged[0], result.FilesChanged[1]; small.SHA256 == "" || !sparse.Unhashed {
				t.Errorf("the changes are %+v", result.FilesChanged)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, node.NewSandbox(t))
		})
	}
}

func TestAnAwkwardNameSurvivesTheWholeWay(t *testing.T) {
	const name = "résumé 表 #1+50%.txt"
	install := product.Install(t)
	outcome := install.Glovebox(t, "run", "--json", "--out", "out", "--", "sh", "-c", `echo x > "`+name+`"`)
	var result struct {
		FilesChanged []struct{ Path string } `json:"files_changed"`
	}
	must(t, json.Unmarshal([]byte(outcome.Stdout), &result))
	if len(result.FilesChanged) != 1 || result.FilesChanged[0].Path != name {
		t.Errorf("the report is %s", outcome.Stdout)
	}
	if content, err := os.ReadFile(filepath.Join(install.WorkDir, "out", name)); string(content) != "x\n" {
		t.Errorf("the copy holds %q (%v)", content, err)
	}
	wantOutcome(t, install.Glovebox(t, "run", "--in", filepath.Join("out", name), "--", "cat", name), 0, "x\n", "")
}
