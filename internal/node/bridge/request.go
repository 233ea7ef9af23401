package bridge

import (
	"bytes"
	"crypto/subtle"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// maxDepth counts the request itself.
const maxDepth = 32

const form = `send one line like {"token": "<$` + guestwire.BridgeTokenVariable + `>", "call": "workspace.read_text", "arguments": {"path": "a.txt"}}`

var (
	fieldNames = []string{"token", "call", "arguments", "ordinal"}
	callName   = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
)

// parse reads one request. The arguments come out compact and with their keys
// sorted, so that equal ones are the same bytes.
func parse(line []byte, token string) (sandbox.BridgeCall, *calls.Refusal) {
	ordinal := int64(calls.NextOrdinal)
	refuse := func(code, format string, arguments ...any) (sandbox.BridgeCall, *calls.Refusal) {
		return sandbox.BridgeCall{}, calls.Refuse(ordinal, code, format, arguments...)
	}
	fields, err := decodeObject(line)
	if err != nil {
		return refuse(calls.Malformed, "the request %v; %s", err, form)
	}
	if text, given := fields["ordinal"]; given {
		number, err := strconv.ParseUint(string(text), 10, 32)
		if err != nil || number > calls.MaxOrdinal {
			return refuse(calls.Malformed, "the ordinal is %.40s; give a whole number from 0 to %d, or leave it out", text, calls.MaxOrdinal)
		}
		ordinal = int64(number)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(fieldNames, name) {
			return refuse(calls.Malformed, "the request has the unknown field %.80q; %s", name, form)
		}
	}
	if subtle.ConstantTimeCompare([]byte(textOf(fields["token"])), []byte(token)) != 1 {
		return refuse(calls.WrongToken, "the token is missing, or is not this command's; %s", form)
	}
	request := sandbox.BridgeCall{Ordinal: ordinal, Call: textOf(fields["call"]), Arguments: []byte("{}")}
	if !callName.MatchString(request.Call) {
		return refuse(calls.Malformed, `"call" must name a tool, in 1 to 128 of A-Z, a-z, 0-9, "_", "." and "-"; %s`, form)
	}
	if arguments, given := fields["arguments"]; given {
		if arguments.Kind() != '{' || arguments.Format(jsontext.ReorderRawObjects(true)) != nil {
			return refuse(calls.Malformed, `"arguments" is not an object; %s`, form)
		}
		request.Arguments = bytes.Clone(arguments)
	}
	return request, nil
}

// decodeObject returns the fields of a strict JSON object, but for those that are null.
func decodeObject(line []byte) (fields map[string]jsontext.Value, err error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(line))
	if tokens.PeekKind() != '{' {
		return nil, errors.New("is not a JSON object")
	}
	for ok := true; ok; ok = err == nil && tokens.StackDepth() > 0 {
		if _, err = tokens.ReadToken(); tokens.StackDepth() > maxDepth {
			return nil, fmt.Errorf("is nested over %d deep", maxDepth)
		}
	}
	if err == nil {
		err = json.Unmarshal(line, &fields)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset)
	}
	if err != nil {
		return nil, fmt.Errorf("is not strict JSON (%.200s)", err.Error())
	}
	maps.DeleteFunc(fields, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	return fields, nil
}

// textOf returns "" for anything but a string.
func textOf(value jsontext.Value) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return ""
	}
	return text
}
