//go:build linux

package e2e

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// TestLinuxIsTheOracle runs each script on the host and in a sandbox with the
// host's /usr, and wants the same output from both.
func TestLinuxIsTheOracle(t *testing.T) {
	node := startHostNode(t)
	for name, script := range map[string]string{
		"multiprocessing": `python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs,[-4,-5]))'`,
		"threads and asyncio": `python3 -c '
import asyncio
async def main():
    p = await asyncio.create_subprocess_exec("echo", "hi", stdout=asyncio.subprocess.PIPE)
    print(await p.communicate(), await asyncio.to_thread(sum, [1, 2]))
asyncio.run(main())'`,
		"sqlite": `python3 -c 'import sqlite3; d=sqlite3.connect("x.db"); print(d.execute("pragma journal_mode=wal").fetchall()); d.execute("create table t(x)"); d.commit()'`,
		"loopback and Unix sockets": `python3 -c '
import socket
for family, address in ((socket.AF_INET, ("localhost", 0)), (socket.AF_UNIX, "s")):
    s = socket.socket(family); s.bind(address); s.listen()
    c = socket.socket(family); c.connect(s.getsockname()); c.send(b"hi"); print(s.accept()[0].recv(2))'`,
		"a terminal":      `python3 -c 'import os; m, s = os.openpty(); os.write(s, b"a\n"); print(os.read(m, 9), os.isatty(s))'`,
		"a compiler":      `echo 'int main(void) { return 7; }' > a.c && cc a.c && ./a.out; echo $?`,
		"git":             `git init -q . && echo x > f && git add f && git -c user.name=t -c user.email=t@example.com commit -qm m && git ls-tree HEAD`,
		"files":           `echo x > f; ln f g; ln -s f l; chmod 640 f; touch -d @1000 f; stat -c '%a %h %Y %F' f; cat l; flock f echo locked`,
		"a FIFO":          `mkfifo p; echo through > p & cat p; wait`,
		"SIGPIPE":         `(yes; echo $? >&2) 2> status | head -1; cat status`,
		"text":            `printf 'é表' | wc -m; umask`,
		"CA certificates": `test -s /etc/ssl/certs/ca-certificates.crt && python3 -c 'import ssl; print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 0)'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			native := exec.Command("sh", "-c", "umask 022; "+script)
			native.Dir = t.TempDir()
			native.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "HOME=" + native.Dir}
			want := product.Finish(t, native)
			if want.ExitCode != 0 || want.Stdout == "" {
				t.Fatalf("on the host: %+v", want)
			}
			wantExit(t, node.NewSandbox(t).Shell(t, script), 0, want.Stdout)
		})
	}
}

func TestASandboxSeesItsOwnSizeAndTheHostsClock(t *testing.T) {
	box := startHostNode(t).NewSandbox(t, func(s *sandbox.Spec) { s.Limits.CPUMillicores = 500 })
	wantExit(t, box.Shell(t, "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo"), 0, "2\n262144\n")

	before := time.Now().Unix()
	inside, err := strconv.ParseInt(strings.TrimSpace(box.Output(t, "date", "+%s")), 10, 64)
	must(t, err)
	if after := time.Now().Unix(); inside < before-1 || inside > after+1 {
		t.Errorf("the sandbox's clock says %d, and the host's %d to %d", inside, before, after)
	}
}

func TestAnImageBringsItsPathAndGetsAHome(t *testing.T) {
	install, images := product.Install(t), registry.Start(t)
	pushed := images.Push(t, "tools:1", registry.Image(t, []string{"PATH=/opt/t/bin:.:/workspace/bin:/usr/bin", "FLAVOUR=plain"},
		registry.TarballLayer(t, testimage.Tarball(t)),
		registry.Layer(t, map[string]string{
			"opt/t/bin/hello": "#!/bin/sh\necho hello $FLAVOUR $PATH\n",
			"home/node/notes": "kept\n",
			"home/user/notes": "replaced\n",
			"etc/passwd":      "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n",
		})))
	if pulled := install.Glovebox(t, "image", "pull", pushed.Ref); pulled.ExitCode != 0 {
		t.Fatalf("%+v", pulled)
	}
	wantOutcome(t, install.Glovebox(t, "run", "--image", pushed.Ref, "--", "hello"), 0, "hello plain /opt/t/bin:/usr/bin\n", "")
	homes := install.Glovebox(t, "run", "--image", pushed.Ref, "--", "sh", "-c", "echo ours > notes; cat /home/node/notes /home/user/notes")
	wantOutcome(t, homes, 0, "kept\nours\n", "")
	for _, image := range []string{pushed.Ref, "host"} {
		home := install.Glovebox(t, "run", "--image", image, "--", "python3", "-c", `import os,pwd; print(pwd.getpwuid(os.getuid()).pw_dir, os.environ["HOME"])`)
		wantOutcome(t, home, 0, "/workspace /workspace\n", "")
	}
}

// TestHomeUserLeadsToTheWorkspace is for programs that were written for E2B.
func TestHomeUserLeadsToTheWorkspace(t *testing.T) {
	box := startHostNode(t).NewSandbox(t)
	wantExit(t, box.Shell(t, "echo x > /home/user/f; cat f; cd -P /home/user; pwd; touch /home/f || echo read-only"), 0, "x\n/workspace\nread-only\n")
}

func TestTheSyscallFilterFollowsThePolicy(t *testing.T) {
	node := startHostNode(t)
	const probe = `
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
def verdict(result): return "denied" if result == -1 and ctypes.get_errno() == errno.EPERM else "allowed"
PTRACE_PEEKDATA = 2
print(verdict(libc.ptrace(PTRACE_PEEKDATA, 999999, 0, 0)), verdict(libc.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)), verdict(libc.mkdir(b"/tmp/d", 0)))`
	for want, change := range map[string]func(*sandbox.SyscallFilter){
		"denied allowed allowed\n":  func(*sandbox.SyscallFilter) {},
		"allowed allowed allowed\n": func(f *sandbox.SyscallFilter) { f.Exceptions = map[string]sandbox.Verdict{"ptrace": sandbox.Allow} },
		"denied denied allowed\n":   func(f *sandbox.SyscallFilter) { f.Groups = []string{"core", "files"} },
		"denied allowed denied\n": func(f *sandbox.SyscallFilter) {
			f.Exceptions = map[string]sandbox.Verdict{"mkdir": sandbox.Deny, "mkdirat": sandbox.Deny}
		},
	} {
		box := node.NewSandbox(t, func(s *sandbox.Spec) { change(&s.Filter) })
		wantExit(t, box.Execute(t, product.Command("python3", "-c", probe)), 0, want)
	}
}
