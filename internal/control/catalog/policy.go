package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxEntries caps each of a policy's lists.
const maxEntries = 1000

// PolicySpec is a policy as its author writes it. A [Policy] reads as one too.
type PolicySpec struct {
	// Kind is for a file.
	Kind             string          `json:"-" yaml:"kind"`
	Name             string          `json:"name" yaml:"name"`
	Process          ProcessSpec     `json:"process,omitzero" yaml:"process"`
	Filesystem       FilesystemSpec  `json:"filesystem,omitzero" yaml:"filesystem" doc:"A rule that is left out takes the operator's value."`
	Network          NetworkSpec     `json:"network,omitzero" yaml:"network"`
	Environment      EnvironmentSpec `json:"environment,omitzero" yaml:"environment"`
	Output           OutputSpec      `json:"output,omitzero" yaml:"output"`
	SecretReferences []string        `json:"secret_references,omitempty" yaml:"secret_references" doc:"Registries whose logins the operator shares with this tenant. Never a secret itself."`

	Revision  int64     `json:"revision,omitempty" yaml:"revision" doc:"Ignored."`
	Digest    string    `json:"digest,omitempty" yaml:"digest" doc:"Ignored."`
	BuiltIn   bool      `json:"built_in,omitempty" yaml:"built_in" doc:"Ignored."`
	CreatedAt time.Time `json:"created_at,omitzero" yaml:"created_at" doc:"Ignored."`
}

// ProcessSpec becomes [ProcessRules].
type ProcessSpec struct {
	Background  bool       `json:"background,omitempty" yaml:"background" doc:"Whether a process may outlive its command."`
	InnerFilter FilterSpec `json:"inner_filter,omitzero" yaml:"inner_filter"`
}

// FilterSpec becomes a [sandbox.SyscallFilter].
type FilterSpec struct {
	Groups     *[]string                  `json:"groups,omitzero" yaml:"groups" doc:"The sets of system calls that are allowed. The default is the operator's."`
	Exceptions map[string]sandbox.Verdict `json:"exceptions,omitempty" yaml:"exceptions" doc:"allow or deny, for single calls. A call that is left out keeps the operator's exception."`
}

// FilesystemSpec becomes [FilesystemRules].
type FilesystemSpec struct {
	UploadBytes   *Size               `json:"upload_bytes,omitempty" yaml:"upload_bytes"`
	DownloadBytes *Size               `json:"download_bytes,omitempty" yaml:"download_bytes"`
	MaxFileBytes  *Size               `json:"max_file_bytes,omitempty" yaml:"max_file_bytes" doc:"It applies in both directions."`
	OnQuota       sandbox.QuotaAction `json:"on_quota,omitempty" yaml:"on_quota" enum:"kill,error"`
}

// EnvironmentSpec becomes [EnvironmentRules].
type EnvironmentSpec struct {
	AllowCaller *bool `json:"allow_caller,omitempty" yaml:"allow_caller" default:"true" doc:"Whether a command's request may carry env."`
}

// OutputSpec becomes [OutputRules].
type OutputSpec struct {
	MaximumBytes *Size `json:"maximum_bytes,omitempty" yaml:"maximum_bytes" doc:"For stdout and stderr together. The default is the operator's."`
	InlineBytes  *Size `json:"inline_bytes,omitempty" yaml:"inline_bytes" doc:"The most of one stream that a result holds. The rest goes to an artifact."`
}

// rules is the content of a policy's revision. Its digest is that of this JSON.
type rules struct {
	Process          ProcessRules     `json:"process"`
	Filesystem       FilesystemRules  `json:"filesystem"`
	Network          NetworkRules     `json:"network"`
	Environment      EnvironmentRules `json:"environment"`
	Output           OutputRules      `json:"output"`
	SecretReferences []string         `json:"secret_references"`
}

func (tx *change) draftPolicy(_ context.Context, spec PolicySpec) (draft store.Revision, err error) {
	settings := tx.catalog.settings
	filter, filterErr := spec.Process.InnerFilter.over(settings.Process.InnerFilter)
	network, networkErr := tx.catalog.egress.choose(spec.Network)
	policy := rules{
		Process: ProcessRules{Background: spec.Process.Background, InnerFilter: filter},
		Filesystem: FilesystemRules{
			UploadBytes:   spec.Filesystem.UploadBytes.bytesOr(settings.Filesystem.UploadBytes),
			DownloadBytes: spec.Filesystem.DownloadBytes.bytesOr(settings.Filesystem.DownloadBytes),
			MaxFileBytes:  spec.Filesystem.MaxFileBytes.bytesOr(settings.Filesystem.MaxFileBytes),
			OnQuota:       cmp.Or(spec.Filesystem.OnQuota, settings.OnQuota),
		},
		Network:     network,
		Environment: EnvironmentRules{AllowCaller: valueOr(spec.Environment.AllowCaller, true)},
		Output: OutputRules{
			MaximumBytes: spec.Output.MaximumBytes.bytesOr(settings.Output.MaximumBytes),
			InlineBytes:  spec.Output.InlineBytes.bytesOr(settings.Output.InlineBytes),
		},
		SecretReferences: sortedSet(spec.SecretReferences),
	}
	largestFile := sandbox.HardCeilings().WorkspaceBytes
	if err := cmp.Or(
		checkName("name", spec.Name),
		filterErr,
		sizeUpTo("filesystem.upload_bytes", policy.Filesystem.UploadBytes, largestFile),
		sizeUpTo("filesystem.download_bytes", policy.Filesystem.DownloadBytes, largestFile),
		sizeUpTo("filesystem.max_file_bytes", policy.Filesystem.MaxFileBytes, largestFile),
		oneOf("filesystem.on_quota", policy.Filesystem.OnQuota, sandbox.QuotaKill, sandbox.QuotaError),
		networkErr,
		sizeUpTo("output.maximum_bytes", policy.Output.MaximumBytes, sandbox.MaxOutputBytes),
		refuseNamed("", config.CheckInlineBytes("output.inline_bytes", policy.Output.InlineBytes)),
		tx.checkSecretReferences(spec.SecretReferences),
	); err != nil {
		return draft, err
	}
	draft.Content, err = encode(policy)
	draft.Name, draft.Digest = spec.Name, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(draft.Content)))
	return draft, err
}

// over lays the spec over the operator's filter.
func (f FilterSpec) over(defaults sandbox.SyscallFilter) (sandbox.SyscallFilter, error) {
	const field = "process.inner_filter"
	groups := valueOr(f.Groups, defaults.Groups)
	if err := cmp.Or(checkEntries(field+".groups", len(groups)), checkEntries(field+".exceptions", len(f.Exceptions))); err != nil {
		return sandbox.SyscallFilter{}, err
	}
	filter := sandbox.SyscallFilter{Groups: sortedSet(groups), Exceptions: maps.Collect(maps.All(defaults.Exceptions))}
	maps.Copy(filter.Exceptions, f.Exceptions)
	_, err := filter.Allowed()
	if err == nil {
		return filter, nil
	}
	// Trying each entry alone finds the one to blame.
	sound := sandbox.DefaultFilter().Groups
	for i, group := range groups {
		if _, err := (sandbox.SyscallFilter{Groups: append([]string{group}, sound...)}).Allowed(); err != nil {
			return filter, refuse(fmt.Sprintf("%s.groups[%d]", field, i), err)
		}
	}
	for _, call := range slices.Sorted(maps.Keys(f.Exceptions)) {
		alone := sandbox.SyscallFilter{Groups: sound, Exceptions: map[string]sandbox.Verdict{call: f.Exceptions[call]}}
		if _, err := alone.Allowed(); err != nil && isName(call) {
			return filter, refuse(field+".exceptions."+call, err)
		} else if err != nil {
			return filter, refuse(field+".exceptions", err)
		}
	}
	return filter, refuse(field+".groups", err)
}

func checkEntries(field string, count int) error {
	if count > maxEntries {
		return fault.Field(field, "has over %d entries; list fewer", maxEntries)
	}
	return nil
}

// checkSecretReferences never repeats a reference, as the likely mistake is to
// have written the secret itself.
func (tx *change) checkSecretReferences(references []string) error {
	if err := checkEntries("secret_references", len(references)); err != nil {
		return err
	}
	for i, reference := range references {
		if !slices.ContainsFunc(tx.catalog.settings.Registries, func(login config.Registry) bool {
			return login.Registry == reference && (slices.Contains(login.Tenants, tx.caller.Tenant) || slices.Contains(login.Tenants, "*"))
		}) {
			return fault.Field(fmt.Sprintf("secret_references[%d]", i),
				"names no login that this tenant may use; give a registry from the operator's registries, like ghcr.io, and never a secret, a variable or a path")
		}
	}
	return nil
}

func readPolicy(r store.Revision) (policy Policy, err error) {
	err = decode(r, &policy)
	policy.Name, policy.Revision, policy.Digest, policy.BuiltIn, policy.CreatedAt = r.Name, r.Number, r.Digest, r.Tenant == builtInTenant, r.CreatedAt
	return policy, err
}

// Reference returns "name@revision".
func (p Policy) Reference() string {
	return store.RevisionKey{Name: p.Name, Number: p.Revision}.String()
}
