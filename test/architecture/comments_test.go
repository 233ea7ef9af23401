package architecture

import (
	"slices"
	"testing"
)

// With two comments, `go doc` joins them in the order of their files' names.
func TestEachPackageHasOneComment(t *testing.T) {
	for dir, files := range readPackages(t) {
		// Test files count only in a package that has nothing else.
		if shipped := slices.DeleteFunc(slices.Clone(files), sourceFile.isTest); len(shipped) > 0 {
			files = shipped
		}
		var commented []string
		for _, file := range files {
			if file.Doc.Text() != "" {
				commented = append(commented, file.path)
			}
		}
		if len(commented) != 1 {
			t.Errorf("%s has %d package comments, want 1: %v", dir, len(commented), commented)
		}
	}
}
