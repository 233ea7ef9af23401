package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/yamlfile"
)

// load reads text as the file s.yaml, in a new working directory.
func load(t *testing.T, text string, overrides ...Override) (*Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("s.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("s.yaml", overrides...)
}

func mustLoad(t *testing.T, text string, overrides ...Override) *Settings {
	t.Helper()
	s, err := load(t, text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func assertEqual(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Settings{})); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func memoryFlag(size sandbox.Bytes) Override {
	return Override{Setting: "limits.memory_bytes", Origin: "--memory", Apply: func(s *Settings) { s.Limits.MemoryBytes = size }}
}

// These figures are promised to users, so they are written out again here.
func TestDefaults(t *testing.T) {
	s, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, s.Limits, sandbox.Limits{
		CPUMillicores: 2000, MemoryBytes: 2 << 30, PIDsMax: 512, WorkspaceBytes: 4 << 30, InodesMax: 100_000, TemporaryBytes: 512 << 20,
		WallClockSeconds: 300, FilesChangedMax: 1000, StartBudgetSeconds: 30, LifetimeSeconds: 24 * 3600,
	})
	assertEqual(t, s.Ceilings, sandbox.Limits{
		CPUMillicores: 64_000, MemoryBytes: 64 << 30, PIDsMax: 4096, WorkspaceBytes: 256 << 30, InodesMax: 1_000_000, TemporaryBytes: 32 << 30,
		WallClockSeconds: 1800, FilesChangedMax: 10_000, StartBudgetSeconds: 60, LifetimeSeconds: 7 * 24 * 3600,
	})
	assertEqual(t, s.Filesystem, Filesystem{UploadBytes: 512 << 20, DownloadBytes: 512 << 20, MaxFileBytes: 512 << 20})
	assertEqual(t, []any{s.Mechanism, s.Image, s.OnQuota, s.Output.MaximumBytes, s.Production()},
		[]any{sandbox.GVisor, "host", sandbox.QuotaKill, sandbox.Bytes(4 << 20), sandbox.Production("")})
}

const sample = `# A comment, café.
auth_mode: token
image: tools:1
limits:
  memory_bytes: 1.5GiB
  pids_max: 0100
  inodes_max: 20_000
output: {maximum_bytes: "1000"}
capacity:
  # sandboxes: 4
process:
  inner_filter:
    groups: [core, files]
    exceptions: {ptrace: allow}
environment:
  pass: [TZ, NO]
`

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	want := Default()
	want.AuthMode, want.Image, want.Output.MaximumBytes = "token", "tools:1", 1000
	want.Limits.MemoryBytes, want.Limits.PIDsMax, want.Limits.InodesMax = 3<<29, 100, 20_000
	want.Process.InnerFilter = sandbox.SyscallFilter{Groups: []string{"core", "files"}, Exceptions: map[string]sandbox.Verdict{"ptrace": sandbox.Allow}}
	want.Environment.Pass = []string{"TZ", "NO"}

	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"plain":           sample,
		"BOM":             "\ufeff" + sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"no last newline": strings.TrimSpace(sample),
		"empty documents": "---\n---\n" + sample + "---\n",
	} {
		t.Run(name, func(t *testing.T) { assertEqual(t, mustLoad(t, text), want) })
	}
}

func TestAnEmptyFileMeansTheDefaults(t *testing.T) {
	assertEqual(t, mustLoad(t, "# Nothing yet.\n"), Default())
}

var mistakes = []struct{ text, want string }{
	{"limits:\n\tpids_max: 1", "s.yaml:2: this is not valid YAML (found character that cannot start any token); write `name: value` lines in UTF-8, indented with spaces"},
	{"image: \xff", "s.yaml:1: this is not valid YAML"},
	{"just text", "s.yaml:1: the file must hold lines of the form `name: value`"},
	{"image: a\n---\nimage: b", "s.yaml:3: a second document begins"},
	{"image: a\nimage: b", `s.yaml:2: "image" is set on line 1 already`},
	{"\nmechanizm: fake", `s.yaml:2: the file has no setting "mechanizm"; choose from deployment_mode, auth_mode, mechanism,`},
	{"limits:\n  memory: 1GiB", `s.yaml:2: limits has no setting "memory"; choose from cpu_millicores, memory_bytes,`},
	{"image: &mechanism a\n*mechanism : fake", `s.yaml:2: "mechanism" is not a name that the file could hold`},
	{"process: {inner_filter: {exceptions: {\"a\\nb\": }}}", `s.yaml:1: "a\nb" is not a name that process.inner_filter.exceptions could hold`},
	{"deployment_mode:", "s.yaml:1: deployment_mode has no value"},
	{"auth_mode: ''", "s.yaml:1: auth_mode has no value"},
	{"image: [a]", "s.yaml:1: image takes a single value"},
	{"environment:\n  pass: TZ", "s.yaml:2: environment.pass takes a list"},
	{"deployment_mode: Production", `s.yaml:1: deployment_mode is "Production"; choose from development, production`},
	{"auth_mode: none", `s.yaml:1: auth_mode is "none"; choose from dev, token, oidc`},
	{"mechanism: runc", `s.yaml:1: mechanism is "runc"; choose from gvisor,`},
	{"on_quota: ignore", `s.yaml:1: on_quota is "ignore"; choose from kill, error`},
	{"auth_mode: oidc\nmechanism: docker", `s.yaml:2: auth_mode is "oidc" and mechanism is "docker"`},
	{"mechanism: kubernetes\nauth_mode: token\nkubernetes:\n runtime_classes: {runc: container}", `s.yaml:4: auth_mode is "token" and kubernetes.runtime_classes.runc is "container"`},
	{"mechanism: kubernetes\ndeployment_mode: production\nkubernetes:\n runtime_classes: {a.b: new}", `s.yaml:4: deployment_mode is "production" and kubernetes.runtime_classes.a.b is "new"`},
	{"mechanism: kubernetes\nkubernetes:\n runtime_class: gvisor", `s.yaml:3: kubernetes.runtime_class is "gvisor"; choose from kata-vm-isolation`},
	{"mechanism: kubernetes\nkubernetes:\n registries:\n - registry: https://r.example.com", `s.yaml:4: kubernetes.registries[0].registry is "https://r.example.com"; write a host alone`},
	{"mechanism: kubernetes\nkubernetes:\n storage_class: Fast", `s.yaml:3: kubernetes.storage_class names "Fast"`},
	{"mechanism: kubernetes\nkubernetes:\n requests: {cpu_millicores: -1}", `s.yaml:3: cpu_millicores is -1`},
	{"node_listener:\n listen: ':7072'", "s.yaml:2: node_listener.tls is not set"},
	{"data_dir: ~/data", "s.yaml:1: data_dir begins with ~"},
	{"registries:\n- username: a\n  password: file:~/p", "s.yaml:3: registries[0].password begins with ~"},
	{"limits:\n  pids_max: 1.5", `s.yaml:2: limits.pids_max is "1.5"; write a whole number`},
	{"limits:\n  memory_bytes: 1,5GiB", `s.yaml:2: limits.memory_bytes: "1,5GiB" is not a size`},
	{"limits:\n  inodes_max: 9\n  pids_max: 0", "s.yaml:3: pids_max is 0; it must be from 1 to 4096"},
	{"limits:\n  memory_bytes: 1GiB\n  temporary_bytes: 600MiB", "s.yaml:3: temporary_bytes is 600MiB; /tmp counts as memory"},
	{"ceilings: {pids_max: 9}\nlimits: {pids_max: 10}", "s.yaml:2: pids_max is 10; it must be from 1 to 9"},
	{"ceilings:\n  wall_clock_seconds: 1801", "s.yaml:2: wall_clock_seconds is 1801; it must be from 1 to 1800"},
	{"capacity:\n  sandboxes: 1\n  free_disk_bytes: 0", "s.yaml:3: free_disk_bytes is 0B; it must be from 16MiB"},
	{"output:\n  maximum_bytes: 1GiB", "s.yaml:2: output.maximum_bytes is 1GiB; it must be from 1B to 256MiB"},
	{"filesystem:\n  upload_bytes: 0", "s.yaml:2: filesystem.upload_bytes is 0B"},
	{"filesystem:\n  download_bytes: 0", "s.yaml:2: filesystem.download_bytes is 0B"},
	{"filesystem:\n  max_file_bytes: 9TiB", "s.yaml:2: filesystem.max_file_bytes is 9TiB"},
	{"process:\n inner_filter:\n  groups:\n  - core\n  - flies", `s.yaml:5: there is no syscall group "flies"`},
	{"process:\n inner_filter:\n  groups: []", "s.yaml:3: the syscall filter denies clone3"},
	{"process:\n inner_filter:\n  exceptions:\n   bpf: deny\n   ptrace: yes", `s.yaml:5: the syscall filter says "yes" for ptrace`},
	{"process:\n inner_filter:\n  exceptions:\n   bpf: deny\n   read: deny", "s.yaml:5: the syscall filter denies read"},
	{"#" + strings.Repeat("x", maxFileBytes), `the settings file "s.yaml" is over 256KiB`},
}

func TestAnErrorNamesItsLine(t *testing.T) {
	for _, mistake := range mistakes {
		if _, err := load(t, mistake.text); err == nil || !strings.HasPrefix(err.Error(), mistake.want) {
			t.Errorf("%.80q:\n got %v\nwant %s", mistake.text, err, mistake.want)
		}
	}
}

func TestAnUnreadableFileIsAnError(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, cause := range map[string]string{"missing.yaml": "no such file or directory", ".": "is a directory"} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), `"`+path+`": `+cause+"; ") {
			t.Errorf("%s: got %v, want %s", path, err, cause)
		}
	}
}

func TestAFlagWinsAndIsBlamed(t *testing.T) {
	const text = "limits: {memory_bytes: 1GiB}\nceilings: {memory_bytes: 8GiB}"
	assertEqual(t, mustLoad(t, text, memoryFlag(8<<30)).Limits.MemoryBytes, sandbox.Bytes(8<<30))
	const want = "--memory: memory_bytes is 9GiB; it must be from 16MiB to 8GiB"
	if _, err := load(t, text, memoryFlag(9<<30)); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestUnsetLimitsFitWhatIsSet(t *testing.T) {
	want := Default().Limits
	want.PIDsMax, want.MemoryBytes, want.TemporaryBytes = 9, 64<<20, 32<<20
	assertEqual(t, mustLoad(t, "ceilings: {pids_max: 9}", memoryFlag(64<<20)).Limits, want)
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "s.yaml")
	const text = `
data_dir: data
environment: {pass_file: /etc/names}
registries: [{password: "file:login"}, {password: "env:LOGIN"}]`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, []string{s.DataDir, s.Environment.PassFile, s.Registries[0].Password, s.Registries[1].Password},
		[]string{directory + "/data", "/etc/names", "file:" + directory + "/login", "env:LOGIN"})
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(reflect.Type)
	check = func(parent reflect.Type) {
		if parent.Kind() == reflect.Slice {
			parent = parent.Elem()
		}
		if parent.Kind() != reflect.Struct {
			return
		}
		for field := range parent.Fields() {
			if name := yamlfile.FieldName(field); name != "" && !regexp.MustCompile("[`.]"+name+"[`.]").Match(page) {
				t.Errorf("docs/settings.md doesn't mention %s", name)
			}
			check(field.Type)
		}
	}
	check(reflect.TypeFor[Settings]())
}

// Any file gives settings within the hard ceilings, or one line that names the file.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("limits: &a {pids_max: 1}\nceilings: *a\nregistries: &b [*b]")
	for _, mistake := range mistakes {
		f.Add(mistake.text[:min(len(mistake.text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := Default()
		err := s.parse("s.yaml", []byte(text))
		if err == nil {
			s.fitDefaults()
			err = s.validate()
		}
		if err != nil {
			if !strings.HasPrefix(err.Error(), "s.yaml:") || strings.ContainsAny(err.Error(), "\r\n") {
				t.Errorf("the error is %q", err)
			}
		} else if err := s.Limits.Validate(sandbox.HardCeilings()); err != nil {
			t.Errorf("the file was accepted, but %v", err)
		}
	})
}
