package images

import (
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox-sh/glovebox/internal/baseimage"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	digestScheme = "sha256:"
	// minBarePrefix is how many hex digits are a digest without its scheme.
	// Fewer could be a word.
	minBarePrefix = 8
)

// parseName parses what may name an image. No name can pass for a digest or for
// the host image, so a reference never means two things.
func parseName(text string) (name.Reference, error) {
	if _, isDigest := digestPrefix(text); isDigest || text == string(sandbox.HostImage) {
		return nil, sandbox.ErrRejected.Errorf("%.100q is reserved for a digest or the host image; use a name like registry.example.com/team/tools:1.2", text)
	}
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(text) <= maxNameBytes && !strings.ContainsFunc(text, unprintable) {
		if ref, err := name.ParseReference(text); err == nil {
			return ref, nil
		}
	}
	return nil, sandbox.ErrRejected.Errorf("%.100q is not an image name; write it in lower case, like tools or registry.example.com/team/tools:1.2", text)
}

// FullName spells out the default registry and tag, so that names can be
// compared. It returns "" for what is not a name.
func FullName(text string) string {
	ref, err := parseName(text)
	if err != nil {
		return ""
	}
	return ref.Name()
}

// Repository returns a name with its registry and without its tag or digest, as a
// cluster's runtime spells it. It returns "" for what is not a name.
func Repository(text string) string {
	ref, err := parseName(text)
	if err != nil {
		return ""
	}
	if repository := ref.Context(); repository.RegistryStr() == name.DefaultRegistry {
		return "docker.io/" + repository.RepositoryStr()
	}
	return ref.Context().Name()
}

// digestPrefix returns text with its scheme, if it could start a digest.
func digestPrefix(text string) (string, bool) {
	hex, hasScheme := strings.CutPrefix(text, digestScheme)
	isHex := hex != "" && strings.Trim(hex, "0123456789abcdef") == ""
	return digestScheme + hex, isHex && (hasScheme || len(hex) >= minBarePrefix)
}

// LookUp returns the entries that ref means: at least one, all of one digest.
// For none it returns [sandbox.ErrNotFound].
func LookUp(entries []Entry, ref string) ([]Entry, error) {
	if prefix, isDigest := digestPrefix(ref); isDigest {
		found := filter(entries, func(e Entry) bool { return strings.HasPrefix(string(e.Digest), prefix) })
		if len(found) == 0 {
			return nil, unknownDigest(prefix)
		}
		if slices.ContainsFunc(found, func(e Entry) bool { return e.Digest != found[0].Digest }) {
			return nil, sandbox.ErrRejected.Errorf("several images start with %s; give more of the digest", prefix)
		}
		return found, nil
	}
	parsed, err := parseName(ref)
	if err != nil {
		return nil, err
	}
	found := filter(entries, func(e Entry) bool { return FullName(e.Name) == parsed.Name() })
	if len(found) == 0 {
		// NAME@DIGEST also means an image that came in under another name.
		found = filter(entries, func(e Entry) bool { return string(e.Digest) == parsed.Identifier() })
	}
	if len(found) == 0 && IsBase(ref) {
		return nil, sandbox.ErrNotFound.Errorf("there is no image %s here; build it with `glovebox image build`", ref)
	}
	if len(found) == 0 {
		return nil, sandbox.ErrNotFound.Errorf("there is no image %s here; fetch it with `glovebox image pull %[1]s`, or import it", ref)
	}
	return found, nil
}

// IsBase reports whether ref names the image that `glovebox image build` makes.
func IsBase(ref string) bool { return FullName(ref) == FullName(baseimage.Name) }

func unknownDigest(digest string) error {
	return sandbox.ErrNotFound.Errorf("there is no image %.80s here; fetch it with `glovebox image pull NAME@DIGEST`, or import it", digest)
}

// withEntry returns entries with e's name given to e's image, and the entry that
// says so. An image that loses its last name keeps an entry without one.
func withEntry(entries []Entry, e Entry) ([]Entry, Entry) {
	full := FullName(e.Name)
	if i := slices.IndexFunc(entries, func(old Entry) bool { return FullName(old.Name) == full }); i >= 0 {
		old := entries[i]
		if old.Digest == e.Digest {
			return entries, old
		}
		if entries = slices.Delete(entries, i, i+1); !Holds(entries, old.Digest) {
			old.Name = ""
			entries = append(entries, old)
		}
	}
	entries = slices.DeleteFunc(entries, func(old Entry) bool { return old.Name == "" && old.Digest == e.Digest })
	return append(entries, e), e
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
