package sandbox

import (
	"context"
	"encoding/json/jsontext"
	"time"
)

// Caps on one command's bridge.
const (
	MaxBridgeCalls        = 64
	MaxBridgeRequestBytes = 64 << 10
	MaxBridgeAnswerBytes  = 2 << 20
	// MaxBridgeHold is the longest that one call pauses its command's timeout.
	MaxBridgeHold = 300 * time.Second
)

// BridgeCall is a script's request for a tool. Only its form has been checked.
type BridgeCall struct {
	// Ordinal is unique within the command.
	Ordinal int64  `json:"ordinal"`
	Call    string `json:"call"`
	// Arguments is a JSON object, compact and with its names in order.
	Arguments []byte `json:"arguments"`
}

// BridgeAnswer is the outcome of a call. It has a result, or else an error.
type BridgeAnswer struct {
	// Result is a JSON value.
	Result       []byte `json:"result,omitempty"`
	ErrorCode    string `json:"error_code,omitempty"`
	ErrorMessage string `json:"error_message,omitempty"`
}

// Validate refuses an answer that a script could not be given.
func (a BridgeAnswer) Validate() error {
	switch {
	case a.Size() > MaxBridgeAnswerBytes:
		return ErrRejected.Errorf("the answer is over %s; give it in parts", Bytes(MaxBridgeAnswerBytes))
	case (len(a.Result) == 0) == (a.ErrorCode == ""):
		return ErrRejected.Errorf("the answer has both a result and an error code, or neither; give one")
	case len(a.Result) > 0 && !jsontext.Value(a.Result).IsValid():
		return ErrRejected.Errorf("the answer's result is not strict JSON; give one value, in UTF-8, with no key twice")
	}
	return nil
}

// Size is what counts against [MaxBridgeAnswerBytes].
func (a BridgeAnswer) Size() int { return len(a.Result) + len(a.ErrorCode) + len(a.ErrorMessage) }

// Bridge is the port through which the calls among a command's events are
// answered. An unknown command, or a call that it has not made, is [ErrNotFound].
type Bridge interface {
	// Answer gives a call its outcome. The first stands: another, or one for a
	// command that has ended, succeeds and does nothing.
	Answer(ctx context.Context, handle Handle, commandID string, ordinal int64, answer BridgeAnswer) error

	// Hold pauses the command's timeout, but not its run's deadline or the sandbox's
	// expiry, until the call is answered or has been held for [MaxBridgeHold].
	// Holding a call again, or one that has its answer, does nothing.
	Hold(ctx context.Context, handle Handle, commandID string, ordinal int64) error
}
