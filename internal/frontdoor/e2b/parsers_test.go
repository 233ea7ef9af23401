package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestLocate(t *testing.T) {
	for given, want := range map[string]place{
		"": {"/home/user", "."}, "~": {"/home/user", "."}, "~/a//b/": {"/home/user/a/b", "a/b"}, "~ann": {"/home/user/~ann", "~ann"},
		"/workspace": {"/workspace", "."}, "/workspace/a/../b": {"/workspace/b", "b"},
		"..": {"/home", ""}, "/home/users": {"/home/users", ""}, "/workspace/../tmp/x": {"/tmp/x", ""},
	} {
		if got, err := locate(given); got != want || err != nil {
			t.Errorf("%q: got %q and %v, want %q", given, got, err, want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	for _, seed := range []string{"", "~/../..", "/workspace//a/.", "a\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		p, err := locate(given)
		if err != nil {
			return
		}
		contained := p.relative == "" || p.relative == "." || !slices.ContainsFunc(strings.Split(p.relative, "/"), func(part string) bool { return part == "" || part == "." || part == ".." })
		if !path.IsAbs(p.absolute) || p.absolute != path.Clean(p.absolute) || !contained || strings.ContainsRune(p.absolute, 0) {
			t.Errorf("%q gives %q", given, p)
		}
	})
}

func FuzzListQuery(f *testing.F) {
	f.Add("limit=0&order=x", "a b", "c+d%20&e=é")
	f.Add("metadata=%25&state=", "", "")
	f.Fuzz(func(t *testing.T, raw, name, value string) {
		if q, err := parseListQuery(raw); err == nil && (q.page.Limit < 1 || q.page.Limit > maxPageSize) || err != nil && !errors.Is(err, fault.Invalid) && !errors.Is(err, fault.Malformed) {
			t.Errorf("%q gives %+v and %v", raw, q, err)
		}
		asTheSDKs := url.Values{"metadata": {url.Values{url.PathEscape(name): {url.PathEscape(value)}}.Encode()}}.Encode()
		if q, err := parseListQuery(asTheSDKs); err != nil || !reflect.DeepEqual(q.filter.Labels, map[string]string{name: value}) {
			t.Errorf("%q=%q gives %q and %v", name, value, q.filter.Labels, err)
		}
	})
}

func TestAlwaysDenied(t *testing.T) {
	for entry, want := range map[string]bool{
		"10.0.0.0/8": true, "192.168.1.7": true, "169.254.0.0/16": true, "fd00::/8": true, "127.0.0.1/32": true,
		"10.0.0.0/7": false, "172.16.0.0/11": false, "128.0.0.0/1": false, "203.0.113.7": false, "::/0": false, "a.example.test": false, "": false,
	} {
		if alwaysDenied(entry) != want {
			t.Errorf("%q: want %v", entry, want)
		}
	}
}

func FuzzCreateOptions(f *testing.F) {
	f.Add(`{"timeout": 9223372036854775807, "allow_internet_access": false}`)
	f.Add(`{"network": {"denyOut": ["::ffff:10.0.0.0/104", "fe80::1%a", "0.0.0.0/0"]}, "mcp": null}`)
	f.Fuzz(func(t *testing.T, body string) {
		var o createOptions
		if jsonform.Read([]byte(body), &o) != nil {
			return
		}
		terms, err := o.terms(true)
		if err == nil && (terms.Timeout <= 0 || (o.deniesAll() || len(o.Network.AllowOut) > 0) != (terms.Hosts != nil)) {
			t.Errorf("%s gives %+v", body, terms)
		}
	})
}

func FuzzCharacters(f *testing.F) {
	f.Add([]byte("a日本🙂é"), uint8(0))
	f.Add([]byte("\xf0\x9f\xff\xc3"), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var c characters
		joined := map[sandbox.Stream][]byte{}
		emit := func(stream sandbox.Stream, piece []byte) {
			if joined[stream] = append(joined[stream], piece...); utf8.Valid(data) && !utf8.Valid(piece) {
				t.Errorf("%q was cut into %q", data, piece)
			}
		}
		for chunk := range slices.Chunk(data, int(size)+1) {
			emit(sandbox.Stdout, c.whole(sandbox.Stdout, chunk))
			emit(sandbox.Stderr, c.whole(sandbox.Stderr, chunk))
		}
		if c.flush(emit); !bytes.Equal(joined[sandbox.Stdout], data) || !bytes.Equal(joined[sandbox.Stderr], data) {
			t.Errorf("%q became %q", data, joined)
		}
	})
}

// A display comes from the sandbox, and may hold anything.
func FuzzDisplayLines(f *testing.F) {
	f.Add(`{"text": "é🙂\n", "json": {"a":` + "\n" + `1}}`)
	f.Add(`{"table": {"columns": ["a", "a"], "rows": [[1, 2]], "total_rows": 1, "total_columns": 2}}`)
	f.Add(`{"table": {"columns": ["a", "b"], "rows": [[1], null], "total_rows": 2, "total_columns": 2}}`)
	f.Add(`{"json": ` + strings.Repeat("[", 9999) + strings.Repeat("]", 9999) + `}`)
	f.Fuzz(func(t *testing.T, display string) {
		recorder := httptest.NewRecorder()
		beginCellLines(recorder).pass(sandbox.Event{Stream: sandbox.Displayed, Data: []byte(display)})
		line, rest, _ := strings.Cut(recorder.Body.String(), "\n")
		if rest != "" || line != "" && !json.Valid([]byte(line)) || strings.ContainsFunc(line, func(r rune) bool { return r >= utf8.RuneSelf }) {
			t.Errorf("%q gives %q", display, recorder.Body)
		}
	})
}
