// Package release says which build of Glovebox this is.
package release

import (
	"runtime/debug"
	"strings"
)

// Version is the module's version without its "v". Go takes it from the tag or
// the commit that was built, and outside a repository it is "0.0.0-dev".
func Version() string {
	info, _ := debug.ReadBuildInfo()
	return VersionOf(info)
}

// VersionOf is [Version] for any program's build information.
func VersionOf(info *debug.BuildInfo) string {
	if info != nil {
		if version, stamped := strings.CutPrefix(info.Main.Version, "v"); stamped {
			return version
		}
	}
	return "0.0.0-dev"
}
