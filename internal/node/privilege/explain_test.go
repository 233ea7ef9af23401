package privilege

import "testing"

func TestUserNamespaceFix(t *testing.T) {
	const allow = "run glovebox with sudo, or allow them: sudo sysctl -w "
	for want, host := range map[string]map[string]string{
		allow + "kernel.apparmor_restrict_unprivileged_userns=0": {"kernel.apparmor_restrict_unprivileged_userns": "1", "kernel.unprivileged_userns_clone": "1"},
		allow + "kernel.unprivileged_userns_clone=1":             {"kernel.unprivileged_userns_clone": "0"},
		"run glovebox with sudo":                                 {"user.max_user_namespaces": "100"},
	} {
		if got := userNamespaceFix(func(setting string) string { return host[setting] }); got != want {
			t.Errorf("with %v, the fix is %q, want %q", host, got, want)
		}
	}
}
