package httpapi

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
)

// checkRefusal fails unless an error is one short line that a caller may see.
func checkRefusal(t *testing.T, err error) *fault.Error {
	t.Helper()
	refusal, ok := errors.AsType[*fault.Error](err)
	if !ok || len(refusal.Message) > 3000 || strings.ContainsFunc(refusal.Message, unicode.IsControl) {
		t.Fatalf("the error is %.4000q (%[1]T)", err)
	}
	return refusal
}

func TestReadJSONNamesTheField(t *testing.T) {
	for body, want := range map[string]string{
		`{"command": ["a", null]}`:    "command[1] has the wrong type or form; it takes a string",
		`{"command": ["a", 1]}`:       "command[1] has the wrong type or form; it takes a string",
		`{"command": "ls"}`:           "command takes an array of strings",
		`{"env": {"A": null}}`:        "env.A has the wrong type or form; it takes a string",
		`{"env": []}`:                 "env has the wrong type or form; it takes an object",
		`{"env": {"a\nb": 1}}`:        `env."a\nb" has the wrong type`,
		`{"env": {"A": "", "A": ""}}`: "the body is not valid JSON at byte 18, in env.A",
		`{"Shell": ""}`:               "Shell is not a field of this request; choose from command, shell",
		`{"timeout_seconds": "30"}`:   "timeout_seconds has the wrong type or form; it takes a whole number",
		"\u00a0":                      "the body is not valid JSON at byte 0, in body",
	} {
		if got := checkRefusal(t, jsonform.Read([]byte(body), new(commandRequest))).Message; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestReadJSONTakesNullForAFieldLeftOut(t *testing.T) {
	var got commandRequest
	err := jsonform.Read([]byte(`{"command": null, "env": null, "shell": null, "working_directory": null}`), &got)
	if err != nil || !reflect.DeepEqual(got, commandRequest{}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzReadJSON(f *testing.F) {
	long := strings.Repeat("9", 5000)
	for _, seed := range []string{
		"", "\uFEFF{}\r\n", `{"command": ["a"], "env": {"A": "b"}, "stdin_base64": "YQ==", "timeout_seconds": 1}`, `{"labels": {"a": "b"}, "lease_epoch": 1}`,
		`{"deadline": "2030-01-02T15:04:05Z"}`, `{"limits": {"memory_bytes": "1GiB"}}`, `{"network": {"destinations": ["a:1"]}}`,
		`{"idle_timeout": "\n` + long + `"}`, `{"limits": {"memory_bytes": "\n` + long + `"}}`, `{"` + long + `": 1}`, `{"` + strings.Repeat("0", 5000) + `": 1}`,
		`{"created_at": ` + strings.Repeat(`{"a":`, 11_000),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, into := range []any{
			new(commandRequest), new(sandboxRequest), new(leaseClaim), new(keyRequest), new(nothing),
			new(catalog.ClassSpec), new(catalog.PolicySpec), new(catalog.ConfigurationSpec),
		} {
			text := strings.Trim(strings.TrimPrefix(string(body), "\uFEFF"), " \t\r\n")
			if err := jsonform.Read(body, into); err != nil {
				if refusal := checkRefusal(t, err); refusal.Details["field"] == nil {
					t.Errorf("%q names no field", refusal)
				}
			} else if text != "" && !json.Valid([]byte(text)) {
				t.Errorf("%T took what is not JSON", into)
			}
		}
	})
}
