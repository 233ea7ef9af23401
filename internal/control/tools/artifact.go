package tools

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
)

type exportArguments struct {
	Path      string  `json:"path,omitempty" doc:"A file, relative to the workspace. Give this or text."`
	Text      *string `json:"text,omitempty" doc:"The content itself."`
	Filename  string  `json:"filename,omitempty" doc:"The name that the user sees, like report.md. The default is the path's."`
	MediaType string  `json:"media_type,omitempty" doc:"The default follows from the name and the content."`
}

type exportedFile struct {
	artifact.Ref
	Filename string `json:"filename"`
	Labelled
}

func (a *exportArguments) validate(*call) error {
	const forms = `export a file as {"path": "out.csv"}, or text as {"text": "…", "filename": "notes.md"}`
	switch {
	case a.Text != nil && a.Path != "":
		return invalid("text", "can't go with path; %s", forms)
	case a.Text != nil:
		return checkText(a.Text)
	case a.Path == "":
		return invalid("path", "is missing; %s", forms)
	}
	return checkFilePath(&a.Path)
}

func (a *exportArguments) execute(ctx context.Context, c *call) (any, error) {
	if a.Text == nil {
		stored, err := c.config.Artifacts.Export(ctx, c.Caller, c.Operation.ID(), c.files(), artifacts.Export{Path: a.Path, Filename: a.Filename, MediaType: a.MediaType})
		return exportedFile{stored.Ref, stored.Filename, Labelled{artifact.Internal}}, c.explainMissing(a.Path, asArgument(err))
	}
	source := artifacts.Source{
		ID: c.Operation.ID(), Origin: artifact.ModelOutput, Trust: artifact.Internal,
		RunID: c.box.RunID, SandboxID: c.box.ID, ConversationID: cmp.Or(c.Address.ConversationID, c.box.ConversationID),
	}
	if c.scripted {
		source.Origin, source.Trust = artifact.SandboxExport, artifact.Untrusted
	}
	draft := artifact.Draft{Content: strings.NewReader(*a.Text), Filename: cmp.Or(a.Filename, "output.txt"), MediaType: a.MediaType, Trust: source.Trust}
	ref, err := c.config.Artifacts.Writer(c.Caller, source).Write(ctx, draft)
	return exportedFile{ref, draft.Filename, Labelled{artifact.Internal}}, asArgument(err)
}

// asArgument gives a service's refusal of a field the class that a tool's has.
func asArgument(err error) error {
	if !errors.Is(err, fault.Invalid) {
		return err
	}
	refusal := fault.Public(err)
	refusal.Code = fault.ToolInvalid
	return refusal
}

type windowArguments struct {
	ArtifactID string `json:"artifact_id"`
	Offset     int64  `json:"offset,omitempty" minimum:"0" doc:"In bytes."`
	Length     *int64 `json:"length,omitempty" minimum:"1" doc:"In bytes. Less than 4, the longest character, counts as 4. The default, and the most, is what a result can hold."`
}

type artifactText struct {
	ArtifactID string `json:"artifact_id"`
	Window
	Base64 []byte `json:"base64,omitempty" doc:"Present only if the bytes are not UTF-8."`
	Labelled
}

func (a *windowArguments) validate(*call) error {
	switch {
	case a.ArtifactID == "":
		return invalid("artifact_id", "is missing; give the one that a result or an excerpt names")
	case a.Length != nil && *a.Length < 1:
		return invalid("length", "is %d; give a positive number of bytes, or leave it out", *a.Length)
	}
	return checkOffset(a.Offset, math.MaxInt64)
}

func (a *windowArguments) execute(ctx context.Context, c *call) (any, error) {
	stored, content, err := c.config.Artifacts.Open(ctx, c.Caller, a.ArtifactID)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if err := checkOffset(a.Offset, stored.SizeBytes); err != nil {
		return nil, err
	}
	length := min(int64(c.inline()), stored.SizeBytes-a.Offset)
	if a.Length != nil {
		length = min(length, max(*a.Length, utf8.UTFMax))
	}
	behind := lookBehind(a.Offset)
	data := make([]byte, behind+length)
	if _, err = content.Seek(a.Offset-behind, io.SeekStart); err == nil {
		_, err = io.ReadFull(content, data)
	}
	if err != nil {
		return nil, fault.Unavailable.Errorf("the artifact store failed; try again").Because(err)
	}
	window := newWindow(data, a.Offset, stored.SizeBytes)
	return artifactText{stored.ID, window, jsonform.UnlessText([]byte(window.Text)), Labelled{stored.Trust}}, nil
}
