package httpapi

import (
	"encoding/json/v2"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxCellBody holds the longest code, however it is escaped.
const maxCellBody = 25 << 20

type cellRequest struct {
	Code            *string           `json:"code" doc:"Python source."`
	ContextID       string            `json:"context_id,omitempty" doc:"The default is the context default, which is made at its first use."`
	TimeoutSeconds  *int64            `json:"timeout_seconds,omitempty" doc:"It can only lower the class's limit. Then the cell is interrupted, which keeps the state."`
	Env             map[string]string `json:"env,omitempty" doc:"It lasts for this cell."`
	Network         bool              `json:"network,omitempty" doc:"Ask for the destinations that the policy allows without an approval."`
	InlineBytes     int64             `json:"inline_bytes,omitempty" doc:"It lowers how much of each stream the result holds, to no less than 1024."`
	ConfigurationID string            `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

// cellState is all that is known of a cell until it has a result.
type cellState struct {
	CellID    string `json:"cell_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state" doc:"running, which includes waiting for its turn, or finished."`
}

// CellPlace is the parameters of every route on a cell that exists.
type CellPlace struct {
	CellID      string `path:"cell_id" maxLength:"128"`
	InlineBytes int64  `query:"inline_bytes" minimum:"1024" doc:"It lowers how much of each stream the result holds."`
}

type cellEventParameters struct {
	CellPlace
	Resumption
}

const cellEventsDescription = "The events are started {cell_id, sandbox_id}; then stdout and stderr {text, base64?} and display, which is an item of results, with ids; and last result or error."

func (a *api) addCellRoutes() {
	finished := a.jsonContent(tools.CellResult{})[jsonType]
	for _, r := range executing(route{
		pattern: "POST /cells", id: "runCell", summary: "Run Python in an interpreter that keeps its state", maxBody: maxCellBody,
		document: answers("The result or, with Accept: text/event-stream, events. "+cellEventsDescription, map[string]*huma.MediaType{jsonType: finished, eventStreamType: eventsContent()}),
	}) {
		handleJSON(a, r, a.runCell)
	}
	for _, r := range executing(route{
		pattern: "GET /cells/{cell_id}", id: "getCell", summary: "Read a cell, without waiting",
		document: answers("Its state or, for 10 minutes after its end, its result.", map[string]*huma.MediaType{
			jsonType: {Schema: &huma.Schema{AnyOf: []*huma.Schema{finished.Schema, a.jsonContent(cellState{})[jsonType].Schema}}},
		}),
	}) {
		handle(a, r, a.getCell)
	}
	for _, r := range executing(route{
		pattern: "GET /cells/{cell_id}/events", id: "followCell", summary: "Attach to a cell's output",
		document: answers(cellEventsDescription, map[string]*huma.MediaType{eventStreamType: eventsContent()}),
	}) {
		handle(a, r, a.followCell)
	}
	for _, r := range executing(route{pattern: "POST /cells/{cell_id}/cancel", id: "cancelCell", summary: "Interrupt a cell, and get its result"}) {
		handleJSON(a, r, a.cancelCell)
	}
}

func (a *api) runCell(c *call, _ *nothing, body cellRequest) (*huma.StreamResponse, error) {
	address, err := c.addressWith(body.ConfigurationID)
	if err != nil {
		return nil, err
	} else if body.Code == nil {
		return nil, fault.ToolInvalid.Errorf(`code is missing; give Python source, like {"code": "6 * 7"}`).With("field", "code")
	}
	running, err := a.Tools.StartCell(c, c.toolRequest(address, body.InlineBytes), sandboxes.Cell{
		ContextID: body.ContextID, Code: *body.Code, TimeoutSeconds: body.TimeoutSeconds, Environment: body.Env, Network: body.Network,
	})
	c.releaseBody()
	return streamed(c, func() error {
		if stored := c.operation.Reply(); err != nil && stored != nil {
			return c.streamStoredCell(stored.Body)
		} else if err != nil {
			return err
		}
		defer running.Close()
		if c.wantsEvents() {
			c.streamCell(running, 0)
			return nil
		}
		return c.respondWith(running.WaitForCell(c, nil))
	})
}

func (a *api) getCell(c *call, p *CellPlace) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		running, err := a.Tools.Attach(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCell, p.CellID)
		if err != nil {
			return err
		}
		defer running.Close()
		if running.Finished() {
			return c.respondWith(running.WaitForCell(c, nil))
		}
		return c.respondWith(stateOfCell(running), nil)
	})
}

func (a *api) followCell(c *call, p *cellEventParameters) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		running, err := a.Tools.Attach(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCell, p.CellID)
		if err != nil {
			return err
		}
		defer running.Close()
		c.streamCell(running, p.seen())
		return nil
	})
}

func (a *api) cancelCell(c *call, p *CellPlace, _ nothing) (*reply[tools.CellResult], error) {
	running, err := a.Tools.Cancel(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCell, p.CellID)
	if err != nil {
		return nil, err
	}
	defer running.Close()
	return replyWith(running.WaitForCell(c, nil))
}

func stateOfCell(running *tools.Running) cellState {
	state := stateOf(running)
	return cellState{CellID: state.CommandID, SandboxID: state.SandboxID, State: state.State}
}

func (c *call) streamCell(running *tools.Running, after int64) {
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, stateOfCell(running))
		result, err := running.WaitForCell(c, func(event sandbox.Event) {
			if event.Stream != sandbox.Displayed {
				follower{stream, after}.Output(event)
			} else if display, ok := tools.DisplayOf(event); ok && event.Number > after {
				stream.send("display", event.Number, display)
			}
		})
		if err == nil {
			stream.send("result", 0, result)
		}
		return err
	})
}

// streamStoredCell is [call.streamStored] for a cell.
func (c *call) streamStoredCell(stored string) error {
	var result tools.CellResult
	if err := json.Unmarshal([]byte(stored), &result); err != nil {
		return err
	}
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, cellState{CellID: result.CellID, SandboxID: result.SandboxID, State: result.State})
		stream.sendStored(result.Streams)
		for _, display := range result.Results {
			stream.send("display", 0, display)
		}
		stream.send("result", 0, result)
		return nil
	})
	return nil
}
