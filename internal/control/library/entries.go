package library

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Entry is one name of an image.
type Entry struct {
	images.Entry
	// Shared marks an image of the operator's.
	Shared bool
}

// The prefixes of keys, in the order of a list.
const (
	ownKey    = "own/"
	sharedKey = "shared/"
)

// Key is the entry's place in a list, for [store.Page.After].
func (e Entry) Key() string {
	if e.Shared {
		return sharedKey + fullName(e.Entry)
	}
	return ownKey + fullName(e.Entry)
}

// fullName is the key of an entry in the store.
func fullName(e images.Entry) string { return cmp.Or(images.FullName(e.Name), string(e.Digest)) }

// List returns a page of the tenant's entries, and after them the operator's.
func (l *Library) List(ctx context.Context, caller auth.Principal, page store.Page) ([]Entry, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return nil, err
	}
	var listed []Entry
	if !strings.HasPrefix(page.After, sharedKey) {
		after, ok := strings.CutPrefix(page.After, ownKey)
		if !ok && after != "" {
			return nil, fault.Field("cursor", "is not one that this list gave out; pass a next_cursor as it came")
		}
		own, err := pageOfOwn(ctx, l.db.Queries, caller.Tenant, store.Page{After: after, Limit: page.Limit})
		if err != nil {
			return nil, err
		}
		for _, entry := range own {
			listed = append(listed, Entry{Entry: entry})
		}
	}
	shared, err := l.shared()
	if err != nil {
		return nil, err
	}
	byKey := map[string]Entry{}
	for _, entry := range shared {
		entry := Entry{Entry: entry, Shared: true}
		byKey[entry.Key()] = entry
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if key > page.After && len(listed) < page.Limit {
			listed = append(listed, byKey[key])
		}
	}
	return listed, nil
}

// Get returns the entry that a reference means, as [Library.Resolve] reads it.
func (l *Library) Get(ctx context.Context, caller auth.Principal, ref string) (Entry, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return Entry{}, err
	}
	found, err := l.find(ctx, l.db.Queries, caller.Tenant, ref)
	if err != nil {
		return Entry{}, err
	}
	return found[0], nil
}

// Resolve finds an image by a name, a digest or a unique prefix of one: the
// tenant's own, or else the operator's. The tenant "" has none of its own. For no
// image it returns [sandbox.ErrNotFound]. It reads the database only through q.
func (l *Library) Resolve(ctx context.Context, q store.Queries, tenant, ref string) (sandbox.Digest, error) {
	found, err := l.find(ctx, q, tenant, ref)
	if err != nil {
		return "", err
	}
	return found[0].Digest, nil
}

// find returns the entries that ref means: at least one, all of one digest and one owner.
func (l *Library) find(ctx context.Context, q store.Queries, tenant, ref string) ([]Entry, error) {
	if ref == string(sandbox.HostImage) {
		return []Entry{{Name: ref, Digest: sandbox.HostImage, Shared: true}}, nil
	}
	entries, err := allOwn(ctx, q, tenant)
	if err != nil {
		return nil, err
	}
	matches, err := images.LookUp(entries, ref)
	notOwn := errors.Is(err, sandbox.ErrNotFound)
	if notOwn {
		if entries, err = l.shared(); err != nil {
			return nil, err
		}
		matches, err = images.LookUp(entries, ref)
	}
	if errors.Is(err, sandbox.ErrNotFound) && images.IsBase(ref) {
		return nil, sandbox.ErrNotFound.Errorf("there is no image %q; build it with `glovebox image build --server URL`", ref)
	} else if errors.Is(err, sandbox.ErrNotFound) {
		return nil, sandbox.ErrNotFound.Errorf("there is no image %.200q; pull or import it first", ref)
	}
	var found []Entry
	for _, entry := range matches {
		found = append(found, Entry{Entry: entry, Shared: notOwn})
	}
	return found, err
}

func allOwn(ctx context.Context, q store.Queries, tenant string) ([]images.Entry, error) {
	if tenant == "" {
		return nil, nil
	}
	return pageOfOwn(ctx, q, tenant, store.Page{Limit: maxEntries + 1})
}

func pageOfOwn(ctx context.Context, q store.Queries, tenant string, page store.Page) ([]images.Entry, error) {
	names, err := q.ImageNames(ctx, tenant, page)
	entries := make([]images.Entry, len(names))
	for i, n := range names {
		entries[i] = images.Entry{Name: n.Name, Digest: n.Digest, SizeBytes: n.SizeBytes, CreatedAt: n.CreatedAt}
	}
	return entries, err
}

// shared returns the operator's entries.
func (l *Library) shared() ([]images.Entry, error) {
	entries, err := l.local.List()
	return entries, hideLocal(err)
}

// hideLocal keeps an error of the operator's catalog, which may name a path, for the log.
func hideLocal(err error) error {
	if err == nil {
		return nil
	}
	return fault.Unavailable.Errorf("the service can't read the operator's images; try again, and see its log if this goes on").Because(err)
}
