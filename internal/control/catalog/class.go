package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	maxImageBytes = 512
	maxGPUs       = 64
)

// ClassSpec is a class as its author writes it. A [Class] reads as one too.
type ClassSpec struct {
	// Kind is for a file.
	Kind         string            `json:"-" yaml:"kind"`
	Name         string            `json:"name" yaml:"name"`
	Image        string            `json:"image,omitempty" yaml:"image" doc:"A name or a digest, resolved now. The default is the operator's image."`
	ImageDigest  sandbox.Digest    `json:"image_digest,omitempty" yaml:"image_digest" doc:"If it is given, image must resolve to it."`
	Mechanism    sandbox.Mechanism `json:"mechanism,omitempty" yaml:"mechanism" doc:"One of the operator's. The default is the operator's own."`
	RuntimeClass string            `json:"runtime_class,omitempty" yaml:"runtime_class" doc:"Only with the mechanism kubernetes."`
	GPUs         int64             `json:"gpus,omitempty" yaml:"gpus" doc:"Only with the mechanism kubernetes."`
	Requests     RequestsSpec      `json:"requests,omitzero" yaml:"requests" doc:"What the cluster's scheduler sets aside, at most the limits. Only with the mechanism kubernetes."`
	Limits       LimitsSpec        `json:"limits,omitzero" yaml:"limits" doc:"One that is left out takes the operator's value."`
	Workspace    WorkspaceMode     `json:"workspace,omitempty" yaml:"workspace" enum:"ephemeral,shared,dedicated" default:"ephemeral"`
	NodePool     string            `json:"node_pool,omitempty" yaml:"node_pool" default:"default"`

	Revision  int64     `json:"revision,omitempty" yaml:"revision" doc:"Ignored."`
	BuiltIn   bool      `json:"built_in,omitempty" yaml:"built_in" doc:"Ignored."`
	CreatedAt time.Time `json:"created_at,omitzero" yaml:"created_at" doc:"Ignored."`
}

// LimitsSpec is [sandbox.Limits], any of which may be left out.
type LimitsSpec struct {
	CPUMillicores      *int64 `json:"cpu_millicores,omitempty" yaml:"cpu_millicores"`
	MemoryBytes        *Size  `json:"memory_bytes,omitempty" yaml:"memory_bytes"`
	PIDsMax            *int64 `json:"pids_max,omitempty" yaml:"pids_max"`
	WorkspaceBytes     *Size  `json:"workspace_bytes,omitempty" yaml:"workspace_bytes"`
	InodesMax          *int64 `json:"inodes_max,omitempty" yaml:"inodes_max"`
	TemporaryBytes     *Size  `json:"temporary_bytes,omitempty" yaml:"temporary_bytes" doc:"The size of /tmp: at most half of memory_bytes."`
	WallClockSeconds   *int64 `json:"wall_clock_seconds,omitempty" yaml:"wall_clock_seconds" doc:"For each command."`
	FilesChangedMax    *int64 `json:"files_changed_max,omitempty" yaml:"files_changed_max"`
	StartBudgetSeconds *int64 `json:"start_budget_seconds,omitempty" yaml:"start_budget_seconds"`
	LifetimeSeconds    *int64 `json:"lifetime_seconds,omitempty" yaml:"lifetime_seconds" doc:"No configuration's maximum_lifetime can be longer."`
}

// RequestsSpec is [sandbox.Requests], either of which may be left out.
type RequestsSpec struct {
	CPUMillicores *int64 `json:"cpu_millicores,omitempty" yaml:"cpu_millicores"`
	MemoryBytes   *Size  `json:"memory_bytes,omitempty" yaml:"memory_bytes"`
}

// over fills in the defaults, lowered so that giving one limit never makes another wrong.
func (l LimitsSpec) over(defaults sandbox.Limits) sandbox.Limits {
	memory := l.MemoryBytes.bytesOr(defaults.MemoryBytes)
	return sandbox.Limits{
		CPUMillicores:      valueOr(l.CPUMillicores, defaults.CPUMillicores),
		MemoryBytes:        memory,
		PIDsMax:            valueOr(l.PIDsMax, defaults.PIDsMax),
		WorkspaceBytes:     l.WorkspaceBytes.bytesOr(defaults.WorkspaceBytes),
		InodesMax:          valueOr(l.InodesMax, defaults.InodesMax),
		TemporaryBytes:     l.TemporaryBytes.bytesOr(min(defaults.TemporaryBytes, memory/2)),
		WallClockSeconds:   valueOr(l.WallClockSeconds, defaults.WallClockSeconds),
		FilesChangedMax:    valueOr(l.FilesChangedMax, defaults.FilesChangedMax),
		StartBudgetSeconds: valueOr(l.StartBudgetSeconds, defaults.StartBudgetSeconds),
		LifetimeSeconds:    valueOr(l.LifetimeSeconds, defaults.LifetimeSeconds),
	}
}

func (tx *change) draftClass(ctx context.Context, spec ClassSpec) (draft store.Revision, err error) {
	settings := tx.catalog.settings
	class := Class{
		Image:        cmp.Or(spec.Image, settings.Image),
		Mechanism:    cmp.Or(spec.Mechanism, settings.Mechanism),
		RuntimeClass: spec.RuntimeClass,
		GPUs:         spec.GPUs,
		Requests:     sandbox.Requests{CPUMillicores: valueOr(spec.Requests.CPUMillicores, 0), MemoryBytes: spec.Requests.MemoryBytes.bytesOr(0)},
		Limits:       spec.Limits.over(settings.Limits),
		Workspace:    cmp.Or(spec.Workspace, Ephemeral),
		NodePool:     cmp.Or(spec.NodePool, config.DefaultPool),
	}
	if err := cmp.Or(
		checkName("name", spec.Name),
		checkMechanism(class, settings),
		refuseNamed("limits.", class.Limits.Validate(settings.Ceilings)),
		refuseNamed("requests.", class.Requests.Validate(class.Limits)),
		oneOf("workspace", class.Workspace, Ephemeral, Shared, Dedicated),
		tx.checkPool(class.NodePool),
	); err != nil {
		return draft, err
	}
	if class.ImageDigest, err = tx.resolveImage(ctx, class.Image); err != nil {
		return draft, err
	}
	if class.Mechanism == sandbox.Kubernetes {
		class.RuntimeClass = cmp.Or(class.RuntimeClass, settings.Kubernetes.RuntimeClass)
		if err := refuseNamed("", settings.Kubernetes.Check(class.Pod())); err != nil {
			return draft, err
		}
	}
	if spec.ImageDigest != "" && spec.ImageDigest != class.ImageDigest {
		return draft, fault.Field("image_digest", "is %.80q, but the image %q is now %s; remove it, or give it as the image", spec.ImageDigest, class.Image, class.ImageDigest)
	}
	draft.Name, draft.Digest = spec.Name, string(class.ImageDigest)
	draft.Content, err = encode(class)
	return draft, err
}

func checkMechanism(class Class, settings *config.Settings) error {
	err := cmp.Or(
		oneOf("mechanism", class.Mechanism, sandbox.Mechanisms()...),
		refuse("mechanism", settings.Production().Check(sandbox.Description{Mechanism: class.Mechanism}, "")))
	switch onKubernetes := class.Mechanism == sandbox.Kubernetes; {
	case err != nil:
		return err
	case !slices.Contains(settings.Offered(), class.Mechanism):
		return fault.Field("mechanism", "is %q, but this service runs only %q; leave it out, or have the operator add it to mechanisms", class.Mechanism, settings.Offered())
	case class.RuntimeClass != "" && !onKubernetes:
		return fault.Field("runtime_class", "needs the mechanism %q, and this class has %q; leave it out", sandbox.Kubernetes, class.Mechanism)
	case class.GPUs != 0 && !onKubernetes:
		return fault.Field("gpus", "needs the mechanism %q, and this class has %q; leave it out", sandbox.Kubernetes, class.Mechanism)
	case class.Requests != sandbox.Requests{} && !onKubernetes:
		return fault.Field("requests", "needs the mechanism %q, and this class has %q; leave it out", sandbox.Kubernetes, class.Mechanism)
	case class.GPUs < 0 || class.GPUs > maxGPUs:
		return fault.Field("gpus", "is %d; it must be from 0 to %d", class.GPUs, maxGPUs)
	}
	return nil
}

func (tx *change) checkPool(pool string) error {
	// An operator who has no default pool can still start, and publish classes for the others.
	if tx.caller.Tenant == builtInTenant {
		return nil
	}
	var pools []string
	for _, node := range tx.catalog.settings.Nodes {
		pools = append(pools, node.AllPools()...)
	}
	if pools == nil {
		pools = []string{config.DefaultPool}
	}
	return oneOf("node_pool", pool, sortedSet(pools)...)
}

func (tx *change) resolveImage(ctx context.Context, image string) (sandbox.Digest, error) {
	if err := fault.CheckText("image", image, maxImageBytes); err != nil {
		return "", err
	}
	settings := tx.catalog.settings
	digest, err := tx.catalog.images.Resolve(ctx, tx.q, tx.caller.Tenant, image)
	switch {
	case err == nil:
		return digest, refuse("image", settings.Production().Check(sandbox.Description{Mechanism: settings.Mechanism}, digest))
	case errors.Is(err, fault.NotFound), errors.Is(err, fault.Invalid), errors.Is(err, sandbox.ErrNotFound), errors.Is(err, sandbox.ErrRejected):
		return "", refuse("image", err)
	}
	return "", err
}

func readClass(r store.Revision) (class Class, err error) {
	err = decode(r, &class)
	class.Name, class.Revision, class.BuiltIn, class.CreatedAt = r.Name, r.Number, r.Tenant == builtInTenant, r.CreatedAt
	return class, err
}

// Reference returns "name@revision".
func (c Class) Reference() string {
	return store.RevisionKey{Name: c.Name, Number: c.Revision}.String()
}

// Pod returns what a node needs of a class on Kubernetes.
func (c Class) Pod() sandbox.Pod {
	if c.Mechanism != sandbox.Kubernetes {
		return sandbox.Pod{}
	}
	return sandbox.Pod{
		Repository: images.Repository(c.Image), RuntimeClass: c.RuntimeClass, NodePool: c.NodePool,
		GPUs: c.GPUs, Requests: c.Requests, SharedVolume: c.Workspace == Shared,
	}
}
