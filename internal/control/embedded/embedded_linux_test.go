package embedded

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// startScript starts a shell script in the node's place, and returns its log and why it failed.
func startScript(t *testing.T, script string) (log, failure string) {
	t.Helper()
	programs := t.TempDir()
	if err := os.WriteFile(filepath.Join(programs, program), []byte("#!/bin/sh\nexec >&2\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	_, err := Start(t.Context(), programs, nodewire.Settings{}, &logged)
	if err == nil {
		t.Fatal("a node that never answered has started")
	}
	return logged.String(), err.Error()
}

func TestTheNodesLastWordsAreTheError(t *testing.T) {
	log, failure := startScript(t, `echo starting; printf glovebox-; echo "node: no room; make some"; exit 1`)
	if log != "starting\n" || failure != "no room; make some" {
		t.Errorf("the log is %q, and the error %q", log, failure)
	}
}

func TestASilentDeathIsReported(t *testing.T) {
	if _, failure := startScript(t, "exit 7"); !strings.HasPrefix(failure, "the node ended (exit status 7); ") {
		t.Errorf("got %q", failure)
	}
}

func TestTheNodeInheritsNoVariable(t *testing.T) {
	t.Setenv("CANARY", "canary")
	if log, _ := startScript(t, `echo "[$CANARY] $PWD"; exit 1`); log != "[] /\n" {
		t.Errorf("the node saw %q", log)
	}
}

func TestAMissingNodeIsExplained(t *testing.T) {
	if _, err := Start(t.Context(), t.TempDir(), nodewire.Settings{}, io.Discard); err == nil || !strings.Contains(err.Error(), "install all four programs") {
		t.Errorf("got %v", err)
	}
}
