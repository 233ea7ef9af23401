package secret_test

import (
	"encoding/hex"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"go.yaml.in/yaml/v3"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
)

const canary = "hunter2-canary"

type holder struct {
	Exported secret.Value
	Pointer  *secret.Value
	hidden   secret.Value
}

func newHolder() holder {
	value := secret.NewValue(canary)
	return holder{Exported: value, Pointer: &value, hidden: value}
}

func wantRedacted(t *testing.T, how, text string) {
	t.Helper()
	if strings.Contains(text, canary) || strings.Contains(text, hex.EncodeToString([]byte(canary))) || !strings.Contains(text, secret.Redacted) {
		t.Errorf("%s gave %q; want the marker and no secret", how, text)
	}
}

func TestValueIsRedactedWhenPrinted(t *testing.T) {
	h := newHolder()
	wantRedacted(t, "String", h.hidden.String())
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%.3s"} {
		for _, subject := range []any{h.Exported, h.Pointer, h, &h, []secret.Value{h.Exported}, map[string]any{"key": h.Exported}} {
			wantRedacted(t, verb, fmt.Sprintf(verb, subject))
		}
	}
}

func TestValueIsRedactedWhenLogged(t *testing.T) {
	var text, structured strings.Builder
	for _, handler := range []slog.Handler{slog.NewTextHandler(&text, nil), slog.NewJSONHandler(&structured, nil)} {
		slog.New(handler).Info("login", "value", secret.NewValue(canary), "holder", newHolder())
	}
	wantRedacted(t, "the text handler", text.String())
	wantRedacted(t, "the JSON handler", structured.String())
}

func TestValueIsRedactedWhenMarshalled(t *testing.T) {
	for format, marshal := range map[string]func(any) ([]byte, error){
		"JSON": json.Marshal, "YAML": yaml.Marshal, "XML": xml.Marshal, "CBOR": cbor.Marshal,
	} {
		data, err := marshal(newHolder())
		if err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		wantRedacted(t, format, string(data))
	}
}

func TestOnlyRevealYieldsTheText(t *testing.T) {
	if got := secret.NewValue(canary).Reveal(); got != canary {
		t.Errorf("Reveal() = %q, want %q", got, canary)
	}
	if got := (secret.Value{}).Reveal(); got != "" {
		t.Errorf("the zero Value reveals %q", got)
	}
}
