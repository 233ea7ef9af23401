package bootstrap

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestHostRelease(t *testing.T) {
	for text, want := range map[string]string{
		"ID=debian\nVERSION_CODENAME=bookworm\n":                                                 "bookworm",
		"ID=linuxmint\nID_LIKE=\"ubuntu debian\"\nVERSION_CODENAME=wilma\nUBUNTU_CODENAME=noble": "noble",
		"ID=fedora\nVERSION_CODENAME=\"\"\n":                                                     "",
		"ID=nixos\nVERSION_CODENAME=vicuna\n":                                                    "",
		"":                                                                                       "",
	} {
		path := filepath.Join(t.TempDir(), "os-release")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := hostRelease(path); got != want || errors.Is(err, errNotDebian) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestSourcesAreTheReleaseAndItsFixes(t *testing.T) {
	const others = `http://fixes.test/ noble-security main
http://mirror.test/ noble-backports main
http://vendor.test/ noble stable
http://flat.test/ ./
`
	got := sourcesOf("noble", others+"http://mirror.test/ noble main\nhttp://mirror.test/ noble universe\nhttp://mirror.test/ noble main\n")
	want := []string{"deb http://fixes.test/ noble-security main", "deb http://mirror.test/ noble main", "deb http://mirror.test/ noble universe"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := sourcesOf("noble", others); got != nil {
		t.Errorf("without the release itself, got %q", got)
	}
}
