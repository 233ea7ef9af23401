package tools

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
)

// Tool describes a tool. All that it says is public.
type Tool struct {
	Name        string     `json:"name"`
	Title       string     `json:"title"`
	Description string     `json:"description" doc:"For the model. It depends on the configuration."`
	Scope       auth.Scope `json:"scope"`
	ReadOnly    bool       `json:"read_only"`
	Idempotent  bool       `json:"idempotent"`
	Destructive bool       `json:"destructive" doc:"It may replace or delete files in the workspace."`
	Parallel    bool       `json:"parallel" doc:"Calls may run at once."`
	OpenWorld   bool       `json:"open_world" doc:"It may reach the network."`
	Risk        string     `json:"risk" doc:"low or high."`

	// Arguments and Result are for a front door to make schemas of.
	Arguments reflect.Type `json:"-"`
	Result    reflect.Type `json:"-"`
	example   string
}

// The names that the pipeline treats apart.
const (
	RunCommand = "sandbox.run_command"
	writeText  = "workspace.write_text"
)

// builtIn holds the tools that every policy has. It begins with [RunCommand].
var builtIn = []Tool{
	{
		Name: RunCommand, Title: "Run a command", Scope: auth.SandboxExecute, Destructive: true, Risk: "high",
		Arguments: reflect.TypeFor[runArguments](), Result: reflect.TypeFor[Finished](), example: `{"command": ["python3", "script.py"]}`,
	},
	{
		Name: "workspace.read_text", Title: "Read a text file", Scope: auth.WorkspaceRead, ReadOnly: true, Idempotent: true, Parallel: true, Risk: "low",
		Description: "Read a UTF-8 file in the workspace. A long one comes in parts: call again with offset set to next_offset.",
		Arguments:   reflect.TypeFor[readArguments](), Result: reflect.TypeFor[fileText](), example: `{"path": "out.txt"}`,
	},
	{
		Name: "workspace.list_files", Title: "List files", Scope: auth.WorkspaceRead, ReadOnly: true, Idempotent: true, Parallel: true, Risk: "low",
		Description: "List a directory of the workspace, in byte order, up to 1,000 entries.",
		Arguments:   reflect.TypeFor[listArguments](), Result: reflect.TypeFor[fileList](), example: `{"path": "."}`,
	},
	{
		Name: writeText, Title: "Write a text file", Scope: auth.WorkspaceWrite, Idempotent: true, Destructive: true, Parallel: true, Risk: "low",
		Description: "Create or replace a file in the workspace, with its directories. It takes up to 1 MiB of text.",
		Arguments:   reflect.TypeFor[writeArguments](), Result: reflect.TypeFor[writtenFile](), example: `{"path": "script.py", "text": "print(1)\n"}`,
	},
	{
		Name: "artifact.export", Title: "Give the user a file", Scope: auth.ArtifactWrite, Idempotent: true, Parallel: true, Risk: "low",
		Description: "Give the user a file that outlives the sandbox: one in the workspace, by its path, or up to 1 MiB of text, with a filename. Nothing else reaches the user as a file.",
		Arguments:   reflect.TypeFor[exportArguments](), Result: reflect.TypeFor[exportedFile](), example: `{"path": "report.csv"}`,
	},
	{
		Name: "artifact.read", Title: "Read an artifact", Scope: auth.ArtifactRead, ReadOnly: true, Idempotent: true, Parallel: true, Risk: "low",
		Description: "Read a part of an artifact, such as the output that an excerpt left out. For more, call again with offset set to next_offset.",
		Arguments:   reflect.TypeFor[windowArguments](), Result: reflect.TypeFor[artifactText](), example: `{"artifact_id": "…", "offset": 0}`,
	},
}

// Find returns a tool by its name, which may have an underscore for its dot, as
// model APIs refuse dots.
func Find(name string) (Tool, error) {
	var names []string
	for _, tool := range All() {
		if name == tool.Name || name == strings.Replace(tool.Name, ".", "_", 1) {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	names[len(builtIn)] = "and where the policy allows background processes " + names[len(builtIn)]
	return Tool{}, unknownTool(name, names)
}

func unknownTool(name string, names []string) error {
	return fault.NotFound.Errorf("there is no tool %.140q; choose from %s", name, strings.Join(names, ", "))
}

// All returns the tools of every policy, with the descriptions that need no configuration.
func All() []Tool { return slices.Concat(builtIn, backgroundTools) }

// Describe returns the tools as they are under a configuration.
func (p *Pipeline) Describe(ctx context.Context, caller auth.Principal, configurationID string) ([]Tool, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return nil, err
	}
	snapshot, err := p.config.Catalog.Resolve(ctx, caller.Tenant, cmp.Or(configurationID, catalog.DefaultConfiguration))
	all := slices.Clone(builtIn)
	all[0].Description, all[0].OpenWorld = describeRun(snapshot), len(snapshot.Destinations()) > 0
	if snapshot.Policy.Process.Background {
		all = append(all, describeBackground(snapshot)...)
	}
	return all, err
}

func (t Tool) read(c *call, arguments []byte) (action, error) {
	parsed := reflect.New(t.Arguments).Interface().(action)
	err := jsonform.Read(arguments, parsed)
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		if refusal.Code == fault.Invalid {
			refusal.Code = fault.ToolInvalid
		}
		if refusal.Details["field"] == "body" {
			refusal.Message = "the arguments (the body) are not a JSON object; write them like " + t.example
		} else if t.Name == RunCommand && refusal.Code == fault.ToolInvalid && refusal.Details["field"] == "timeout_seconds" {
			err = cmp.Or(faultBeforeTimeout(c, arguments), err)
		}
	}
	return parsed, err
}
