package mcpclient

import (
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
)

//go:embed relay.mjs
var relay string

// Target is a server: a URL, or a command for stdio.
type Target struct {
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`

	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Dir     string            `json:"cwd,omitempty"`
}

// Client is the SDK's, connected. It is safe for concurrent use.
type Client struct {
	// Greeting holds tools, instructions, and sessionId or pid.
	Greeting json.RawMessage

	mu       sync.Mutex
	requests io.Writer
	// calls is by id. The first stands for faults that belong to no call.
	calls []*Call
}

// Call is an operation that has begun.
type Call struct {
	// Progress has the message of each notification.
	Progress chan string

	client *Client
	id     int
	once   sync.Once
	done   chan struct{}
	result json.RawMessage
	err    error
}

// Connect initializes a session and lists its tools. The client ends with the test.
func Connect(tb testing.TB, target Target) (*Client, error) {
	tb.Helper()
	cmd := node(tb, "--input-type=module", "--eval", relay)
	log, logErr := os.CreateTemp(tb.TempDir(), "")
	cmd.Stderr = log
	requests, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := errors.Join(logErr, inErr, outErr, cmd.Start()); err != nil {
		tb.Fatal(err)
	}
	c, ended := &Client{requests: requests}, make(chan struct{})
	stray := c.newCall()
	go func() {
		defer close(ended)
		c.receive(replies)
	}()
	tb.Cleanup(func() {
		requests.Close()
		<-ended
		if err := errors.Join(cmd.Wait(), log.Close()); err != nil || !errors.Is(stray.err, io.EOF) {
			tb.Errorf("the SDK ended with %v, after %v", err, stray.err)
		}
		if text, _ := os.ReadFile(log.Name()); tb.Failed() && len(text) > 0 {
			tb.Logf("the stderr of the SDK and its server:\n%s", strings.TrimSpace(string(text)))
		}
	})
	var err error
	c.Greeting, err = c.begin("connect", target).Wait()
	return c, err
}

func (c *Client) receive(replies io.Reader) {
	for decoder := json.NewDecoder(replies); ; {
		var reply struct {
			ID       int
			Result   json.RawMessage
			Error    string
			Progress *struct{ Message string }
		}
		err := decoder.Decode(&reply)
		c.mu.Lock()
		calls := c.calls
		c.mu.Unlock()
		switch call := calls[reply.ID]; {
		case err != nil:
			for _, call := range calls {
				call.finish(nil, err)
			}
			return
		case reply.Progress != nil:
			call.Progress <- reply.Progress.Message
		case reply.Error != "":
			call.finish(nil, errors.New(reply.Error))
		default:
			call.finish(reply.Result, nil)
		}
	}
}

func (c *Client) newCall() *Call {
	call := &Call{Progress: make(chan string, 1000), client: c, id: len(c.calls), done: make(chan struct{})}
	c.calls = append(c.calls, call)
	return call
}

func (c *Client) begin(operation string, parameters any) *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.newCall()
	if err := json.NewEncoder(c.requests).Encode(map[string]any{"id": call.id, "operation": operation, "params": parameters}); err != nil {
		call.finish(nil, err)
	}
	return call
}

// Begin calls a tool, with the SDK's own timeout of 60 s.
func (c *Client) Begin(tool string, arguments any) *Call {
	return c.begin("call", map[string]any{"name": tool, "arguments": arguments})
}

// Close ends the session, and waits for a server on stdio to exit.
func (c *Client) Close() error {
	_, err := c.begin("close", nil).Wait()
	return err
}

func (c *Call) finish(result json.RawMessage, err error) {
	c.once.Do(func() {
		c.result, c.err = result, err
		close(c.done)
		close(c.Progress)
	})
}

// Wait returns the result, or what the SDK threw.
func (c *Call) Wait() (json.RawMessage, error) {
	<-c.done
	return c.result, c.err
}

// Cancel aborts the call, as a user's stop button would.
func (c *Call) Cancel() { c.client.begin("cancel", c.id) }
