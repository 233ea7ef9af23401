package privilege

import (
	"fmt"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// restrictions are the settings with which distributions keep user namespaces
// from ordinary users. The first is Ubuntu's, since 24.04.
var restrictions = []struct{ setting, restricted, open string }{
	{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
	{"kernel.unprivileged_userns_clone", "0", "1"},
	{"user.max_user_namespaces", "0", "15000"},
}

func explain(err error) error {
	if HostRoot() {
		return fmt.Errorf("can't make a mount namespace (%s); root needs CAP_SYS_ADMIN, so start a container with --privileged", sandbox.Cause(err))
	}
	return fmt.Errorf("can't use a user namespace (%s); %s", sandbox.Cause(err), userNamespaceFix(readSetting))
}

func userNamespaceFix(read func(setting string) string) string {
	for _, r := range restrictions {
		if read(r.setting) == r.restricted {
			return fmt.Sprintf("run glovebox with sudo, or allow them: sudo sysctl -w %s=%s", r.setting, r.open)
		}
	}
	return "run glovebox with sudo"
}

func readSetting(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // Most kernels lack some.
	return strings.TrimSpace(string(value))
}
