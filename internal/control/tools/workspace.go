package tools

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	maxTextBytes   = 1 << 20
	maxListEntries = 1000
)

func (c *call) files() sandboxes.Files { return c.config.Sandboxes.Files(c.Caller, c.Address) }

// relative returns a path in the form that the ports take. A model may begin one
// with ./ out of habit, which can't change what it names.
func relative(path string) string { return strings.TrimPrefix(sandboxes.Relative(path), "./") }

func checkFilePath(path *string) error {
	if *path = relative(*path); *path == "" || *path == "." {
		return invalid("path", `is missing, or is the workspace itself; name a file in the workspace, like "data/in.csv"`)
	}
	_, err := sandbox.SplitPath(*path)
	return err
}

// unbegun reports whether an error only says that the conversation has never had a workspace.
func (c *call) unbegun(err error) bool { return c.box.ID == "" && errors.Is(err, fault.NotFound) }

func (c *call) explainMissing(path string, err error) error {
	if c.unbegun(err) {
		return fault.NotFound.Errorf("there is no %.200q, as the workspace is still empty; write a file or run a command first", path)
	}
	return err
}

type readArguments struct {
	Path   string `json:"path" doc:"Relative to the workspace."`
	Offset int64  `json:"offset,omitempty" minimum:"0" doc:"In bytes."`
}

type fileText struct {
	Path string `json:"path"`
	Window
	SHA256     string             `json:"sha256" doc:"Of the whole file."`
	Provenance sandbox.Provenance `json:"provenance" doc:"tool_written, sandbox_written or unknown."`
	Labelled
}

func (a *readArguments) validate(*call) error {
	return cmp.Or(checkFilePath(&a.Path), checkOffset(a.Offset, math.MaxInt64))
}

func (a *readArguments) execute(ctx context.Context, c *call) (any, error) {
	behind := lookBehind(a.Offset)
	part := &partWriter{skip: a.Offset - behind, limit: int(behind) + c.inline()}
	transfer, err := c.files().Read(ctx, a.Path, part)
	if err := cmp.Or(err, checkOffset(a.Offset, transfer.SizeBytes)); err != nil {
		return nil, c.explainMissing(a.Path, err)
	}
	result := fileText{a.Path, newWindow(part.data, a.Offset, transfer.SizeBytes), transfer.SHA256, transfer.Provenance, Labelled{artifact.Untrusted}}
	if !utf8.ValidString(result.Text) {
		return nil, invalid("path", "names a file that is not UTF-8 text; look at it with a command, like od or iconv, or give it to the user with artifact.export")
	}
	if transfer.Provenance == sandbox.ToolWritten {
		result.Trust = artifact.Internal
	}
	return result, nil
}

// partWriter keeps a part of what is written to it.
type partWriter struct {
	skip  int64
	limit int
	data  []byte
}

func (w *partWriter) Write(data []byte) (int, error) {
	skipped := min(w.skip, int64(len(data)))
	rest := data[skipped:]
	w.skip, w.data = w.skip-skipped, append(w.data, rest[:min(len(rest), w.limit-len(w.data))]...)
	return len(data), nil
}

type listArguments struct {
	Path      string `json:"path,omitempty" doc:"A directory, relative to the workspace, which is the default."`
	Recursive bool   `json:"recursive,omitempty"`
}

type fileList struct {
	Entries   []listedFile `json:"entries"`
	Truncated bool         `json:"truncated" doc:"There is more: list each directory by itself, or use a command."`
	Labelled
}

type listedFile struct {
	Path       string       `json:"path"`
	PathBase64 []byte       `json:"path_base64,omitempty" doc:"Present only if the path is not UTF-8."`
	Kind       sandbox.Kind `json:"kind" doc:"file, directory, symlink, fifo or socket."`
	SizeBytes  int64        `json:"size_bytes"`
}

func (a *listArguments) validate(*call) error {
	a.Path = cmp.Or(relative(a.Path), ".")
	_, err := sandbox.SplitDirectory(a.Path)
	return err
}

func (a *listArguments) execute(ctx context.Context, c *call) (any, error) {
	found, err := c.files().List(ctx, a.Path, sandbox.ListOptions{Recursive: a.Recursive, MaxEntries: maxListEntries})
	if err != nil && (a.Path != "." || !c.unbegun(err)) {
		return nil, c.explainMissing(a.Path, err)
	}
	// A command chose the names.
	result := fileList{Truncated: found.Truncated, Labelled: Labelled{artifact.Untrusted}}
	for _, info := range found.Entries {
		result.Entries = append(result.Entries, listedFile{info.Path, jsonform.UnlessText([]byte(info.Path)), info.Kind, info.SizeBytes})
	}
	return result, nil
}

type writeArguments struct {
	Path       string  `json:"path" doc:"Relative to the workspace."`
	Text       *string `json:"text" doc:"All of the file."`
	Executable bool    `json:"executable,omitempty"`
}

type writtenFile struct {
	Path      string `json:"path"`
	SizeBytes int64  `json:"size_bytes"`
	SHA256    string `json:"sha256"`
	Labelled
}

func (a *writeArguments) validate(*call) error {
	return cmp.Or(checkFilePath(&a.Path), checkText(a.Text))
}

func checkText(text *string) error {
	if text == nil {
		return invalid("text", `is missing; give all of the file, or "" for an empty one`)
	} else if len(*text) > maxTextBytes {
		return invalid("text", "is over %s; write it in several files, or have a script make it", sandbox.Bytes(maxTextBytes))
	}
	return nil
}

func (a *writeArguments) execute(ctx context.Context, c *call) (any, error) {
	// Were a script's text to count as the tool's, it could raise its own trust.
	transfer, err := c.files().Write(ctx, sandboxes.Upload{
		Path: a.Path, Content: strings.NewReader(*a.Text), Size: int64(len(*a.Text)), Executable: a.Executable, ByTool: !c.scripted,
	})
	return writtenFile{a.Path, transfer.SizeBytes, transfer.SHA256, Labelled{artifact.Internal}}, err
}
