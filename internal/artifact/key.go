package artifact

import (
	"fmt"
	"regexp"
)

// A tenant's first character rules out "..", and leaves the names that begin with
// a dot to the stores. An id has only one spelling.
var (
	tenantPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@-]*$`)
	idPattern     = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

const maxTenantBytes = 128

// Key returns where an artifact is kept in any store: tenant/shard/id. The shard
// is the end of the id, as a UUIDv7's beginning stays the same for years.
//
// On a file system that ignores case, the tenants "acme" and "Acme" share a
// directory. They never share a file, because no two artifacts share an id.
func Key(tenant, id string) (string, error) {
	if len(tenant) > maxTenantBytes || !tenantPattern.MatchString(tenant) {
		return "", fmt.Errorf("%.140q is not a tenant's name", tenant)
	}
	if !idPattern.MatchString(id) {
		return "", fmt.Errorf("%.80q is not an artifact's id", id)
	}
	return tenant + "/" + id[len(id)-2:] + "/" + id, nil
}
