package buildcache_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/buildcache"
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
				dir, err := buildcache.Entry{Name: "thing", Recipe: []string{recipe}}.Dir(t.Context(), func(dir string) error {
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
	_, err := buildcache.Entry{Name: "thing"}.Dir(t.Context(), func(dir string) error {
		return errors.Join(failure, os.WriteFile(filepath.Join(dir, "half"), nil, 0o644))
	})
	if !errors.Is(err, failure) {
		t.Fatalf("error = %v, want %v", err, failure)
	}

	dir, err := buildcache.Entry{Name: "thing"}.Dir(t.Context(), func(string) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 0 {
		t.Errorf("the second build holds %v, %v; want nothing", entries, err)
	}
}

func TestOnlyARebuildThatSucceedsReplacesTheResult(t *testing.T) {
	useEmptyCache(t)
	for _, step := range []struct {
		content string
		failure error
		want    string
	}{{"first", nil, "first"}, {"second", errors.New("out of flour"), "first"}, {"third", nil, "third"}} {
		entry := buildcache.Entry{Name: "thing", Rebuild: true}
		if _, err := entry.Dir(t.Context(), func(dir string) error {
			return errors.Join(step.failure, os.WriteFile(filepath.Join(dir, "result"), []byte(step.content), 0o644))
		}); !errors.Is(err, step.failure) {
			t.Fatalf("error = %v, want %v", err, step.failure)
		}
		dir, _ := entry.Path()
		if got, err := os.ReadFile(filepath.Join(dir, "result")); string(got) != step.want {
			t.Errorf("after the %s build, result = %q, %v", step.content, got, err)
		}
	}
}

func TestAWaitCanBeCancelled(t *testing.T) {
	useEmptyCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	entry := buildcache.Entry{Name: "thing", Waiting: cancel}
	_, err := entry.Dir(ctx, func(string) error {
		_, err := entry.Dir(ctx, func(string) error { return nil })
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
}
