//go:build linux

package crashes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// worker is one user's program. It shares no resource with the others, so it knows
// exactly what should be there.
type worker struct {
	client
	name   string
	random *rand.Rand
	// steps are what it picks from, once it has a conversation.
	steps []step
	// serial makes names unique.
	serial int

	// The rest is what has been acknowledged.
	sandboxes      []string
	deleted        []string
	epoch          int
	revision       int
	configurations []configuration
	conversation   conversation
	events         []event
	// artifacts holds the digest of each, or nothing once it is deleted.
	artifacts map[string]string
}

type configuration struct{ id, policy, policyDigest, etag string }

// conversation has a persistent workspace, once it has a path.
type conversation struct {
	path string
	// files holds the content of each upload, by its name.
	files map[string]string
	// lines are those of the commands that succeeded.
	lines []string
}

// event is an audit event that must be there, with the value of one of its details.
type event struct{ kind, detail, value string }

func (w *worker) newName() string {
	w.serial++
	return fmt.Sprint(w.name, "-", w.serial)
}

type step func(*worker, context.Context) error

// briefSteps suit a short run, as some of them leave sandboxes alive.
var briefSteps = slices.Concat(
	slices.Repeat([]step{(*worker).appendLine}, 5), slices.Repeat([]step{(*worker).upload}, 3),
	slices.Repeat([]step{(*worker).replaceSandbox, (*worker).workUnderLease, (*worker).editCatalog}, 2), []step{(*worker).replaceConversation})

func (w *worker) step(ctx context.Context) error {
	if w.conversation.path == "" {
		return w.beginConversation(ctx)
	}
	return w.steps[w.random.IntN(len(w.steps))](w, ctx)
}

// execute returns a command's result, or nothing if its sandbox has gone, when it may or may not have run.
func (w *worker) execute(ctx context.Context, path string, command map[string]any) (product.Document, error) {
	reply, err := w.send(ctx, "POST "+path+"/commands", command, http.StatusOK, http.StatusGone)
	if err != nil || reply.Status == http.StatusGone {
		return "", err
	}
	id := reply.Body.Get("command_id")
	w.events = append(w.events, event{"command.started", "command_id", id}, event{"command.finished", "command_id", id})
	w.tally.commands.Add(1)
	return reply.Body, nil
}

// run reports whether a script succeeded.
func (w *worker) run(ctx context.Context, path, script string) (succeeded bool, _ error) {
	result, err := w.execute(ctx, path, map[string]any{"shell": script})
	return result.Get("exit_code") == "0", err
}

// appendLine lingers after its effect, which is when a kill could get it repeated.
func (w *worker) appendLine(ctx context.Context) error {
	line := w.newName()
	succeeded, err := w.run(ctx, w.conversation.path, fmt.Sprintf("echo %s >> log && sleep 0.%03d", line, w.random.IntN(300)))
	if succeeded {
		w.conversation.lines = append(w.conversation.lines, line)
	}
	return err
}

func (w *worker) upload(ctx context.Context) error {
	name := w.newName()
	content := strings.Repeat(name, 1+w.random.IntN(50_000))
	_, err := w.send(ctx, "PUT "+w.conversation.path+"/files?configuration_id=assistant&path="+name, content, http.StatusOK)
	w.conversation.files[name] = content
	w.events = append(w.events, event{"file.written", "sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(content)))})
	return err
}

func (w *worker) beginConversation(ctx context.Context) error {
	w.conversation = conversation{path: "/v1/conversations/" + w.newName(), files: map[string]string{}}
	return w.upload(ctx)
}

func (w *worker) replaceConversation(ctx context.Context) error {
	if err := w.endConversation(ctx); err != nil {
		return err
	}
	return w.beginConversation(ctx)
}

func (w *worker) endConversation(ctx context.Context) error {
	if err := w.checkConversation(ctx); err != nil {
		return err
	}
	_, err := w.send(ctx, "DELETE "+w.conversation.path, nil, http.StatusNoContent)
	return err
}

func (w *worker) checkConversation(ctx context.Context) error {
	c := w.conversation
	for name, content := range c.files {
		if reply, err := w.send(ctx, "GET "+c.path+"/files?path="+name, nil, http.StatusOK); err != nil {
			return err
		} else if string(reply.Body) != content {
			return fmt.Errorf("the file %s came back changed, with %d bytes of %d", name, len(reply.Body), len(content))
		}
	}
	reply, err := w.send(ctx, "GET "+c.path+"/files?path=log", nil, http.StatusOK, http.StatusNotFound)
	if err != nil {
		return err
	}
	return checkLog(string(reply.Body), c.lines)
}

// checkLog finds each acknowledged line, and no line twice.
func checkLog(log string, acknowledged []string) error {
	counts := map[string]int{}
	for line := range strings.Lines(log) {
		if counts[line]++; counts[line] > 1 {
			return fmt.Errorf("the command that writes %q ran twice", line)
		}
	}
	if lost := slices.IndexFunc(acknowledged, func(line string) bool { return counts[line+"\n"] == 0 }); lost >= 0 {
		return fmt.Errorf("the line %s was acknowledged, and the log is %q", acknowledged[lost], log)
	}
	return nil
}

func (w *worker) create(ctx context.Context, request map[string]any) (path string, _ error) {
	reply, err := w.send(ctx, "POST /v1/sandboxes", request, http.StatusCreated)
	w.sandboxes = append(w.sandboxes, reply.Body.Get("id"))
	w.tally.sandboxes.Add(1)
	return "/v1/sandboxes/" + reply.Body.Get("id"), err
}

// replaceSandbox creates one, and deletes the one before.
func (w *worker) replaceSandbox(ctx context.Context) error {
	if _, err := w.create(ctx, map[string]any{"labels": map[string]string{"worker": w.name}}); err != nil || len(w.sandboxes) == 1 {
		return err
	}
	previous := w.sandboxes[len(w.sandboxes)-2]
	w.deleted = append(w.deleted, previous)
	_, err := w.send(ctx, "DELETE /v1/sandboxes/"+previous, nil, http.StatusNoContent)
	return err
}

// workUnderLease releases its lease, or leaves it for the next claim to fence.
func (w *worker) workUnderLease(ctx context.Context) error {
	lease := "/v1/runs/" + w.name + "/lease"
	reply, err := w.send(ctx, "POST "+lease, `{"ttl_seconds": 600}`, http.StatusCreated)
	if w.epoch++; err != nil || reply.Body.Get("lease_epoch") != strconv.Itoa(w.epoch) {
		return cmp.Or(err, fmt.Errorf("claim number %d got %s", w.epoch, reply.Body))
	}
	box, err := w.create(ctx, map[string]any{"run_id": w.name, "lease_epoch": w.epoch})
	if err != nil {
		return err
	}
	if _, err := w.run(ctx, box, "sleep 0.1"); err != nil || w.random.IntN(2) == 0 {
		return err
	}
	w.deleted = append(w.deleted, w.sandboxes[len(w.sandboxes)-1])
	_, err = w.send(ctx, fmt.Sprint("DELETE ", lease, "?lease_epoch=", w.epoch), nil, http.StatusNoContent)
	return err
}

// editCatalog adds a policy's revision with a configuration, and may delete the oldest pair.
func (w *worker) editCatalog(ctx context.Context) error {
	w.revision++
	spec := map[string]any{"name": w.name, "filesystem": map[string]int{"upload_bytes": 1<<20 + w.revision}}
	policy, err := w.send(ctx, "POST /v1/policies", spec, http.StatusCreated, http.StatusOK)
	if err != nil || policy.Body.Get("revision") != strconv.Itoa(w.revision) {
		return cmp.Or(err, fmt.Errorf("publication number %d got %s", w.revision, policy.Body))
	}
	added := configuration{id: w.newName(), policy: fmt.Sprint(w.name, "@", w.revision), policyDigest: policy.Body.Get("digest")}
	reply, err := w.send(ctx, "POST /v1/configurations", map[string]string{"id": added.id, "class": "default", "policy": added.policy}, http.StatusCreated)
	added.etag = reply.Body.Get("etag")
	if w.configurations = append(w.configurations, added); err != nil || w.random.IntN(3) > 0 {
		return err
	}
	oldest := w.configurations[0]
	w.configurations = w.configurations[1:]
	if _, err := w.send(ctx, "DELETE /v1/configurations/"+oldest.id, nil, http.StatusNoContent); err != nil {
		return err
	}
	_, err = w.send(ctx, "DELETE /v1/policies/"+oldest.policy, nil, http.StatusNoContent)
	return err
}
