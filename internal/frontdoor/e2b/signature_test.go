package e2b

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

var anySignature = "signature=v1_" + strings.Repeat("A", 43)

func TestParseSignature(t *testing.T) {
	for query, want := range map[string]string{
		anySignature + "&path=a:b":                               "a:b:read::TOKEN",
		anySignature + "&username=user&signature_expiration=100": ":read:user:TOKEN:100",
		anySignature + "&signature_expiration=99":                "is expired",
		anySignature + "&signature_expiration=":                  "not a whole number",
		anySignature + "&path=a&username=:write:":                "does not support the user",
		anySignature + "A":                                       "malformed",
		"signature=v2_" + strings.Repeat("A", 43):                "malformed",
	} {
		values, _ := url.ParseQuery(query)
		signature, err := parseSignature(values, "read", time.Unix(100, 0))
		if got := signature.Before + "TOKEN" + signature.After; err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q (%v), want %q", query, got, err, want)
		}
	}
}

// FuzzParseSignature checks that no URL to write can claim the text of a URL to read, whatever their paths.
func FuzzParseSignature(f *testing.F) {
	f.Add(anySignature + "&path=a&username=:read:&signature_expiration=100")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		signature, err := parseSignature(values, "write", time.Unix(100, 0))
		if err == nil && (strings.HasSuffix(signature.Before, ":read::") || strings.HasSuffix(signature.Before, ":read:user:") || strings.Trim(signature.After, ":0123456789") != "") {
			t.Errorf("it took %+v", signature)
		}
	})
}
