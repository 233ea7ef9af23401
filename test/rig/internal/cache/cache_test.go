package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
)

func useEmptyCache(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
}

func TestEachRecipeIsBuiltOnce(t *testing.T) {
	useEmptyCache(t)
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		for _, recipe := range []string{"plain", "fancy"} {
			callers.Go(func() {
				dir, err := cache.Dir("thing", []string{recipe}, func(dir string) error {
					builds.Add(1)
					return os.WriteFile(filepath.Join(dir, "result"), []byte(recipe), 0o644)
				})
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := os.ReadFile(filepath.Join(dir, "result")); string(got) != recipe {
					t.Errorf("result = %q, %v; want %q", got, err, recipe)
				}
			})
		}
	}
	callers.Wait()
	if got := builds.Load(); got != 2 {
		t.Errorf("two recipes took %d builds", got)
	}
}

func TestFailedBuildIsForgotten(t *testing.T) {
	useEmptyCache(t)
	failure := errors.New("out of flour")
	_, err := cache.Dir("thing", nil, func(dir string) error {
		return errors.Join(failure, os.WriteFile(filepath.Join(dir, "half"), nil, 0o644))
	})
	if !errors.Is(err, failure) {
		t.Fatalf("error = %v, want %v", err, failure)
	}

	dir, err := cache.Dir("thing", nil, func(string) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 0 {
		t.Errorf("the second build holds %v, %v; want nothing", entries, err)
	}
}
