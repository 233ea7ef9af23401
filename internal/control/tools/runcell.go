package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// maxCellImages caps the artifacts that one cell's figures become.
	maxCellImages = 8
	// maxTableRows keeps a glance at a data frame from filling a model's context.
	maxTableRows = 60
)

// cellArguments is a cell as a model may give it: in the default context, and with no variables.
type cellArguments struct {
	inBackground
	Code           *string `json:"code" doc:"Python source. The value of its last expression is returned."`
	Restart        bool    `json:"restart,omitempty" doc:"Start a new interpreter first, with no variables."`
	TimeoutSeconds *int64  `json:"timeout_seconds,omitempty" minimum:"1" doc:"It can only lower the sandbox's limit."`
	Network        bool    `json:"network,omitempty" doc:"Ask for the destinations that the policy allows."`
}

// cellAnswer is a [CellResult] in the forms that a model can take.
type cellAnswer struct {
	CellReport
	Text          string         `json:"text" doc:"What it displayed, and the value of its last expression. A table is a row to a line, with tabs."`
	TextArtifact  *artifact.Ref  `json:"text_artifact,omitempty" doc:"All of text, if the result has only an excerpt."`
	Error         string         `json:"error,omitempty" doc:"The exception with its traceback, or why the cell was stopped."`
	ErrorArtifact *artifact.Ref  `json:"error_artifact,omitempty" doc:"The same for error."`
	Images        []artifact.Ref `json:"images" doc:"Its figures, as artifacts."`
	ImagesOmitted int            `json:"images_omitted,omitempty" doc:"The figures past the first 8, and any that could not be stored."`
}

func (a *cellArguments) cell() sandboxes.Cell {
	return sandboxes.Cell{Code: *a.Code, TimeoutSeconds: a.TimeoutSeconds, Network: a.Network}
}

func (a *cellArguments) validate(c *call) error {
	if a.Code == nil {
		return invalid("code", `is missing; give Python source, like "6 * 7", or "" only to restart`)
	}
	return c.config.Sandboxes.CheckCell(a.cell())
}

func (a *cellArguments) execute(ctx context.Context, c *call) (any, error) {
	// An operation with a target has been here before, and its cell may be running.
	if a.Restart && c.box.ID != "" && c.Operation.Target() == "" {
		err := c.config.Sandboxes.Cells(c.Caller, c.Address).RestartContext(ctx, sandbox.DefaultContext)
		if err != nil && !errors.Is(err, sandbox.ErrNotFound) && !errors.Is(err, fault.Code(sandbox.ErrGone)) {
			return nil, err
		}
	}
	running, err := c.startCell(ctx, a.cell())
	if err != nil {
		return nil, err
	}
	defer running.Close()
	result, err := running.WaitForCell(ctx, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), concludeTimeout)
	defer cancel()
	return running.forModel(ctx, result), nil
}

func (r *Running) forModel(ctx context.Context, result CellResult) cellAnswer {
	answer := cellAnswer{CellReport: result.CellReport}
	var texts []string
	for i, display := range result.Results {
		image, extension, mediaType := display.PNG, "png", "image/png"
		if len(image) == 0 {
			image, extension, mediaType = display.JPEG, "jpg", "image/jpeg"
		}
		if len(image) == 0 {
			texts = append(texts, asText(display))
		} else if len(answer.Images) == maxCellImages {
			answer.ImagesOmitted++
		} else if ref, err := r.store(ctx, fmt.Sprint("figure-", i+1), extension, mediaType, image); err != nil {
			answer.ImagesOmitted++
		} else {
			answer.Images = append(answer.Images, ref)
		}
	}
	text, failure := []byte(strings.Join(texts, "\n")), []byte(describeError(result.Error))
	answer.TextArtifact, answer.ErrorArtifact = r.excerpt(ctx, "text", &text).whole, r.excerpt(ctx, "error", &failure).whole
	answer.Text, answer.Error = string(text), string(failure)
	return answer
}

func describeError(e *sandbox.CellError) string {
	switch {
	case e == nil:
		return ""
	case strings.Contains(e.Traceback, e.Name) && strings.Contains(e.Traceback, e.Value):
		return e.Traceback
	}
	return strings.TrimSpace(fmt.Sprintf("%s\n%s: %s", strings.TrimSpace(e.Traceback), e.Name, e.Value))
}

// asText prefers a table to its text, in which pandas hides the columns that don't fit a terminal.
func asText(display sandbox.Display) string {
	table := display.Table
	if table == nil {
		return cmp.Or(display.Markdown, display.Text, string(display.JSON), display.LaTeX, display.HTML)
	}
	var text bytes.Buffer
	for _, column := range table.Columns {
		text.WriteString("\t" + tableBreaks.Replace(column))
	}
	rows := table.Rows[:min(len(table.Rows), maxTableRows)]
	for i, row := range rows {
		if text.WriteString("\n"); i < len(table.Index) {
			text.WriteString(tableEntry(table.Index[i]))
		}
		for _, value := range row {
			text.WriteString("\t" + tableEntry(value))
		}
	}
	if int64(len(rows)) < table.TotalRows || int64(len(table.Columns)) < table.TotalColumns {
		fmt.Fprintf(&text, "\n[the first %d of %d rows, and %d of %d columns]", len(rows), table.TotalRows, len(table.Columns), table.TotalColumns)
	}
	return text.String()
}

var tableBreaks = strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`)

func tableEntry(value jsontext.Value) string {
	var text string
	if value.Kind() != '"' || json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return tableBreaks.Replace(text)
}
