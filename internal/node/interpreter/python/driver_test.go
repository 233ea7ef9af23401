package python_test

import (
	"bufio"
	"encoding/json/v2"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/interpreter/python"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var program = flag.String("python", "python3", "the Python to test")

// executable sees through a version manager's shim, which is slow and needs its own HOME.
var executable = sync.OnceValues(func() (string, error) {
	path, err := exec.Command(*program, "-c", "import sys; print(sys.executable)").Output()
	return strings.TrimSpace(string(path)), err
})

// hung only turns a test that would never end into one that fails.
const hung = 2 * time.Minute

type request struct {
	ID    string            `json:"id"`
	Code  string            `json:"code"`
	Count int               `json:"count"`
	Env   map[string]string `json:"env,omitempty"`
}

type message struct {
	Type    string             `json:"type"`
	ID      string             `json:"id"`
	Display *sandbox.Display   `json:"display"`
	Error   *sandbox.CellError `json:"error"`
}

type outcome struct {
	Stdout, Stderr string
	Displays       []sandbox.Display
	Error          *sandbox.CellError
}

// value is the text of the main display.
func (o outcome) value() string {
	for _, display := range o.Displays {
		if display.Main {
			return display.Text
		}
	}
	return ""
}

// An interpreter is a real one. Its output goes to files, which show at any moment what has been flushed.
type interpreter struct {
	t              *testing.T
	home           string
	process        *exec.Cmd
	requests       io.WriteCloser
	messages       *bufio.Reader
	stdout, stderr *os.File
	// pipes names those of the requests and the messages, as /proc does.
	pipes []string
	// unsent goes out with the next request, so that the bootstrap and the first share a read.
	unsent []byte
	count  int
}

// start runs an interpreter in a new home, which holds the files.
func start(t *testing.T, files map[string]string) *interpreter {
	t.Helper()
	path, err := executable()
	must(t, err)
	in := &interpreter{t: t, home: t.TempDir(), unsent: python.Bootstrap()}
	for name, content := range files {
		in.writeFile(name, content)
	}

	argv := python.Argv(path)
	in.process = exec.Command(argv[0], argv[1:]...)
	in.process.Dir = in.home
	in.process.Env = []string{"HOME=" + in.home, "PATH=/usr/bin:/bin", "LC_ALL=C", "KEPT=original"}
	in.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in.process.Stdout, in.stdout = outputFile(t)
	in.process.Stderr, in.stderr = outputFile(t)
	stdin, requests := in.pipe()
	defer stdin.Close()
	messages, third := in.pipe()
	defer third.Close()
	in.requests, in.messages = requests, bufio.NewReader(messages)
	in.process.Stdin, in.process.ExtraFiles = stdin, []*os.File{third}

	must(t, in.process.Start())
	t.Cleanup(func() {
		if in.process.ProcessState == nil {
			_ = syscall.Kill(-in.process.Process.Pid, syscall.SIGKILL)
			_ = in.process.Wait()
		}
	})
	return in
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (in *interpreter) pipe() (reader, writer *os.File) {
	in.t.Helper()
	reader, writer, err := os.Pipe()
	must(in.t, err)
	for _, end := range []*os.File{reader, writer} {
		in.t.Cleanup(func() { end.Close() })
		must(in.t, end.SetDeadline(time.Now().Add(hung)))
	}
	info, err := reader.Stat()
	must(in.t, err)
	in.pipes = append(in.pipes, fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino))
	return reader, writer
}

func outputFile(t *testing.T) (writer, reader *os.File) {
	t.Helper()
	writer, err := os.OpenFile(filepath.Join(t.TempDir(), "output"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	t.Cleanup(func() { writer.Close() })
	reader, err = os.Open(writer.Name())
	must(t, err)
	t.Cleanup(func() { reader.Close() })
	return writer, reader
}

func (in *interpreter) writeFile(name, content string) {
	in.t.Helper()
	path := filepath.Join(in.home, name)
	must(in.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(in.t, os.WriteFile(path, []byte(content), 0o600))
}

func (in *interpreter) id() string { return fmt.Sprint("cell-", in.count) }

// begin returns once the cell can be interrupted.
func (in *interpreter) begin(code string, env map[string]string) {
	in.t.Helper()
	in.count++
	line, err := json.Marshal(request{in.id(), code, in.count, env})
	must(in.t, err)
	_, err = in.requests.Write(append(append(in.unsent, line...), '\n'))
	must(in.t, err)
	in.unsent = nil
	in.expect("began")
}

// next reads a message of the current cell, as strictly as the node does.
func (in *interpreter) next() message {
	in.t.Helper()
	line, err := in.messages.ReadBytes('\n')
	if err != nil {
		in.t.Fatalf("reading a message: %v; stderr: %s", err, in.unread(in.stderr))
	}
	var got message
	if err := json.Unmarshal(line, &got, json.RejectUnknownMembers(true)); err != nil || got.ID != in.id() {
		in.t.Fatalf("want a message of %s, got %.300s: %v", in.id(), line, err)
	}
	return got
}

func (in *interpreter) expect(kind string) {
	in.t.Helper()
	if got := in.next(); got.Type != kind {
		in.t.Fatalf("got a message of type %s (error %+v), want %s", got.Type, got.Error, kind)
	}
}

func (in *interpreter) finish() outcome {
	in.t.Helper()
	var displays []sandbox.Display
	for {
		switch got := in.next(); got.Type {
		case "display":
			displays = append(displays, *got.Display)
		case "ended":
			return outcome{in.unread(in.stdout), in.unread(in.stderr), displays, got.Error}
		default:
			in.t.Fatalf("got a message of type %s within a cell", got.Type)
		}
	}
}

func (in *interpreter) run(code string) outcome {
	in.t.Helper()
	in.begin(code, nil)
	return in.finish()
}

// check runs a cell that must end well, with that value.
func (in *interpreter) check(code, want string) {
	in.t.Helper()
	if got := in.run(code); got.Error != nil || got.value() != want {
		in.t.Fatalf("%s\ngave %.300q, error %+v, stderr %q; want %q", code, got.value(), got.Error, got.Stderr, want)
	}
}

func (in *interpreter) unread(output *os.File) string {
	in.t.Helper()
	text, err := io.ReadAll(output)
	must(in.t, err)
	return string(text)
}

func (in *interpreter) interrupt() {
	in.t.Helper()
	must(in.t, syscall.Kill(-in.process.Process.Pid, syscall.SIGINT))
}
