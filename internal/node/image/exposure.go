//go:build linux

package image

import (
	"os"
	"path/filepath"
)

// HostShows reports whether a sandbox on the host image could see a file.
func HostShows(path string) (bool, error) {
	recipe, err := readHostRecipe("/")
	if err != nil {
		return false, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return false, err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return false, err
	}
	// By identity, as a bind may itself be reached through a link.
	for ; path != "/"; path = filepath.Dir(path) {
		enclosing, err := os.Stat(path)
		if err != nil {
			return false, err
		}
		for _, bind := range recipe.binds {
			if shown, err := os.Stat(bind); err == nil && os.SameFile(shown, enclosing) {
				return true, nil
			}
		}
	}
	return false, nil
}
