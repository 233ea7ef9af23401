// Package jsonform is JSON as callers and models see it: read strictly, with errors
// that name the field and its form, and written with nothing lost.
package jsonform

import (
	"bytes"
	"cmp"
	"encoding"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Write ends a value with its only newline. It writes an empty list as [], and bytes that aren't UTF-8 as U+FFFD. The
// types are also written by the older library, so omitempty keeps its meaning there.
func Write(w io.Writer, value any) error {
	if err := json.MarshalWrite(w, value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsonv1.OmitEmptyWithLegacySemantics(true)); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// An Adviser is a request that can say more about a field than its type does.
type Adviser interface {
	// Advise returns the end of the message about a field that is unknown or of
	// the wrong type, or nothing.
	Advise(field string) string
}

// Read decodes strictly. An empty body is {}.
func Read(body []byte, into any) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if len(bytes.Trim(body, " \t\r\n")) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into, json.RejectUnknownMembers(true), json.WithUnmarshalers(strictItems()))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		field := fieldAt(syntax.JSONPointer)
		return fault.Malformed.Errorf("the body is not valid JSON at byte %d, in %s (%.200v); correct it", syntax.ByteOffset, field, syntax.Err).With("field", field)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldAt(meaning.JSONPointer)
	if adviser, ok := into.(Adviser); ok && adviser.Advise(field) != "" {
		return fault.Field(field, "%s", adviser.Advise(field))
	}
	if errors.Is(err, json.ErrUnknownName) {
		return fault.Field(field, "is not a field of this request; choose from %s", strings.Join(fieldNames(meaning.GoType), ", "))
	}
	if errors.Is(err, fault.Invalid) || meaning.GoType != reflect.TypeFor[time.Time]() && isText(meaning.GoType) && meaning.JSONKind == '"' {
		return fault.Field(field, "is wrong: %v", meaning.Err)
	}
	return fault.Field(field, "has the wrong type or form; it takes %s", describeType(meaning.GoType))
}

// NullIfEmpty is for a field that is null, and not "", when it has no value.
func NullIfEmpty[T ~string](text T) *T {
	if text == "" {
		return nil
	}
	return &text
}

// UnlessText is for the field in base64 that appears beside a lossy text.
func UnlessText(data []byte) []byte {
	if utf8.Valid(data) {
		return nil
	}
	return data
}

// strictItems refuses a null among strings, which would otherwise become an empty
// argument or value. As a whole field, null still means that it is left out.
var strictItems = sync.OnceValue(func() *json.Unmarshalers {
	notNull := json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *string) error {
		if d.PeekKind() == 'n' {
			return cmp.Or(d.SkipValue(), errors.New("null is not a string"))
		}
		return errors.ErrUnsupported
	}))
	return json.JoinUnmarshalers(
		// To JSON Schema 5.0 is a whole number, and a client that holds numbers as floats writes it so.
		json.UnmarshalFunc(func(number []byte, into *int64) (err error) {
			if whole, fraction, _ := strings.Cut(string(number), "."); strings.Trim(fraction, "0") == "" {
				number = []byte(whole)
			}
			if string(number) != "null" {
				*into, err = strconv.ParseInt(string(number), 10, 64)
			}
			return err
		}),
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, into *[]string) error { return json.UnmarshalDecode(d, into, notNull) }),
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, into *map[string]string) error {
			return json.UnmarshalDecode(d, into, notNull)
		}),
	)
})

// maxFieldBytes is past any real field. The rest of a deeper place is left out.
const maxFieldBytes = 200

// fieldAt writes a place in a document as in "labels.team" or "command[2]".
func fieldAt(pointer jsontext.Pointer) string {
	var field string
	for token := range pointer.Tokens() {
		if len(field) > maxFieldBytes {
			break
		}
		if _, err := strconv.ParseUint(token, 10, 32); err == nil && len(token) <= 10 {
			field += "[" + token + "]"
		} else if quoted := fmt.Sprintf("%.80q", token); quoted == `"`+token+`"` && token != "" {
			field += "." + token
		} else {
			field += "." + quoted
		}
	}
	if !strings.HasPrefix(field, ".") {
		return "body" + field
	}
	return field[1:]
}

func fieldNames(parent reflect.Type) []string {
	var names []string
	for _, field := range reflect.VisibleFields(parent) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return []string{"none"}
	}
	return names
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return describeType(t.Elem())
	case t == reflect.TypeFor[time.Time]():
		return `a time, like "2030-01-02T15:04:05Z"`
	case t == reflect.TypeFor[[]byte]():
		return "a string in base64"
	case kind == reflect.String || isText(t):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Float64:
		return "a number"
	case reflect.Zero(t).CanInt():
		return "a whole number"
	case kind == reflect.Slice:
		return "an array, each item " + describeType(t.Elem())
	default:
		return "an object"
	}
}
