package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (d *door) addInterpreterRoutes() {
	for pattern, serve := range map[string]func(*call) error{
		"POST /execute":               d.execute,
		"POST /contexts":              d.createContext,
		"GET /contexts":               d.listContexts,
		"DELETE /contexts/{id}":       func(c *call) error { return d.changeContext(c, sandboxes.Cells.DeleteContext) },
		"POST /contexts/{id}/restart": func(c *call) error { return d.changeContext(c, sandboxes.Cells.RestartContext) },
	} {
		d.mux.Handle(pattern, route{authenticate: d.byToken, scope: auth.SandboxExecute, serve: serve, refuse: refuseAsInterpreter})
	}
}

func (d *door) cells(c *call) sandboxes.Cells { return d.Sandboxes.Cells(c.Caller, c.address) }

// checkLanguage's error is a 404, whose body every SDK shows.
func checkLanguage(language string) error {
	if !slices.Contains([]string{"", "python", "python3"}, strings.ToLower(language)) {
		return fault.NotFound.Errorf("%v", unsupported("cells in the language "+quoted(language), "use Python, or run the program with commands.run"))
	}
	return nil
}

// maxCellBytes has room for the longest code, though a client may escape much of it.
const maxCellBytes = 4 * sandbox.MaxCodeBytes

func (d *door) execute(c *call) error {
	var request struct {
		Code      string            `json:"code"`
		ContextID string            `json:"context_id"`
		Language  string            `json:"language"`
		EnvVars   map[string]string `json:"env_vars"`
	}
	body, err := c.ReadBody(maxCellBytes)
	if err != nil {
		return err
	}
	if err := jsonform.Read(body, &request); err != nil {
		return err
	}
	box, err := d.sandboxOf(c)
	if err := cmp.Or(err, checkLanguage(request.Language)); err != nil {
		return err
	}
	// The SDKs keep their timeout to themselves, and hang up at it, which interrupts the cell.
	execution, err := d.cells(c).Run(c, idempotency.Once(), sandboxes.Cell{
		ContextID: request.ContextID, Code: request.Code, Environment: request.EnvVars, Network: box.AllowsBackgroundNetwork(),
	})
	if err != nil {
		return err
	}
	defer execution.Close()
	c.ReleaseBody()

	lines := beginCellLines(c.Writer)
	result, err := execution.Wait(lines.pass)
	if err == nil {
		lines.end(result)
		if result.KilledBy == "" {
			return nil
		}
		if _, err = d.sandboxOf(c); !errors.Is(err, fault.Code(sandbox.ErrGone)) {
			return nil
		}
	}
	// An error cuts the connection, at which the SDKs ask whether the sandbox has ended, and say so.
	return err
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func presentContext(info sandbox.ContextInfo) codeContext {
	return codeContext{ID: info.ID, Language: "python", Cwd: underHome(info.WorkingDirectory)}
}

func (d *door) createContext(c *call) error {
	var request struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}
	if err := c.readJSON(&request); err != nil {
		return err
	}
	directory, err := locate(request.Cwd)
	if err := cmp.Or(err, checkLanguage(request.Language)); err != nil {
		return err
	}
	info, err := d.cells(c).CreateContext(c, idempotency.Once(), "", directory.forControl())
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, presentContext(info))
}

func (d *door) listContexts(c *call) error {
	found, err := d.cells(c).Contexts(c)
	if err != nil {
		return err
	}
	list := make([]codeContext, len(found))
	for i, info := range found {
		list[i] = presentContext(info)
	}
	return c.respond(http.StatusOK, list)
}

func (d *door) changeContext(c *call, change func(sandboxes.Cells, context.Context, string) error) error {
	if err := change(d.cells(c), c, c.Request.PathValue("id")); err != nil {
		return err
	}
	return c.respondEmpty()
}

// maxReasonBytes is within what clients and proxies take of a status line.
const maxReasonBytes = 1000

// refuseAsInterpreter answers in plain text. For most statuses, some SDKs show only the
// status line, so the message goes there too, where HTTP has one.
func refuseAsInterpreter(c *call, err error) {
	status, message := c.explain(err)
	if status == http.StatusGone {
		status = http.StatusBadGateway
	}
	c.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if status == http.StatusNotFound || status == http.StatusBadGateway || !c.refuseInStatusLine(status, message) {
		c.Writer.WriteHeader(status)
		_, _ = io.WriteString(c.Writer, message) // Only a client that has left fails to get it.
	}
}

// refuseInStatusLine writes a whole response by itself, as [net/http] sets no reason but the standard one.
func (c *call) refuseInStatusLine(status int, message string) (done bool) {
	if c.Request.ProtoMajor != 1 || c.Caller.Tenant == "" {
		return false
	}
	// Closing a connection with a part of its request unread would reset it.
	if _, err := io.CopyN(io.Discard, c.Request.Body, maxJSONBytes); !errors.Is(err, io.EOF) {
		return false
	}
	connection, _, err := http.NewResponseController(c.Writer).Hijack()
	if err != nil {
		return false
	}
	defer connection.Close()
	reason := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, message)
	response := http.Response{
		Status: fmt.Sprintf("%d %.*s", status, maxReasonBytes, reason), StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: c.Writer.Header(), Body: io.NopCloser(strings.NewReader(message)), ContentLength: int64(len(message)),
	}
	_ = connection.SetWriteDeadline(time.Now().Add(time.Second)) // Both fail only with the connection.
	_ = response.Write(connection)
	return true
}
