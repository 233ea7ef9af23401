//go:build linux

package crashes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// commandsPerJob is how many commands a soak runs in each of its short-lived sandboxes.
const commandsPerJob = 11

// soakSteps leave nothing alive for long.
var soakSteps = slices.Concat(slices.Repeat([]step{(*worker).runJob}, 12), []step{
	(*worker).appendLine, (*worker).appendLine, (*worker).upload, (*worker).uploadArtifact, (*worker).deleteArtifact,
	(*worker).workUnderLease, (*worker).editCatalog, (*worker).replaceConversation,
})

func digest[T ~string](content T) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// runJob is the whole life of a sandbox, beside a background process. Each command shows what all before it did.
func (w *worker) runJob(ctx context.Context) error {
	box, err := w.create(ctx, map[string]any{"configuration_id": "interactive"})
	if err != nil {
		return err
	}
	if w.random.IntN(8) == 0 {
		if _, err := w.send(ctx, "POST "+box+"/processes", `{"command": ["sleep", "600"]}`, http.StatusCreated, http.StatusGone); err != nil {
			return err
		}
	}
	var lines []string
	log := ""
	for range commandsPerJob {
		line := w.newName()
		result, err := w.execute(ctx, box, map[string]any{"command": []string{"sh", "-c", `echo "$0" >> log && while read -r line; do echo "$line"; done < log`, line}})
		if log = ""; err != nil {
			return err
		} else if result.Get("exit_code") != "0" {
			break
		}
		lines, log = append(lines, line), result.Get("stdout")
		if err := checkLog(log, lines); err != nil {
			return err
		}
	}
	if log != "" && w.random.IntN(3) == 0 {
		reply, err := w.send(ctx, "POST "+box+"/exports", `{"path": "log"}`, http.StatusCreated, http.StatusGone)
		if err != nil {
			return err
		} else if reply.Status == http.StatusCreated {
			w.artifacts[reply.Body.Get("artifact_id")] = digest(log)
		}
	}
	return w.delete(ctx, box)
}

func (w *worker) delete(ctx context.Context, box string) error {
	w.deleted = append(w.deleted, strings.TrimPrefix(box, "/v1/sandboxes/"))
	_, err := w.send(ctx, "DELETE "+box, nil, http.StatusNoContent)
	return err
}

func (w *worker) uploadArtifact(ctx context.Context) error {
	content := strings.Repeat(w.newName(), 1+w.random.IntN(50_000))
	reply, err := w.send(ctx, "POST /v1/artifacts", content, http.StatusCreated)
	w.artifacts[reply.Body.Get("artifact_id")] = digest(content)
	return err
}

func (w *worker) deleteArtifact(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(w.artifacts)) {
		if w.artifacts[id] != "" {
			w.artifacts[id] = ""
			_, err := w.send(ctx, "DELETE /v1/artifacts/"+id, nil, http.StatusNoContent)
			return err
		}
	}
	return nil
}

func (w *worker) checkArtifacts(ctx context.Context) error {
	for id, want := range w.artifacts {
		reply, err := w.send(ctx, "GET /v1/artifacts/"+id+"/content", nil, http.StatusOK, http.StatusNotFound)
		if err != nil {
			return err
		} else if found := reply.Status == http.StatusOK; found != (want != "") || found && digest(reply.Body) != want {
			return fmt.Errorf("the artifact %s should have the digest %q, and gives %d: %.200s", id, want, reply.Status, reply.Body)
		}
	}
	return nil
}
