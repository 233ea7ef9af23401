package main

import (
	"context"
	"encoding/json"

	"github.com/glovebox-sh/glovebox/client"
)

// A model is told the outcome of its last call, and makes its next. It is done when it makes none.
type model interface {
	next(ctx context.Context, tools []client.Tool, outcome string) (*client.ToolCall, error)
}

// script is a model that makes fixed calls.
type script []client.ToolCall

func (s *script) next(context.Context, []client.Tool, string) (call *client.ToolCall, _ error) {
	if len(*s) > 0 {
		call, *s = &(*s)[0], (*s)[1:]
	}
	return call, nil
}

func call(name, arguments string) client.ToolCall {
	return client.ToolCall{Name: name, Arguments: json.RawMessage(arguments)}
}

const totals = `import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["amount"])
with open("totals.csv", "w") as out:
    out.writelines(f"{region},{total}\n" for region, total in totals.most_common())
`

// analyst makes one of the mistakes that models do, and is told the right form.
func analyst() model {
	source, _ := json.Marshal(totals) // Any string has JSON.
	return &script{
		call("workspace_write_text", `{"path": "totals.py", "text": `+string(source)+`}`),
		call("sandbox_run_command", `{"command": "python3 totals.py"}`),
		call("sandbox_run_command", `{"command": ["python3", "totals.py"]}`),
		call("artifact_export", `{"path": "totals.csv"}`),
	}
}
