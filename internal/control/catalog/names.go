package catalog

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const maxNameBytes = 128

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func isName(text string) bool { return len(text) <= maxNameBytes && namePattern.MatchString(text) }

func checkName(field, name string) error {
	switch {
	case name == "":
		return fault.Field(field, "is missing; give one, like analysis")
	case !isName(name):
		return fault.Field(field, "is %.140q; use up to %d letters, digits or ._-, beginning with a letter or digit", name, maxNameBytes)
	}
	return nil
}

// parseReference reads "name@revision" or "name", as a tenant means it.
func parseReference(tenant, field, text string) (store.RevisionKey, error) {
	name, digits, numbered := strings.Cut(text, "@")
	number, _ := strconv.ParseUint(digits, 10, 63) // What it refuses doesn't read back the same.
	key := store.RevisionKey{Tenant: tenant, Name: name, Number: int64(number)}
	if text == "" {
		return key, fault.Field(field, "is missing; give a name and a revision, like default@1, or a name alone for its latest")
	}
	if !isName(name) || numbered && key.String() != text {
		return key, fault.Field(field, "is %.160q; write a name and a revision, like default@1, or a name alone", text)
	}
	if IsBuiltIn(name) {
		key.Tenant = builtInTenant
	}
	return key, nil
}
