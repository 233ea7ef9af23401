package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// tidy removes what an editor or a shell may have put around a message.
func tidy(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))) }

// parseMessage returns a message, or else the reply that refuses it.
func parseMessage(text []byte) (_ jsonrpc.Message, refusal []byte) {
	switch {
	case !json.Valid(text):
		return nil, refuse(jsonrpc.CodeParseError, "the message is not JSON; send one JSON-RPC object")
	case text[0] == '[':
		// MCP has dropped them, and one could start any number of calls.
		return nil, refuse(jsonrpc.CodeInvalidRequest, "batches are not taken; send each message by itself")
	}
	message, err := jsonrpc.DecodeMessage(text)
	if err != nil {
		return nil, refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is not JSON-RPC 2.0 (%.200v); give jsonrpc, method and id", err))
	}
	return message, nil
}

// cancelledBy returns the id of the request that a notification cancels, or else one that no request has.
func cancelledBy(notification *jsonrpc.Request) (id jsonrpc.ID) {
	var cancelled sdk.CancelledParams
	if notification.Method == "notifications/cancelled" && json.Unmarshal(notification.Params, &cancelled) == nil {
		id, _ = jsonrpc.MakeID(cancelled.RequestID)
	}
	return id
}

// refuse returns the reply to a message whose id is not known.
func refuse(code int64, message string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%s}}`, code, encode(message))
}
