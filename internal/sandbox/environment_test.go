package sandbox

import (
	"strings"
	"testing"
)

func TestSpecValidate(t *testing.T) {
	for _, test := range []struct {
		change func(*Spec)
		want   string
	}{
		{func(*Spec) {}, ""},
		{func(s *Spec) { s.ImageDigest = Digest("sha256:" + strings.Repeat("a", 64)) }, ""},
		{func(s *Spec) { s.ImageDigest = "python:3" }, "not a digest"},
		{func(s *Spec) { s.ImageDigest = "sha256:aa" }, "not a digest"},
		{func(s *Spec) { s.ImageDigest = Digest("sha256:" + strings.Repeat("../a", 16)) }, "not a digest"},
		{func(s *Spec) { s.EnvironmentID = ".." }, "environment_id"},
		{func(s *Spec) { s.TenantID = "" }, "tenant_id"},
		{func(s *Spec) { s.RunID = "a\n" }, "run_id"},
		{func(s *Spec) { s.Limits = Limits{} }, "cpu_millicores is 0"},
		{func(s *Spec) { s.OnQuota = "" }, "on_quota"},
		{func(s *Spec) { s.Environment = map[string]string{"": "x"} }, "not a variable name"},
		{func(s *Spec) { s.Filter = SyscallFilter{} }, "syscall filter"},
	} {
		spec := Spec{EnvironmentID: "e", TenantID: "t", RunID: "r", ImageDigest: HostImage, Limits: floors, OnQuota: QuotaKill, Filter: DefaultFilter()}
		test.change(&spec)
		assertRejected(t, spec.Validate(), test.want)
	}
}
