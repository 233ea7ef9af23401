//go:build linux

package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/client"
)

func sandboxID(info *client.SandboxInfo) string { return info.ID }
func eventID(event *client.Event) string        { return event.ID }

func (w *world) testSandboxes(t *testing.T) {
	ctx, labels := t.Context(), map[string]string{"team": "a=b&c"}
	info := must(w.CreateSandbox(ctx, client.SandboxSpec{Labels: labels}))(t)
	equal(t, "the sandbox", []any{info.State, info.Labels, info.IdleTimeout}, []any{"running", labels, 15 * time.Minute})
	equal(t, "the list", each(t, w.Sandboxes(ctx, labels), sandboxID), []string{info.ID})
	equal(t, "another label's list", each(t, w.Sandboxes(ctx, map[string]string{"team": "a"}), sandboxID), nil)
	box := w.Sandbox(info.ID)
	useFiles(t, box)
	useCommands(t, box)

	// More than a page.
	for i := range 110 {
		must(box.WriteFile(ctx, fmt.Sprint("many/", i), strings.NewReader(""), 0o644))(t)
	}
	oldest := each(t, box.Events(ctx, client.EventQuery{}), eventID)
	newest := each(t, box.Events(ctx, client.EventQuery{NewestFirst: true}), eventID)
	if slices.Reverse(newest); len(oldest) < 110 || !slices.Equal(oldest, newest) {
		t.Fatalf("the events are %v and, from the other end, %v", oldest, newest)
	}
	equal(t, "the events after one", each(t, w.Events(ctx, client.EventQuery{After: oldest[100]}), eventID), oldest[101:])

	succeed(t, box.Destroy(ctx))
	succeed(t, box.Destroy(ctx))
	equal(t, "the reason", must(box.Get(ctx))(t).EndReason, "destroyed")
	fails(t, errorOf(box.Run(ctx, client.Command{Shell: "true"})), client.ErrSandboxGone)
}

func (w *world) testConversations(t *testing.T) {
	ctx, ada := t.Context(), w.ActingFor("ada")
	box := ada.Conversation("chat:1").WithConfiguration("interactive")
	useFiles(t, box)
	useCommands(t, box)
	info := must(box.Get(ctx))(t)
	equal(t, "the sandbox", []string{info.Owner, info.ConfigurationID, info.ConversationID}, []string{"ada", "interactive", "chat:1"})
	fails(t, errorOf(w.ActingFor("bob").Conversation("chat:1").Get(ctx)), client.ErrNotFound)
	types := each(t, box.Events(ctx, client.EventQuery{Type: "command.started"}), func(e *client.Event) string { return e.Type })
	equal(t, "the events", slices.Compact(types), []string{"command.started"})

	succeed(t, box.Destroy(ctx))
	equal(t, "what was lost", must(box.Run(ctx, client.Command{Shell: "true"}))(t).Reset, "workspace")
	succeed(t, ada.DeleteConversation(ctx, "chat:1"))
	fails(t, errorOf(box.Get(ctx)), client.ErrNotFound)
}

func useFiles(t *testing.T, box *client.Sandbox) {
	const odd = "d/a b&\xff"
	ctx, content, local := t.Context(), bytes.Repeat([]byte("\x00\xff\r\n"), 1<<18), filepath.Join(t.TempDir(), "f")
	succeed(t, os.WriteFile(local, append([]byte("skip"), content...), 0o600))
	file := must(os.Open(local))(t)
	must(file.Seek(4, io.SeekStart))(t)
	succeed(t, box.Mkdir(ctx, "d/e"))
	written := must(box.WriteFile(ctx, "/workspace/"+odd, file, 0o755))(t)
	succeed(t, file.Close())
	equal(t, "the upload", []any{written.Path, written.Executable, written.SHA256}, []any{odd, true, fmt.Sprintf("%x", sha256.Sum256(content))})
	download := must(box.Open(ctx, odd))(t)
	if usage := must(box.Usage(ctx))(t); usage.WorkspaceBytes < int64(len(content)) || usage.Inodes < 3 || usage.MeasuredAt.IsZero() {
		t.Errorf("the usage is %+v", usage)
	}
	equal(t, "the download is the upload", bytes.Equal(must(io.ReadAll(download))(t), content), true)
	succeed(t, download.Close())

	broken := errors.New("the disk broke")
	fails(t, errorOf(box.WriteFile(ctx, "d/half", io.MultiReader(bytes.NewReader(content), iotest.ErrReader(broken)), 0o644)), broken)
	fails(t, errorOf(box.ReadFile(ctx, "d/half")), client.ErrNotFound)
	fails(t, errorOf(box.ReadFile(ctx, "../x")), client.ErrWorkspaceEscape)
	must(box.WriteFile(ctx, "d/e/empty", strings.NewReader(""), 0o644))(t)
	equal(t, "an empty file", string(must(box.ReadFile(ctx, "d/e/empty"))(t)), "")

	succeed(t, box.Symlink(ctx, "empty", "d/e/link"))
	var listed []string
	for _, entry := range must(box.ListAll(ctx, "d"))(t) {
		listed = append(listed, entry.Kind+" "+entry.Path)
	}
	equal(t, "the listing", listed, []string{"file " + odd, "directory d/e", "file d/e/empty", "symlink d/e/link"})
	equal(t, "the entries at the top", len(must(box.List(ctx, "."))(t)), 1)
	succeed(t, box.Remove(ctx, "d/e"))
	fails(t, errorOf(box.List(ctx, "d/e")), client.ErrNotFound)
}

func useCommands(t *testing.T, box *client.Sandbox) {
	once := client.Command{Shell: "echo $RANDOM$RANDOM$A$B", Env: map[string]string{"A": "a", "B": "b", "C": "", "D": "", "E": ""}, IdempotencyKey: rand.Text()}
	equal(t, "a repeat", must(box.Run(t.Context(), once))(t).JSON(), must(box.Run(t.Context(), once))(t).JSON())

	ctx := t.Context()
	var stdout, stderr strings.Builder
	result := must(box.Run(ctx, client.Command{
		Args: []string{"sh", "-c", `cat; printf "$V\376" >&2; printf x > "$(printf '\375')"; exit 3`}, Dir: "d", Env: map[string]string{"V": "é"},
		Stdin: []byte("a\xff"), Timeout: 9500 * time.Millisecond, Stdout: &stdout, Stderr: &stderr,
	}))(t)
	equal(t, "the result", []any{result.ExitCode, result.Timeout, result.Stdout, result.Stderr}, []any{3, 10 * time.Second, "a\xff", "é\xfe"})
	equal(t, "the streams", []string{stdout.String(), stderr.String()}, []string{"a\xff", "é\xfe"})
	equal(t, "the changes", result.FilesChanged, []client.FileChange{{Path: "d/\xfd", Change: "CREATED", Kind: "file", SizeBytes: 1, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("x")))}})
	equal(t, "the result, read again", string(must(box.Result(ctx, result.CommandID))(t).JSON()), string(result.JSON()))
	stdout.Reset()
	equal(t, "the result, by attaching", []any{must(box.Attach(ctx, result.CommandID, &stdout, nil))(t).ExitCode, stdout.String()}, []any{3, "a\xff"})
	equal(t, "Python's output", must(box.Run(ctx, client.Command{Python: "print(6 * 7)"}))(t).Stdout, "42\n")

	refusal, _ := errors.AsType[*client.Error](errorOf(box.Run(ctx, client.Command{Shell: "true", Timeout: -1})))
	if refusal == nil || refusal.Code != client.ErrInvalidCommand || refusal.Status != 422 || refusal.Details["field"] != "timeout_seconds" || refusal.RequestID == "" {
		t.Errorf("the refusal is %#v", refusal)
	}

	// The three ways to stop a command, each taken when it first prints.
	var id string
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	for want, interrupt := range map[error]func() error{
		nil:              func() error { return errorOf(box.Cancel(ctx, id)) },
		context.Canceled: func() error { stop(); return nil },
		io.ErrClosedPipe: func() error { return io.ErrClosedPipe },
	} {
		running := ctx
		if errors.Is(want, context.Canceled) {
			running = stopping
		}
		result, err := box.Run(running, client.Command{
			Shell: "echo begun; sleep 20", Started: func(commandID string) { id = commandID },
			Stdout: iofunc.Writer(func(data []byte) (int, error) {
				fails(t, errorOf(box.Result(ctx, id)), client.ErrRunning)
				return len(data), interrupt()
			}),
		})
		if fails(t, err, want); result == nil || result.KilledBy != "CANCELLED" || result.ExitCode != -1 || result.Stdout != "begun\n" {
			t.Errorf("with the error %v, the result is %+v", want, result)
		}
	}
}

func (w *world) testLeases(t *testing.T) {
	ctx, deadline := t.Context(), time.Now().Add(time.Hour).Truncate(time.Second)
	old := must(w.ClaimLease(ctx, "run-1", client.LeaseSpec{}))(t)
	lease := must(w.ClaimLease(ctx, "run-1", client.LeaseSpec{TTL: time.Minute, Deadline: deadline}))(t)
	equal(t, "the lease", []any{lease.Epoch, lease.TTL, lease.Deadline.Equal(deadline)}, []any{old.Epoch + 1, time.Minute, true})
	fails(t, errorOf(w.RenewLease(ctx, old)), client.ErrStaleLease)
	info := must(w.CreateSandbox(ctx, client.SandboxSpec{RunID: lease.RunID, LeaseEpoch: lease.Epoch}))(t)
	renewed := must(w.RenewLease(ctx, lease))(t)
	if !renewed.ExpiresAt.After(lease.ExpiresAt) || !must(w.GetLease(ctx, "run-1"))(t).ExpiresAt.Equal(renewed.ExpiresAt) {
		t.Errorf("%+v was renewed as %+v", lease, renewed)
	}
	succeed(t, w.ReleaseLease(ctx, lease))
	succeed(t, w.ReleaseLease(ctx, lease))
	equal(t, "the reason", must(w.Sandbox(info.ID).Get(ctx))(t).EndReason, "lease_released")
}
