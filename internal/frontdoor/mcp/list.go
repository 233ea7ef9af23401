package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The tools of which the adapter knows more than the API tells it.
const (
	exportTool       = "artifact_export"
	readArtifactTool = "artifact_read"
	cellTool         = "sandbox_run_cell"
)

// The fields that the adapter adds to results. Some clients show a model only the
// structured result, so the text can't be the only place for them.
const (
	noteField      = "note"
	savedPathField = "saved_path"
)

// withoutDots returns a tool's name as desktop clients accept it.
func withoutDots(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (a *Adapter) listTools(ctx context.Context) ([]*sdk.Tool, error) {
	c, err := a.Connect(ctx)
	if err != nil {
		return nil, err
	}
	tools, err := c.Tools(ctx, a.Configuration)
	if err != nil {
		return nil, err
	}
	var renamings []string
	for _, tool := range tools {
		renamings = append(renamings, tool.Name, withoutDots(tool.Name))
	}
	// Descriptions mention other tools.
	rename := strings.NewReplacer(renamings...).Replace
	listed := make([]*sdk.Tool, len(tools))
	for i, tool := range tools {
		name := withoutDots(tool.Name)
		output, err := withOwnFields(name, json.RawMessage(rename(string(tool.OutputSchema))))
		if err != nil {
			return nil, fmt.Errorf("can't read the output schema of %.80q (%w); use the server's version of glovebox", tool.Name, err)
		}
		listed[i] = &sdk.Tool{
			Name: name, Title: tool.Title, Description: rename(tool.Description),
			InputSchema: json.RawMessage(rename(string(tool.InputSchema))), OutputSchema: output,
			Annotations: &sdk.ToolAnnotations{
				Title: tool.Title, ReadOnlyHint: tool.ReadOnly, IdempotentHint: tool.Idempotent,
				DestructiveHint: &tool.Destructive, OpenWorldHint: &tool.OpenWorld,
			},
		}
	}
	return listed, nil
}

func withOwnFields(tool string, outputSchema json.RawMessage) (schema map[string]any, _ error) {
	if err := json.Unmarshal(outputSchema, &schema); err != nil {
		return nil, err
	}
	if properties, ok := schema["properties"].(map[string]any); ok {
		properties[noteField] = map[string]any{"type": "string", "description": "What Glovebox has to add."}
		if tool == exportTool {
			properties[savedPathField] = map[string]any{"type": "string", "description": "Where the file is on the user's machine."}
		}
	}
	return schema, nil
}
