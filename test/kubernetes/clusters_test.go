//go:build linux && integration

package kubernetes

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
)

func only(tests ...string) string { return "-test.run=^(" + strings.Join(tests, "|") + ")$" }

// everywhere is what package installed shows on both clusters.
var everywhere = []string{"TestPersistentFilesSurviveTheirPod", "TestProductionRefusesTheRig"}

// TestOnGVisor runs all that doesn't need FUSE, or a limit on CPU or memory.
func TestOnGVisor(t *testing.T) {
	site := chart.Install(t, kube.GVisor)
	site.TestAtNode(t, "e2e", "-test.parallel=3", only("TestEnvironmentContract", "TestBackgroundContract", "TestWorkspaceContract", "TestStreamsAreBytes",
		"TestHomeUserLeadsToTheWorkspace"))
	site.TestAtNode(t, "e2e", only("TestAPooledSandboxIsLikeANewOne"))
	site.TestAtNode(t, "gates", only("TestNoCredentialReaches", "TestNetworkDenied", "TestEgressAllowlisted", "TestLimitsEnforced",
		"TestEscapeDenied", "TestWorkspaceIsolated", "TestNoOrphans"))
	site.Test(t, "kubernetes/installed", only("TestSparesGiveWayInAFullNamespace"))
	site.Test(t, "kubernetes/installed", "-test.parallel=4", only(append(everywhere, "TestOnlyTheNodeReachesASandbox", "TestAClassPlacesItsPod",
		"TestAPodThatCannotStartGivesTheClustersReason", "TestACommandSurvivesDroppedStreams", "TestACommandSurvivesItsReplica", "TestQuotasWithoutFUSE")...))
}

// TestOnRunc runs the rest.
func TestOnRunc(t *testing.T) {
	site := chart.Install(t, kube.Runc)
	site.TestAtNode(t, "e2e", "-test.parallel=3", only("TestBackgroundContract", "TestWorkspaceContract", "TestDiskQuotas", "TestHomeUserLeadsToTheWorkspace"))
	site.TestAtNode(t, "gates", only("TestNetworkDenied", "TestLimitsEnforced"))
	site.TestAtNode(t, "e2e", only("TestAPooledSandboxIsLikeANewOne"))
	site.DropPool(t)
	site.Test(t, "kubernetes/installed", only(append(everywhere, "TestFUSEHoldsAWorkspaceToItsQuota", "TestAPodGoesEvenIfItsFUSEServerIsKilled",
		"TestWithoutANamespaceTheFilterKeepsCommandsOffTheNetwork", "TestAFailedTransportEndsTheSandbox", "TestANodeSweepsWhatItsLastLifeLeft", "TestAnUpgradeOfControlSparesSandboxes")...))
}

func BenchmarkKubernetes(b *testing.B) {
	for _, runtime := range []kube.Runtime{kube.GVisor, kube.Runc} {
		b.Run(string(runtime), func(b *testing.B) {
			site := chart.Install(b, runtime)
			measure := func(names string) {
				site.Test(b, "kubernetes/installed", "-test.run=^$", "-test.bench="+names, "-test.benchtime=1x")
			}
			measure("PoolHit")
			site.DropPool(b)
			measure("Create|Command|Idle")
			b.ReportMetric(0, "ns/op")
		})
	}
}
