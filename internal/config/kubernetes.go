package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// defaultRuntimeClass is Kata's on AKS.
const defaultRuntimeClass = "kata-vm-isolation"

var (
	// objectName is a name of Kubernetes's.
	objectName   = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`)
	registryHost = regexp.MustCompile(`^[a-z0-9][-.a-z0-9]*(:[0-9]+)?$`)
)

// checkKubernetes also adds the default pool and, to an empty list, the default RuntimeClass.
func (s *Settings) checkKubernetes() error {
	k := &s.Kubernetes
	if !slices.Contains(s.Offered(), sandbox.Kubernetes) {
		return nil
	}
	if len(k.RuntimeClasses) == 0 {
		k.RuntimeClasses = map[string]nodewire.Isolation{defaultRuntimeClass: nodewire.InMicroVM}
	}
	pools := map[string]nodewire.NodePool{DefaultPool: {}}
	maps.Copy(pools, k.NodePools)
	k.NodePools = pools

	err := cmp.Or(
		s.checkNodeName("kubernetes.namespace", k.Namespace),
		s.checkObjectName("kubernetes.storage_class", k.StorageClass),
		s.checkObjectName("kubernetes.shared_claim", k.SharedClaim),
		s.blameField("kubernetes.requests", k.Requests.Validate(sandbox.HardCeilings())),
	)
	classes := slices.Sorted(maps.Keys(k.RuntimeClasses))
	for _, name := range classes {
		err = cmp.Or(err, s.checkRuntimeClass(name))
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		err = cmp.Or(err, s.checkNodeName("kubernetes.node_pools."+name, name))
	}
	for i, registry := range k.Registries {
		at := fmt.Sprintf("kubernetes.registries[%d]", i)
		if err == nil && !registryHost.MatchString(registry.Registry) {
			err = s.Blame(at+".registry", fmt.Errorf("%s.registry is %.80q; write a host alone, like registry.example.com", at, registry.Registry))
		}
		err = cmp.Or(err, s.checkObjectName(at+".pull_secret", registry.PullSecret))
	}
	return cmp.Or(err, oneOf(s, "kubernetes.runtime_class", k.RuntimeClass, classes...))
}

func (s *Settings) checkRuntimeClass(name string) error {
	setting, isolation := "kubernetes.runtime_classes."+name, s.Kubernetes.RuntimeClasses[name]
	// It tests for those that isolate, so that a new one is refused until it is added.
	if production := s.Production(); production != "" && isolation != nodewire.InMicroVM && isolation != nodewire.InGVisor {
		return s.Blame(setting, fmt.Errorf("%s and %.300s is %.40q, which gives a sandbox no kernel of its own; list only classes that are %q or %q",
			production, setting, isolation, nodewire.InMicroVM, nodewire.InGVisor))
	}
	return cmp.Or(s.checkObjectName(setting, name), oneOf(s, setting, isolation, nodewire.InMicroVM, nodewire.InGVisor, nodewire.InContainer))
}

func (s *Settings) checkObjectName(setting, name string) error {
	if len(name) > 253 || name != "" && !objectName.MatchString(name) {
		return s.Blame(setting, fmt.Errorf("%.300s names %.80q; Kubernetes's names have only lower-case letters, digits, hyphens and dots", setting, name))
	}
	return nil
}

// checkKubernetesNode refuses to run a node of that mechanism without all that it needs.
func (s *Settings) checkKubernetesNode() error {
	k := s.Kubernetes
	switch offered := s.Offered(); {
	case !slices.Contains(offered, sandbox.Kubernetes):
		return nil
	case len(offered) > 1:
		return s.Blame("mechanisms", fmt.Errorf("a node with the mechanism %q can have no other; run those on nodes of their own", sandbox.Kubernetes))
	}
	return cmp.Or(
		s.needNodeSetting("kubernetes.namespace", k.Namespace, "name one that holds nothing but sandboxes"),
		s.needNodeSetting("kubernetes.image", k.Image, "name the image of this release's programs"),
	)
}
