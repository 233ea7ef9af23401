// Package environment builds a sandbox's variables, starting from none. In
// rising precedence they come from the image, the operator (tier 1), the caller
// and Glovebox itself (tier 2). A credential's name (tier 0) comes from nowhere.
package environment

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Builder builds environments under one operator's settings.
type Builder struct {
	// ownSecrets are the variables from which control reads its own credentials.
	ownSecrets []string
	passed     map[string]string
}

// NewBuilder returns a builder with an empty tier 1. The names given join tier 0.
func NewBuilder(ownSecrets ...string) *Builder {
	return &Builder{ownSecrets: ownSecrets, passed: map[string]string{}}
}

// CheckCaller refuses variables that a caller may not set.
func (b *Builder) CheckCaller(variables map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if err := b.refuseCredential(name); err != nil {
			return err
		}
	}
	return sandbox.ValidateEnvironment(variables)
}

// Build returns the environment of a sandbox.
func (b *Builder) Build(sandboxID string, image sandbox.Image, caller map[string]string) (map[string]string, error) {
	if err := b.CheckCaller(caller); err != nil {
		return nil, err
	}
	variables := map[string]string{}
	for _, entry := range image.Environment {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" && !b.isCredential(name) {
			variables[name] = value
		}
	}
	own := synthesized(sandboxID, variables["PATH"])
	for _, tier := range []map[string]string{b.passed, caller, own} {
		maps.Copy(variables, tier)
	}
	return variables, sandbox.ValidateEnvironment(variables)
}

// Synthesized reports whether Glovebox sets the variable, whoever else does.
func Synthesized(name string) bool {
	_, ok := synthesized("", "")[name]
	return ok
}

func synthesized(sandboxID, imagePath string) map[string]string {
	return map[string]string{
		"HOME":                sandbox.WorkspaceRoot,
		"PWD":                 sandbox.WorkspaceRoot,
		"PATH":                safePath(imagePath),
		"TMPDIR":              "/tmp",
		"XDG_CACHE_HOME":      "/tmp/.cache",
		"LANG":                "C.UTF-8",
		"GLOVEBOX_SANDBOX_ID": sandboxID,
	}
}

// safePath drops the entries through which one command could plant a program
// for the next.
func safePath(imagePath string) string {
	entries := slices.DeleteFunc(strings.Split(imagePath, ":"), func(entry string) bool {
		// Through /proc and /dev lie links to every other directory.
		return !path.IsAbs(entry) || slices.ContainsFunc([]string{sandbox.WorkspaceRoot, "/home/user", "/tmp", "/dev", "/proc"}, func(writable string) bool {
			return strings.HasPrefix(path.Clean(entry)+"/", writable+"/")
		})
	})
	if len(entries) == 0 {
		return defaultPath
	}
	return strings.Join(entries, ":")
}
