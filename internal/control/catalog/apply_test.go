//go:build linux

package catalog

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

//go:embed testdata/example.yaml
var example string

func testApplyExample(t *testing.T, db *store.Store) {
	c := start(t, db, operatorSettings)
	outcomes := func(outcome Outcome) []Applied {
		return []Applied{{"Class", "analysis", 1, outcome}, {"Policy", "research", 1, outcome}, {"Configuration", "analysis", 0, outcome}}
	}
	documents := strings.Split(example, "---\n")
	slices.Reverse(documents)
	planned, err := c.Apply(t.Context(), ada, File{"a.yaml", []byte(strings.Join(documents, "---\n"))}, true)
	check(t, err)
	slices.Reverse(planned)
	assertEqual(t, planned, outcomes(Created))
	assertEqual(t, eventTypes(t, db, ada.Tenant), nil)

	assertEqual(t, apply(t, c, example), outcomes(Created))
	r := resolve(t, c, ada, "analysis")
	limits := config.Default().Limits
	limits.MemoryBytes = 4 << 30
	assertEqual(t, r.Class, Class{
		Name: "analysis", Revision: 1, Image: "base", ImageDigest: baseDigest, Mechanism: "gvisor",
		Limits: limits, Workspace: Dedicated, NodePool: "default", CreatedAt: r.Class.CreatedAt,
	})
	assertEqual(t, r.Policy.Filesystem, FilesystemRules{UploadBytes: 100 << 20, DownloadBytes: 512 << 20, MaxFileBytes: 512 << 20, OnQuota: "kill"})
	assertEqual(t, r.Egress, egress.Policy{Mode: egress.Allowlist, Destinations: []egress.Destination{{Host: "api.example.com", Ports: []int{443}}}})
	assertEqual(t, fmt.Sprint(r.Policy.Network.Access, " ", r.IdleTimeout, r.MaximumLifetime), "approval 15m 8h")

	assertEqual(t, apply(t, c, "\uFEFF---\r\n"+strings.ReplaceAll(example, "\n", "\r\n")+"---\r\n"), outcomes(Unchanged))
	assertEqual(t, eventTypes(t, db, ada.Tenant), []string{"class.published", "policy.published", "configuration.created"})
	assertEqual(t, apply(t, c, strings.NewReplacer("4GiB", "64MiB", "analysis@1", "analysis").Replace(example)),
		[]Applied{{"Class", "analysis", 2, Updated}, {"Policy", "research", 1, Unchanged}, {"Configuration", "analysis", 0, Updated}})
	assertEqual(t, resolve(t, c, ada, "analysis").Class.Limits.TemporaryBytes, 32<<20)
}

const (
	aClass         = "kind: Class\nname: a\n"
	aPolicy        = "kind: Policy\nname: a\n"
	aConfiguration = "kind: Configuration\nname: a\nclass: default\npolicy: default\n"
)

// Each of the mistakes has its line, and the start of its message.
var mistakes = []struct {
	text    string
	line    int
	message string
}{
	{"name: a", 1, "this document has no kind"},
	{"- kind: Class", 1, "this document has no kind"},
	{"name: a\nkind: Pod", 2, `kind is "Pod"; choose from Class, Policy, Configuration`},
	{"kind: Class", 1, "name is missing"},
	{"kind: Class\nname: a@1", 2, `name is "a@1"`},
	{"kind: Policy\nname: assistant", 2, `name is "assistant", which is reserved`},
	{"kind: Class\nname: good", 2, `name is "good", and so is that of the Class at a.yaml:1`},
	{aClass + "kind: Policy", 3, `"kind" is set on line 3 already`},
	{aClass + "network: {}", 3, `this document has no setting "network"`},
	{aClass + "limits:\n  pids_max: 1\n inodes_max: 1", 5, "this is not valid YAML"},
	{aClass + "image: \xff", 3, "this is not valid YAML"},
	{aClass + "image: nope", 3, `image is refused: there is no image "nope"`},
	{aClass + "image: host", 3, `image is refused: deployment_mode is "production" and image is "host"`},
	{aClass + "image_digest: sha256:0", 3, `image_digest is "sha256:0", but the image "base" is now`},
	{aClass + "mechanism: docker", 3, `mechanism is refused: deployment_mode is "production" and mechanism is "docker"`},
	{aClass + "mechanism: microvm", 3, `mechanism is "microvm", but this service runs only ["gvisor"]`},
	{aClass + "runtime_class: kata", 3, `runtime_class needs the mechanism "kubernetes"`},
	{aClass + "gpus: 1", 3, `gpus needs the mechanism "kubernetes"`},
	{aClass + "workspace: forever", 3, `workspace is "forever"; choose from ephemeral, shared, dedicated`},
	{aClass + "node_pool: gpu", 3, `node_pool is "gpu"; choose from default`},
	{aClass + "limits:\n  pids_max: 1\n  inodes_max: 0", 5, "limits.inodes_max is 0"},
	{aClass + "limits: {memory_bytes: 65GiB}", 3, "limits.memory_bytes is 65GiB; it must be from 16MiB to 64GiB"},
	{aClass + "limits: {temporary_bytes: 2GiB}", 3, "limits.temporary_bytes is 2GiB; /tmp counts as memory"},
	{aPolicy + "network: {access: yes}", 3, `network.access is "yes"`},
	{aPolicy + "network: {package_install: true}", 3, `network.package_install is "true"`},
	{aPolicy + "network:\n  destinations:\n  - api.example.com:443\n  - api.example.com:80", 6, `network.destinations[1] is "api.example.com:80", which the operator does not allow`},
	{aPolicy + "network: {destinations: ['*.example.com:443']}", 3, `network.destinations[0] is "*.example.com:443", which the operator does not allow`},
	{aPolicy + "network: {destinations: [api.example.com]}", 3, `network.destinations[0] is refused: "api.example.com" has no port`},
	{aPolicy + "network:\n  destinations:\n  - *.example.org:443", 5, "this is not valid YAML"},
	{aPolicy + "network: {destinations: [" + strings.Repeat("a,", maxEntries+1) + "]}", 3, "network.destinations has over 1000 entries"},
	{aPolicy + "filesystem: {upload_bytes: 0}", 3, "filesystem.upload_bytes is 0B"},
	{aPolicy + "filesystem: {download_bytes: 9TiB}", 3, "filesystem.download_bytes is 9TiB"},
	{aPolicy + "filesystem: {max_file_bytes: 0}", 3, "filesystem.max_file_bytes is 0B"},
	{aPolicy + "filesystem: {on_quota: ignore}", 3, `filesystem.on_quota is "ignore"`},
	{aPolicy + "output: {maximum_bytes: 1TiB}", 3, "output.maximum_bytes is 1TiB"},
	{aPolicy + "process:\n  inner_filter:\n    groups:\n    - core\n    - nope", 7, "process.inner_filter.groups[1] is refused: there is no syscall group"},
	{aPolicy + "process: {inner_filter: {groups: []}}", 3, "process.inner_filter.groups is refused: the syscall filter denies"},
	{aPolicy + "process:\n  inner_filter:\n    exceptions:\n      bpf: deny\n      ptrace: maybe", 7, "process.inner_filter.exceptions.ptrace is refused"},
	{aPolicy + "secret_references:\n- ours.example.com\n- open.example.com\n- theirs.example.com", 6, "secret_references[2] names no login"},
	{aPolicy + "secret_references: ['env:P']", 3, "secret_references[0] names no login"},
	{"kind: Configuration\nname: a\nclass: good", 1, "policy is missing"},
	{"kind: Configuration\nname: a\nclass: good@2", 3, "class is refused: there is no class good@2; the latest is good@1"},
	{"kind: Configuration\nname: a\nclass: good@0", 3, `class is "good@0"`},
	{"kind: Configuration\nname: a\nclass: good@99999999999999999999", 3, `class is "good@9999`},
	{aConfiguration + "id: b", 2, `name is "a", but the configuration is "b"`},
	{aConfiguration + "idle_timeout: 15", 5, `idle_timeout: "15" is not a length of time`},
	{aConfiguration + "idle_timeout: 999ms", 5, "idle_timeout is 0.999s; it must be from 1s to 365d"},
	{aConfiguration + "maximum_lifetime: 0s", 5, "maximum_lifetime is 0s"},
	{aConfiguration + "maximum_lifetime: 25h", 5, "maximum_lifetime is 25h, but the class default@1 ends a sandbox after 24h; lower it, or publish"},
	{strings.Repeat("a: b\n---\n", MaxDocuments), 2*MaxDocuments - 1, "the file has over 200 documents"},
}

func testApplyMistakes(t *testing.T, db *store.Store) {
	c := start(t, db, operatorSettings+"image: base\ndeployment_mode: production")
	const twoGoodLines = "{kind: Class, name: good}\n---\n"
	for _, test := range mistakes {
		_, err := c.Apply(t.Context(), ada, File{"a.yaml", []byte(twoGoodLines + test.text)}, false)
		want := fmt.Sprintf("a.yaml:%d: %s", test.line+2, test.message)
		if got, ok := errors.AsType[*fault.Error](err); !ok || got.Code != fault.Invalid || !strings.HasPrefix(got.Message, want) || got.Details["line"] != test.line+2 {
			t.Errorf("%.200q:\n got %v\nwant %s", test.text, err, want)
		}
	}
	assertFault(t, errorOf(c.Apply(t.Context(), ada, File{"a.yaml", []byte(twoGoodLines + aClass + "image: unreadable")}, false)), fault.Unavailable)
	assertEqual(t, eventTypes(t, db, ada.Tenant), nil)
	assertEqual(t, apply(t, c, twoGoodLines), []Applied{{"Class", "good", 1, Created}})
}

func FuzzApply(f *testing.F) {
	f.Add(example)
	for _, test := range mistakes {
		f.Add(test.text)
	}
	c := start(f, stores.SQLite(f), operatorSettings)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := c.Apply(t.Context(), ada, File{"a.yaml", []byte(text)}, true)
		if err == nil || errors.Is(err, fault.TooLarge) {
			return
		}
		got, ok := errors.AsType[*fault.Error](err)
		if !ok || got.Code != fault.Invalid || !strings.HasPrefix(got.Message, fmt.Sprintf("a.yaml:%d: ", got.Details["line"])) || fault.CheckText("", got.Message, 2000) != nil {
			t.Errorf("got %q, want one short line that begins with the place", err)
		}
	})
}
