package httpapi

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// FuzzCursor begins at any cursor, and must get all that comes after its key.
func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "YQ", "!", "AA", "_w"} {
		f.Add(seed)
	}
	keys := []string{"a", "a/b?c=d", "b@1", "résumé", "表"}
	same := func(key string) string { return key }
	f.Fuzz(func(t *testing.T, cursor string) {
		var got, want []string
		for first, next := true, &cursor; next != nil; first = false {
			page, err := paginate(Paging{Cursor: *next, Limit: 2}, func(page store.Page) ([]string, error) {
				if !utf8.ValidString(page.After) || strings.Contains(page.After, "\x00") {
					t.Errorf("the store was given %q", page.After)
				}
				rest := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key <= page.After })
				if first {
					want = rest
				}
				return rest[:min(len(rest), page.Limit)], nil
			}, same, same)
			if err != nil {
				if refusal := checkRefusal(t, err); !first || refusal.Details["field"] != "cursor" {
					t.Errorf("%q: %v", *next, err)
				}
				return
			}
			got, next = append(got, page.Body.Items...), page.Body.NextCursor
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
