package environment

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func always(value string) func(string) (string, bool) {
	return func(string) (string, bool) { return value, true }
}

func TestTiersRiseInPrecedence(t *testing.T) {
	t.Setenv("UNLISTED", "control")
	b := NewBuilder()
	for _, name := range []string{"B", "C", "HOME"} {
		if err := b.Pass(name, always("operator")); err != nil {
			t.Fatal(err)
		}
	}
	if err := b.Pass("A", func(string) (string, bool) { return "", false }); err != nil {
		t.Fatal(err)
	}
	image := sandbox.Image{Environment: []string{"A=image=1", "B=image", "C=image", "HOME=/root", "PATH=/opt/bin", "NO_VALUE", "=x", "NPM_TOKEN=x"}}
	got, err := b.Build("id", image, map[string]string{"C": "caller", "EMPTY": "", "HOME": "caller", "PATH": "/workspace"})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{
		"A": "image=1", "B": "operator", "C": "caller", "EMPTY": "",
		"HOME": "/workspace", "PWD": "/workspace", "PATH": "/opt/bin", "TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache",
		"LANG": "C.UTF-8", "GLOVEBOX_SANDBOX_ID": "id",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}

	b.PassNothing()
	got, err = b.Build("id", sandbox.Image{}, nil)
	if err != nil || len(got) != 7 {
		t.Errorf("got %v, %v; want tier 2 alone", got, err)
	}
	for name := range want {
		if _, tier2 := got[name]; Synthesized(name) != tier2 {
			t.Errorf("Synthesized(%s) is %t", name, !tier2)
		}
	}
}

func TestPathHasNoWritableEntry(t *testing.T) {
	for path, want := range map[string]string{
		"":                                      defaultPath,
		".:bin::/workspace":                     defaultPath,
		"/tmp/bin:/bin:/dev/shm:/proc/self/cwd": "/bin",
		"//workspace/.venv/bin:/usr/../tmp:/b":  "/b",
		"/tmpl/bin:/workspaces:/opt/tmp":        "/tmpl/bin:/workspaces:/opt/tmp",
	} {
		if got := safePath(path); got != want {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
}

// The names are real ones, and not derived from the list under test.
var (
	credentials = strings.Fields(`
		DATABASE_URL APP_DATABASE_URL PGPASSWORD MYSQL_PWD DB_PASS REDIS_URL MONGODB_URI MONGO_URI SENTRY_DSN
		AWS_SECRET_ACCESS_KEY AWS_PROFILE AZURE_CLIENT_ID GOOGLE_APPLICATION_CREDENTIALS MINIO_ACCESS_KEY KUBECONFIG
		API_KEY OPENAI_API_KEY ANTHROPIC_API_KEY HF_TOKEN GITHUB_TOKEN TOKEN CLIENT_SECRET STRIPE_SECRET_KEY SECRET_KEY_BASE
		PASSWORD GPG_PASSPHRASE SSH_PRIVATE_KEY SSH_AUTH_SOCK GLOVEBOX_API_KEY GLOVEBOX_SERVER
		GLOVEBOX_BRIDGE_SOCKET GLOVEBOX_BRIDGE_TOKEN`)
	ordinary = strings.Fields(`TZ CI KEY GPG_KEY OLDPWD MAX_TOKENS TOKENIZERS_PARALLELISM LAWS_DIR PYTHONPATH BASE_URL HOME PATH`)
)

func TestACredentialIsRefusedByName(t *testing.T) {
	b := NewBuilder("LOGIN")
	for _, name := range slices.Concat(credentials, ordinary, []string{"LOGIN"}) {
		for _, err := range []error{b.Pass(name, always("canary")), b.CheckCaller(map[string]string{name: "canary"})} {
			if slices.Contains(ordinary, name) {
				if err != nil {
					t.Errorf("%s was refused: %v", name, err)
				}
			} else if !errors.Is(err, sandbox.ErrRejected) || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "canary") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

func TestNoInputYieldsACredential(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := slices.Concat(credentials, ordinary, ordinary, ordinary)
	draw := func() string {
		name := []byte(names[random.IntN(len(names))])
		if at := random.IntN(2 * len(name)); at < len(name) {
			copy(name[at:], strings.ToLower(string(name[at:])))
		}
		// With "=", a name could smuggle in another.
		return string(name) + []string{"", "", "", "", "=", "=x", "\x00"}[random.IntN(7)]
	}
	var built int
	for range 2000 {
		b := NewBuilder()
		var image sandbox.Image
		for range random.IntN(6) {
			_ = b.Pass(draw(), always("x")) // Ignoring a refusal must be safe too.
			image.Environment = append(image.Environment, draw()+"=x")
		}
		caller := map[string]string{}
		for range random.IntN(3) {
			caller[draw()] = "x"
		}
		variables, err := b.Build("id", image, caller)
		if err != nil {
			continue
		}
		built++
		for name := range variables {
			seen := name[:strings.IndexAny(name+"=", "=\x00")]
			if slices.Contains(credentials, strings.ToUpper(seen)) {
				t.Fatalf("%q got in, from %q, %q or %q", name, image.Environment, b.passed, caller)
			}
		}
	}
	if built < 500 {
		t.Errorf("only %d environments were built", built)
	}
}

func TestPassDoesNotQuoteAMistakenValue(t *testing.T) {
	if err := NewBuilder().Pass("LOGIN=canary", always("x")); err == nil || strings.Contains(err.Error(), "canary") {
		t.Errorf("got %v", err)
	}
}

func TestReadList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "names")
	for text, want := range map[string]string{
		"# Names.\nA\n\n  B # Why.\n":       "[A B] <nil>",
		"\ufeffA\r\nB":                      "[A B] <nil>",
		"# Names.\rA\rB\r":                  "[A B] <nil>",
		"":                                  "[] <nil>",
		"A\r\nB=canary\r\n":                 "[] line 2 of FILE is not one variable's name, in UTF-8",
		"A B":                               "[] line 1 of FILE is not one variable's name, in UTF-8",
		"\xff\xfeA\x00":                     "[] line 1 of FILE is not one variable's name, in UTF-8",
		strings.Repeat("A\n", maxListBytes): "[] FILE is over 64KiB",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := strings.ReplaceAll(fmt.Sprint(ReadList(path)), path, "FILE"); got != want {
			t.Errorf("%.40q: got %s, want %s", text, got, want)
		}
	}
}
