//go:build linux

package fsstore_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/artifact/artifacttest"
	"github.com/glovebox-sh/glovebox/internal/artifact/fsstore"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

func TestContract(t *testing.T) {
	artifacttest.Run(t, func(t *testing.T) artifacttest.Subject {
		directory := filepath.Join(t.TempDir(), "new", "artifacts")
		store, err := fsstore.Open(directory + "/")
		if err != nil {
			t.Fatal(err)
		}
		move := func(from, to string) func(testing.TB) {
			return func(tb testing.TB) {
				if err := os.Rename(from, to); err != nil {
					tb.Fatal(err)
				}
			}
		}
		return artifacttest.Subject{
			Store: store, Cut: move(directory, directory+".away"), Mend: move(directory+".away", directory),
			List: func(tb testing.TB) (objects, unfinished []string) { return s3.ListDirectory(tb, directory) },
		}
	})
}
