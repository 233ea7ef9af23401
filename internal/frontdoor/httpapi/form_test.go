package httpapi

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const twoFiles = "--b\r\nContent-Disposition: form-data; name=file; filename=\"d/a\"\r\n\r\none\r\n" +
	"--b\r\nContent-Disposition: form-data; name=file; filename=b\r\n\r\n\r\n--b--"

// readForm returns each file that was read whole, as its path, a colon and its content.
func readForm(t *testing.T, body string) (files []string, _ error) {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
	request.Header.Set("Content-Type", formType+"; boundary=b")
	form, err := openForm(request)
	if err != nil {
		t.Fatal(err)
	}
	for {
		upload, err := nextFile(form, "in/", len(files))
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return files, err
		}
		content, err := io.ReadAll(upload.Content)
		if err != nil {
			return files, err
		}
		files = append(files, upload.Path+":"+string(content))
	}
}

func TestFormEndsOnlyAtItsLastBoundary(t *testing.T) {
	whole := []string{"in/d/a:one", "in/b:"}
	for _, body := range []string{twoFiles, twoFiles + "\r\n", twoFiles + "\r\nan epilogue"} {
		if files, err := readForm(t, body); err != nil || !slices.Equal(files, whole) {
			t.Errorf("%q: got %q, %v", body, files, err)
		}
	}
	for length := range len(twoFiles) {
		if files, err := readForm(t, twoFiles[:length]); err == nil || !slices.Equal(files, whole[:len(files)]) {
			t.Errorf("%q: got %q, %v", twoFiles[:length], files, err)
		}
	}
}

func TestFormHasALimitOfFiles(t *testing.T) {
	files, err := readForm(t, strings.Repeat("--b\r\nContent-Disposition: form-data; filename=a\r\n\r\n\r\n", maxFormFiles+1)+"--b--")
	if len(files) != maxFormFiles || !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %d files, and %v", len(files), err)
	}
}

func FuzzForm(f *testing.F) {
	f.Add(twoFiles)
	f.Add("--b\nContent-Disposition: form-data; filename*=utf-8''%0A\n\nx\n--b--\n")
	f.Fuzz(func(t *testing.T, body string) {
		if _, err := readForm(t, body); err != nil {
			_ = checkRefusal(t, err)
		} else if !strings.Contains(body, "--b--") {
			t.Error("it took a form that has no end")
		}
	})
}
