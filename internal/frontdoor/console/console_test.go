package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	Serve(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder
}

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	outside := regexp.MustCompile(`(src=|href=|url\(|from |import\()["']?(https?:)?//`)
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		reply := get(Path + strings.TrimPrefix(name, "static"))
		header := reply.Header()
		if reply.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %d, %v", name, reply.Code, header)
		}
		if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || !strings.Contains(policy, "trusted-types 'none'") {
			t.Errorf("%s has the policy %q", name, policy)
		}
		if found := outside.FindString(reply.Body.String()); found != "" {
			t.Errorf("%s names an outside asset: %s", name, found)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/console/../console.go", "/console/pages", "/console/pages/", "/console//index.html", "/console/api.d.ts"} {
		if reply := get(path); reply.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, reply.Code)
		}
	}
	for _, request := range []string{"GET /", "GET /consoles", "POST /console/", "GET /v1/console/"} {
		if method, path, _ := strings.Cut(request, " "); Claims(httptest.NewRequest(method, path, nil)) {
			t.Errorf("the console claims %s, which would then need no credential", request)
		}
	}
}
