//go:build linux

package cli

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// session is `glovebox sandbox shell` on a terminal, at which a test types.
type session struct {
	t             *testing.T
	cmd           *exec.Cmd
	keyboard, tty *os.File
	before        unix.Termios

	mu     sync.Mutex
	unseen string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openShell(t *testing.T, install *product.Installation, server string, args ...string) *session {
	t.Helper()
	s := &session{t: t, cmd: shellCommand(install, server, args...)}
	var err error
	s.keyboard, s.tty, err = pty.Open()
	check(t, err)
	s.resize(100, 30)
	s.before = s.modes()
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = s.tty, s.tty, s.tty
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, s.cmd.Start())
	t.Cleanup(func() {
		if s.cmd.ProcessState == nil {
			_, _ = s.cmd.Process.Kill(), s.cmd.Wait() // The test has failed already.
		}
		s.tty.Close()
		s.keyboard.Close()
	})
	go func() {
		for data := make([]byte, 4096); ; {
			count, err := s.keyboard.Read(data)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.unseen += string(data[:count])
			s.mu.Unlock()
		}
	}()
	return s
}

func shellCommand(install *product.Installation, server string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(install.Programs, "glovebox"), append([]string{"sandbox", "shell"}, args...)...)
	cmd.Env = []string{"GLOVEBOX_SERVER=" + server, "TERM=vt220"}
	return cmd
}

func (s *session) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.tty.Fd()), unix.TCGETS)
	check(s.t, err)
	return *modes
}

func (s *session) resize(columns, rows uint16) {
	check(s.t, pty.Setsize(s.keyboard, &pty.Winsize{Cols: columns, Rows: rows}))
}

// press waits for raw mode, before which this terminal would act on the keys itself.
func (s *session) press(keys string) {
	s.t.Helper()
	if !product.Eventually(func() bool { return s.modes().Lflag&(unix.ICANON|unix.ISIG|unix.ECHO) == 0 }) {
		s.expect("<raw mode>")
	}
	_, err := s.keyboard.WriteString(keys)
	check(s.t, err)
}

// expect waits for a text, and passes over all of the screen up to its end.
func (s *session) expect(text string) {
	s.t.Helper()
	var screen string
	if !product.Eventually(func() (found bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		var rest string
		if screen, rest, found = strings.Cut(s.unseen, text); found {
			s.unseen = rest
		}
		return found
	}) {
		s.t.Fatalf("%q never came, after %q", text, screen)
	}
}

func (s *session) wantExit(code int) {
	s.t.Helper()
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.t.Errorf("it ended with %v, want the code %d", err, code)
	}
	if after := s.modes(); after != s.before {
		s.t.Errorf("the terminal's modes were %+v, and are left as %+v", s.before, after)
	}
}

func TestShell(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := install.Serve(t, "limits: {memory_bytes: 512MiB, workspace_bytes: 256MiB}\n")
	box := server.Create(t, `{"configuration_id": "interactive"}`)
	open := func(t *testing.T, args ...string) *session { return openShell(t, install, server.URL, args...) }
	openBusy := func(t *testing.T, server string) *session {
		s := openShell(t, install, server, path.Base(box), "--", "sh", "-c", "echo begun; exec sleep 300")
		s.expect("begun")
		return s
	}
	wantNoneAlive := func(t *testing.T) {
		t.Helper()
		if list := server.Expect(t, http.StatusOK, "GET "+box+"/processes", nil); strings.Contains(string(list), `"running"`) {
			t.Errorf("a process is left: %s", list)
		}
	}

	t.Run("a login shell in a sandbox of its own", func(t *testing.T) {
		s := open(t)
		s.press("shopt -q login_shell && echo $TERM $(stty size) $PWD\r")
		s.expect("vt220 30 100 /workspace\r\n")
		s.press(`sh -c 'trap "stty size" WINCH; echo wait$((1))ng; while :; do sleep .05; done'` + "\r")
		s.expect("wait1ng")
		s.resize(61, 17)
		s.expect("17 61\r\n")
		s.press("\x03")
		s.press("echo code=$?; exit 7\r")
		s.expect("code=130")
		s.wantExit(7)
		server.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Has(t, "items.0.id", path.Base(box), "items.1", "<missing>")
	})
	t.Run("keys arrive whole and in order", func(t *testing.T) {
		var keys []string
		for i := range 2000 {
			keys = append(keys, fmt.Sprint(i, "\x03é\xff~\r"))
		}
		all := strings.Join(keys, "")
		s := open(t, "conversation/typing", "--configuration", "interactive", "--env", fmt.Sprint("SIZE=", len(all)), "--",
			"sh", "-c", "stty raw -echo; echo ready; head -c $SIZE | sha256sum")
		s.expect("ready")
		for _, key := range keys {
			s.press(key)
		}
		s.expect(fmt.Sprintf("%x", sha256.Sum256([]byte(all))))
		s.wantExit(0)
	})
	for signal, code := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGHUP: 129, syscall.SIGQUIT: 125} {
		t.Run(signal.String(), func(t *testing.T) {
			s := openBusy(t, server.URL)
			check(t, s.cmd.Process.Signal(signal))
			s.wantExit(code)
			wantNoneAlive(t)
		})
	}
	t.Run("the way out", func(t *testing.T) {
		s := openBusy(t, server.URL)
		s.press("\r~.")
		s.wantExit(125)
		wantNoneAlive(t)
	})
	t.Run("the way out of a server that hangs", func(t *testing.T) {
		var hung atomic.Bool
		target, err := url.Parse(server.URL)
		check(t, err)
		forward, over := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}, make(chan struct{})
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hung.Load() {
				<-over
				return
			}
			forward.ServeHTTP(w, r)
		}))
		defer proxy.Close()
		defer close(over)
		s := openBusy(t, proxy.URL)
		hung.Store(true)
		for _, key := range []string{"x", "\x03", "\r", "~", "."} {
			s.press(key)
		}
		s.expect("can't kill the process")
		s.wantExit(125)
	})
	t.Run("a kill from elsewhere", func(t *testing.T) {
		s := openBusy(t, server.URL)
		server.Expect(t, http.StatusOK, "POST "+box+"/tools/sandbox.stop_process", `{"all": true}`)
		s.expect("killed (CANCELLED)")
		s.wantExit(137)
	})
	t.Run("a policy that takes no variables", func(t *testing.T) {
		server.Expect(t, http.StatusOK, "POST /v1/apply",
			"{kind: Policy, name: bare, process: {background: true}, environment: {allow_caller: false}}\n---\n{kind: Configuration, name: bare, class: default, policy: bare}\n")
		open(t, "--configuration", "bare", "--", "sh", "-c", "exit 3").wantExit(3)
	})
	t.Run("refusals", func(t *testing.T) {
		for text, args := range map[string][]string{
			`use the configuration "interactive"`: {"conversation/plain"},
			"a program must come after --":        {path.Base(box), "python3"},
			"there is no sandbox":                 {"other"},
		} {
			s := open(t, args...)
			s.expect(text)
			s.wantExit(125)
		}
		if outcome := product.Finish(t, shellCommand(install, server.URL)); outcome.ExitCode != 125 || !strings.Contains(outcome.Stderr, "stdin is not a terminal") {
			t.Errorf("without a terminal: %+v", outcome)
		}
	})
}
