package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Production names the settings that rule out development sandboxes. It tests
// for the development values, so that any new value rules them out too.
func (s *Settings) Production() sandbox.Production {
	var triggers []string
	if s.DeploymentMode != developmentMode {
		triggers = append(triggers, fmt.Sprintf("deployment_mode is %.40q", s.DeploymentMode))
	}
	if s.AuthMode != DevAuth {
		triggers = append(triggers, fmt.Sprintf("auth_mode is %.40q", s.AuthMode))
	}
	return sandbox.Production(strings.Join(triggers, ", "))
}

func (s *Settings) validate() error {
	return cmp.Or(
		oneOf(s, "deployment_mode", s.DeploymentMode, developmentMode, "production"),
		oneOf(s, "auth_mode", s.AuthMode, DevAuth, TokenAuth, OIDCAuth),
		s.checkMechanisms(),
		s.checkKubernetes(),
		s.blameField("ceilings", s.Ceilings.CheckRange(sandbox.HardCeilings())),
		s.blameField("limits", s.Limits.Validate(s.Ceilings)),
		s.blameField("capacity", s.Capacity.Validate()),
		s.blameField("pool", s.Pool.Validate()),
		oneOf(s, "on_quota", s.OnQuota, sandbox.QuotaKill, sandbox.QuotaError),
		s.sizeUpTo("output.maximum_bytes", s.Output.MaximumBytes, sandbox.MaxOutputBytes),
		s.Blame("output.inline_bytes", CheckInlineBytes("output.inline_bytes", s.Output.InlineBytes)),
		s.sizeUpTo("filesystem.upload_bytes", s.Filesystem.UploadBytes, sandbox.HardCeilings().WorkspaceBytes),
		s.sizeUpTo("filesystem.download_bytes", s.Filesystem.DownloadBytes, sandbox.HardCeilings().WorkspaceBytes),
		s.sizeUpTo("filesystem.max_file_bytes", s.Filesystem.MaxFileBytes, sandbox.HardCeilings().WorkspaceBytes),
		s.checkFilter(),
		s.checkEgress(),
		s.checkServer(),
		s.checkIdentity(),
		s.checkNodes(),
		s.checkArtifacts(),
		s.checkApprovals(),
		s.checkTelemetry(),
	)
}

// CheckInlineBytes refuses an inline limit that leaves an excerpt no room for its marker.
func CheckInlineBytes(name string, limit sandbox.Bytes) error {
	if limit < 1<<10 || limit > sandbox.MaxOutputBytes {
		return fmt.Errorf("%s is %s; it must be from 1KiB to %s", name, limit, sandbox.Bytes(sandbox.MaxOutputBytes))
	}
	return nil
}

// checkFilter tries each entry alone first, so as to blame its own line.
func (s *Settings) checkFilter() (err error) {
	check := func(setting string, filter sandbox.SyscallFilter) {
		if err == nil {
			_, err = filter.Allowed()
			err = s.Blame("process.inner_filter"+setting, err)
		}
	}
	filter, defaults := s.Process.InnerFilter, sandbox.DefaultFilter().Groups
	for i, group := range filter.Groups {
		check(fmt.Sprintf(".groups[%d]", i), sandbox.SyscallFilter{Groups: append([]string{group}, defaults...)})
	}
	for _, call := range slices.Sorted(maps.Keys(filter.Exceptions)) {
		check(".exceptions."+call, sandbox.SyscallFilter{Groups: defaults, Exceptions: map[string]sandbox.Verdict{call: filter.Exceptions[call]}})
	}
	check(".groups", filter)
	return err
}

func oneOf[T ~string](s *Settings, setting string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return s.Blame(setting, fmt.Errorf("%s is %.40q; choose from %s", setting, value, strings.Join(names, ", ")))
}

func (s *Settings) sizeUpTo(setting string, value, most sandbox.Bytes) error {
	if value < 1 || value > most {
		return s.Blame(setting, fmt.Errorf("%s is %s; it must be from 1B to %s", setting, value, most))
	}
	return nil
}

// blameField blames an error whose message begins with a field's name.
func (s *Settings) blameField(parent string, err error) error {
	if err == nil {
		return nil
	}
	field, _, _ := strings.Cut(err.Error(), " ")
	return s.Blame(parent+"."+field, err)
}
