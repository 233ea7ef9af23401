package auth

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/uuid"
)

func FuzzParseKeyText(f *testing.F) {
	good := newKeyText(uuid.Max)
	for _, seed := range []string{good, good + "\n", good + "0", good[:len(good)-1], good[4:], "gbx_" + strings.ToUpper(good[4:]), good[:60] + "_" + good[61:], "gbx__", ""} {
		f.Add(seed)
	}
	form := regexp.MustCompile(`^gbx_([0-9a-f]{32})_[0-9a-f]{64}$`)
	f.Fuzz(func(t *testing.T, text string) {
		id, ok := parseKeyText(text)
		match := form.FindStringSubmatch(text)
		if ok != (match != nil) || ok && strings.ReplaceAll(id.String(), "-", "") != match[1] {
			t.Errorf("%q: got %v, %t", text, id, ok)
		}
	})
}

func TestKeysWithOneIDDiffer(t *testing.T) {
	if first, second := newKeyText(uuid.Max), newKeyText(uuid.Max); first == second {
		t.Errorf("both are %s", first)
	}
}
