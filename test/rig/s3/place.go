//go:build linux

package s3

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/relay"
)

// A Place is somewhere for a server to keep artifacts, as its operator sees it.
type Place struct {
	// Setting is the entry of the section `artifacts` that names it, on one line.
	Setting string
	// List returns the keys of its objects, and a name for each unfinished one.
	List func(testing.TB) (objects, unfinished []string)
	// Cut makes it unreachable, until Mend.
	Cut, Mend func(testing.TB)
}

// Each runs a test on a directory and on a bucket, side by side.
func Each(t *testing.T, test func(*testing.T, Place)) {
	t.Run("directory", func(t *testing.T) {
		t.Parallel()
		test(t, Directory(t))
	})
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t).NewPlace(t))
	})
}

// NewPlace returns an empty prefix of the bucket.
func (s *Server) NewPlace(tb testing.TB) Place {
	tb.Helper()
	secrets, prefix, link := tb.TempDir(), rand.Text()+"/", relay.Start(tb, s.Address)
	reference := func(name, secret string) string {
		must(tb, os.WriteFile(filepath.Join(secrets, name), []byte(secret+"\n"), 0o600))
		return "file:" + filepath.Join(secrets, name)
	}
	return Place{
		// The timeout is long because the server shares a busy machine.
		Setting: fmt.Sprintf("s3: {endpoint: 'http://%s', bucket: %s, prefix: %s, access_key_id: %q, secret_access_key: %q, timeout: 1m}",
			link.Address, Bucket, prefix, reference("id", s.AccessKeyID), reference("secret", s.SecretAccessKey)),
		List: func(tb testing.TB) (objects, unfinished []string) { return s.List(tb, prefix) },
		Cut:  func(testing.TB) { link.Cut() },
		Mend: func(testing.TB) { link.Mend() },
	}
}

// Directory returns an empty directory, which is cut off as if by being unmounted.
func Directory(tb testing.TB) Place {
	directory := filepath.Join(tb.TempDir(), "artifacts")
	return Place{
		Setting: fmt.Sprintf("directory: %q", directory),
		List:    func(tb testing.TB) (objects, unfinished []string) { return ListDirectory(tb, directory) },
		Cut:     func(tb testing.TB) { must(tb, os.Rename(directory, directory+".away")) },
		Mend:    func(tb testing.TB) { must(tb, os.Rename(directory+".away", directory)) },
	}
}

// ListDirectory is [Server.List] for a directory.
func ListDirectory(tb testing.TB, directory string) (objects, unfinished []string) {
	tb.Helper()
	must(tb, fs.WalkDir(os.DirFS(directory), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case strings.HasPrefix(path, ".incoming/"):
			unfinished = append(unfinished, path)
		default:
			objects = append(objects, path)
		}
		return err
	}))
	return objects, unfinished
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
