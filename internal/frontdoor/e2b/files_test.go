package e2b

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const testFormType, formEnd = "multipart/form-data; boundary=B", "--B--"

func formPart(field, filename, content string) string {
	return fmt.Sprintf("--B\r\nContent-Disposition: form-data; name=%q; filename=\"%s\"\r\n\r\n%s\r\n", field, filename, content)
}

func gzipped(text string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return compressed.String()
}

// uploaded returns the files that came whole, as NAME=CONTENT.
func uploaded(query, mediaType, encoding, body string) (files []string, err error) {
	r := httptest.NewRequest(http.MethodPost, "/files?"+query, strings.NewReader(body))
	r.Header.Set("Content-Type", mediaType)
	r.Header.Set("Content-Encoding", encoding)
	err = readUpload(r, func(name string, content io.Reader, _ int64) error {
		text, err := io.ReadAll(content)
		if err == nil {
			files = append(files, name+"="+string(text))
		}
		return err
	})
	return files, err
}

func TestReadUpload(t *testing.T) {
	a, b := formPart("file", "dir/a", "1"), formPart("file", "%22b%22 50%", "")
	for name, test := range map[string]struct {
		query, mediaType, encoding, body string
		want                             []string
		err                              error
	}{
		"bytes":                   {"path=a", bytesType, "", "1", []string{"a=1"}, nil},
		"bytes without a path":    {"", bytesType, "", "1", nil, fault.Invalid},
		"gzip":                    {"path=a", bytesType, "gzip", gzipped("1"), []string{"a=1"}, nil},
		"gzip without its end":    {"path=a", bytesType, "gzip", gzipped("1")[:18], nil, fault.Malformed},
		"no gzip":                 {"path=a", bytesType, "gzip", "", nil, fault.Malformed},
		"another encoding":        {"path=a", bytesType, "br", "1", nil, fault.Invalid},
		"another type":            {"path=a", "text/plain", "", "1", nil, fault.Malformed},
		"a form":                  {"", testFormType, "", a + formPart("other", "", "x") + b + formEnd, []string{"dir/a=1", `"b" 50%=`}, nil},
		"a form in gzip":          {"", testFormType, "gzip", gzipped(a + formEnd), []string{"dir/a=1"}, nil},
		"the path wins":           {"path=c", testFormType, "", a + formEnd, []string{"c=1"}, nil},
		"a path for two":          {"path=c", testFormType, "", a + b + formEnd, []string{"c=1"}, fault.Invalid},
		"no file":                 {"", testFormType, "", formEnd, nil, fault.Invalid},
		"no filename":             {"", testFormType, "", formPart("file", "", "1") + formEnd, nil, fault.Invalid},
		"cut in a file":           {"", testFormType, "", a, nil, fault.Malformed},
		"cut in a header":         {"", testFormType, "", a + b[:20], []string{"dir/a=1"}, fault.Malformed},
		"a bomb before the files": {"", testFormType, "gzip", gzipped(strings.Repeat("\r\n", 1<<20) + a + formEnd), nil, fault.TooLarge},
		"a bomb in a field":       {"", testFormType, "gzip", gzipped(formPart("other", "", strings.Repeat("x", 1<<20)) + a + formEnd), nil, fault.TooLarge},
		"too many parts":          {"", testFormType, "", strings.Repeat(formPart("other", "", ""), maxFormParts) + a + formEnd, nil, fault.TooLarge},
	} {
		if got, err := uploaded(test.query, test.mediaType, test.encoding, test.body); !slices.Equal(got, test.want) || !errors.Is(err, test.err) {
			t.Errorf("%s: got %q (%v), want %q (%v)", name, got, err, test.want, test.err)
		}
	}
}

func FuzzReadForm(f *testing.F) {
	f.Add(formPart("file", "a", "1") + formEnd)
	f.Fuzz(func(t *testing.T, body string) {
		files, err := uploaded("", testFormType, "", body)
		if _, explained := errors.AsType[*fault.Error](err); err != nil && !explained || err == nil && (len(files) == 0 || !strings.Contains(body, formEnd)) {
			t.Errorf("got %q (%v)", files, err)
		}
	})
}

func TestPresentEntry(t *testing.T) {
	got := presentEntry("/home/user/bin/\xff", sandboxes.Entry{
		Kind: sandbox.KindSymlink, Mode: 0o777, Target: "../lib", TargetKind: sandbox.KindDirectory, Group: "root", ModifiedAt: time.Unix(1<<40, 0),
	})
	want := entryInfo{
		Name: "\uFFFD", Type: "FILE_TYPE_DIRECTORY", Path: "/home/user/bin/\uFFFD", Mode: 0o777, Permissions: "Lrwxrwxrwx", Owner: "user", Group: "root", SymlinkTarget: "/home/user/lib",
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
