package httpapi

import (
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type contextRequest struct {
	ContextID        string `json:"context_id,omitempty" doc:"Up to 128 letters, digits or ._:@-. The default is a new id. One that exists is left as it is."`
	WorkingDirectory string `json:"working_directory,omitempty" doc:"Relative to the workspace, or absolute."`
	ConfigurationID  string `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

type cellContext struct {
	ContextID        string  `json:"context_id"`
	WorkingDirectory string  `json:"working_directory" doc:"Where each of its interpreters starts."`
	ProcessID        *string `json:"process_id" doc:"Null while it has no interpreter. The next cell starts one."`
	ExecutionCount   int64   `json:"execution_count" doc:"The cells that this interpreter has run."`
}

func presentContext(info sandbox.ContextInfo) cellContext {
	return cellContext{info.ID, info.WorkingDirectory, jsonform.NullIfEmpty(info.ProcessID), info.ExecutionCount}
}

type contextParameters struct {
	ContextID string `path:"context_id" maxLength:"128"`
}

type restartedContext struct {
	ContextID string `json:"context_id"`
}

func (a *api) addContextRoutes() {
	for _, r := range executing(route{pattern: "POST /contexts", id: "createContext", summary: "Start an interpreter with a state of its own", status: http.StatusCreated}) {
		handleJSON(a, r, func(c *call, _ *nothing, body contextRequest) (*reply[cellContext], error) {
			address, err := c.addressWith(body.ConfigurationID)
			if err != nil {
				return nil, err
			}
			info, err := a.Sandboxes.Cells(c.caller, address).CreateContext(c, c.operation, body.ContextID, body.WorkingDirectory)
			return replyWith(presentContext(info), err)
		})
	}
	for _, r := range executing(route{pattern: "GET /contexts", id: "listContexts", summary: "List the contexts, oldest first"}) {
		handle(a, r, func(c *call, _ *nothing) (*reply[list[cellContext]], error) {
			found, err := a.cells(c).Contexts(c)
			var all list[cellContext]
			for _, info := range found {
				all.Items = append(all.Items, presentContext(info))
			}
			return replyWith(all, err)
		})
	}
	for _, r := range executing(route{pattern: "POST /contexts/{context_id}/restart", id: "restartContext", summary: "Empty a context, by killing its interpreter"}) {
		handleJSON(a, r, func(c *call, p *contextParameters, _ nothing) (*reply[restartedContext], error) {
			return replyWith(restartedContext{p.ContextID}, tools.AtMostOnce(c, c.operation, func() error { return a.cells(c).RestartContext(c, p.ContextID) }))
		})
	}
	for _, r := range executing(route{pattern: "DELETE /contexts/{context_id}", id: "deleteContext", summary: "Kill a context's interpreter, and forget it"}) {
		handle(a, r, func(c *call, p *contextParameters) (*nothing, error) {
			return nil, a.cells(c).DeleteContext(c, p.ContextID)
		})
	}
}

func (a *api) cells(c *call) sandboxes.Cells { return a.Sandboxes.Cells(c.caller, c.address()) }
