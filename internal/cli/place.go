package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// conversationPrefix makes a conversation's id stand for its sandbox. No id holds a slash.
const conversationPrefix = "conversation/"

// place is one side of a copy.
type place struct {
	// sandbox is empty for this machine.
	sandbox string
	// path is, in a sandbox, relative to the workspace and without the endings below.
	path string
	// folder says that the path was written as only a folder's can be.
	folder bool
	// contents says that it ended in a dot, which as a source means what the folder holds.
	contents bool
}

// parsePlace reads PATH or SANDBOX:PATH. As with scp, a colon after a slash is the path's.
func parsePlace(text string) (place, error) {
	rest, inConversation := strings.CutPrefix(text, conversationPrefix)
	head, _, hasSlash := strings.Cut(rest, "/")
	colon := strings.LastIndex(head, ":")
	switch {
	case text == "":
		return place{}, errors.New("a path is empty; write . for this folder")
	case colon < 0 || filepath.VolumeName(text) != "" || strings.ContainsRune(head[:colon], filepath.Separator):
		slashed := filepath.ToSlash(text)
		contents := slashed == "." || strings.HasSuffix(slashed, "/.")
		return place{path: text, folder: contents || strings.HasSuffix(slashed, "/"), contents: contents}, nil
	case !inConversation:
		colon = strings.Index(head, ":")
	case strings.Count(head, ":") > 1 && (!hasSlash || colon != len(head)-1):
		// A conversation's id may hold colons, as a file's name may.
		return place{}, fmt.Errorf("it is unclear which colon of %.200q ends the conversation's id; begin the path with %s/", text, sandbox.WorkspaceRoot)
	}
	if colon == 0 {
		return place{}, fmt.Errorf("%.200q names no sandbox; write its id before the colon, or ./ before a path of this machine", text)
	}
	colon += len(text) - len(rest)
	p, err := parseWorkspacePath(text[colon+1:])
	p.sandbox = text[:colon]
	return p, err
}

// parseWorkspacePath allows what people type at a prompt, and the API refuses.
func parseWorkspacePath(text string) (place, error) {
	name := text
	if rest, ok := strings.CutPrefix(text+"/", sandbox.WorkspaceRoot+"/"); ok {
		name = strings.TrimSuffix(rest, "/")
	} else if strings.HasPrefix(text, "/") {
		return place{}, fmt.Errorf("%.200q is outside the workspace; give a path beneath %s", text, sandbox.WorkspaceRoot)
	}
	name = strings.TrimPrefix(name, "./")
	if name == "" || name == "." {
		return place{path: ".", folder: true, contents: true}, nil
	}
	trimmed, contents := strings.CutSuffix(name, "/.")
	if !contents {
		trimmed = strings.TrimSuffix(name, "/")
	}
	_, err := sandbox.SplitPath(trimmed)
	return place{path: trimmed, folder: trimmed != name, contents: contents}, err
}
