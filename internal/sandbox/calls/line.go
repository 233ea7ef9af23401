package calls

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The codes of the errors that the bridge gives by itself.
const (
	Malformed    = "BridgeRequestInvalid"
	TooLarge     = "BridgeRequestTooLarge"
	WrongToken   = "BridgeTokenInvalid"
	OrdinalUsed  = "BridgeOrdinalUsed"
	TooManyCalls = "BridgeCallLimit"
	Unavailable  = string(sandbox.ErrUnavailable)
)

// Refusal says why a request never became a call.
type Refusal struct {
	// Ordinal is [NextOrdinal] unless the request had a valid one.
	Ordinal       int64
	Code, Message string
}

// Refuse returns a refusal with a formatted message.
func Refuse(ordinal int64, code, format string, arguments ...any) *Refusal {
	return &Refusal{Ordinal: ordinal, Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// Line returns the refusal as a script reads it.
func (r *Refusal) Line() []byte {
	return answerLine(r.Ordinal, sandbox.BridgeAnswer{ErrorCode: r.Code, ErrorMessage: r.Message})
}

func answerLine(ordinal int64, answer sandbox.BridgeAnswer) []byte {
	type failure struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	reply := struct {
		Ordinal *int64         `json:"ordinal"`
		Result  jsontext.Value `json:"result,omitzero"`
		Error   failure        `json:"error,omitzero"`
	}{}
	if ordinal != NextOrdinal {
		reply.Ordinal = &ordinal
	}
	if answer.ErrorCode == "" {
		reply.Result = answer.Result
	} else {
		reply.Error = failure{answer.ErrorCode, answer.ErrorMessage}
	}
	// This also takes the line breaks out of a result.
	line, err := json.Marshal(reply, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		// Only a result that is nested to the very limit fails, once it is wrapped.
		return Refuse(ordinal, Unavailable, "the tool's result can't be sent as JSON; ask for less").Line()
	}
	return append(line, '\n')
}
