// Package cache keeps what test rigs are slow to build, beside the product's own builds.
package cache

import (
	"context"
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/buildcache"
)

// Path returns what [Dir] will, for a build that must know where it ends up.
func Path(name string, recipe []string) (string, error) {
	return buildcache.Entry{Name: name, Recipe: recipe}.Path()
}

// Dir is [buildcache.Entry.Dir], for a caller that waits as long as it takes.
func Dir(name string, recipe []string, build func(dir string) error) (string, error) {
	dir, err := buildcache.Entry{Name: name, Recipe: recipe}.Dir(context.Background(), build)
	if err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return dir, nil
}
