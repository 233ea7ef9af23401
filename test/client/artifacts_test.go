//go:build linux

package client_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/client"
)

func (w *world) testArtifacts(t *testing.T) {
	ctx, content := t.Context(), strings.Repeat("caf\xe9\r\n", 50_000)
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	id := func(a *client.Artifact) string { return a.ID }

	fails(t, errorOf(w.UploadArtifact(ctx, strings.NewReader("other"), client.UploadOptions{SHA256: digest})), client.ErrArtifactIntegrity)
	upload := must(w.UploadArtifact(ctx, strings.NewReader(content), client.UploadOptions{Filename: "in.csv", SHA256: digest}))(t)
	equal(t, "the upload", upload.ArtifactRef, client.ArtifactRef{ID: upload.ID, SHA256: digest, SizeBytes: int64(len(content)), MediaType: "text/csv"})
	claimed := must(w.ClaimArtifact(ctx, upload.ID, "artifacts"))(t)
	equal(t, "claimed, and for good", claimed.Claimed && claimed.ExpiresAt.IsZero() && !upload.ExpiresAt.IsZero(), true)

	chat := w.Conversation("artifacts")
	equal(t, "the default path", must(chat.Import(ctx, upload.ID, ""))(t).Path, "in.csv")
	info := must(chat.Get(ctx))(t)
	box := w.Sandbox(info.ID)
	equal(t, "the imported digest", must(box.Import(ctx, upload.ID, "a/copy"))(t).SHA256, digest)

	first := must(chat.Export(ctx, "in.csv", client.ExportOptions{}))(t)
	second := must(box.Export(ctx, "a/copy", client.ExportOptions{Filename: "out.txt", MediaType: "text/plain; charset=latin1"}))(t)
	equal(t, "the run's artifacts", each(t, w.Artifacts(ctx, client.ArtifactFilter{RunID: info.RunID}), id), []string{first.ID, second.ID})
	equal(t, "the uploads", each(t, w.Artifacts(ctx, client.ArtifactFilter{ConversationID: "artifacts", Origin: "UPLOAD"}), id), []string{upload.ID})

	succeed(t, w.DeleteConversation(ctx, "artifacts"))
	fails(t, errorOf(w.Artifact(ctx, upload.ID)), client.ErrNotFound)
	var read strings.Builder
	found := must(w.ReadArtifact(ctx, second.ID, &read))(t)
	equal(t, "the content", read.String(), content)
	equal(t, "the export", []string{found.Filename, found.MediaType, found.Origin, found.Trust, found.SandboxID},
		[]string{"out.txt", "text/plain; charset=latin1", "SANDBOX_EXPORT", "EXTERNAL_UNTRUSTED", info.ID})
	succeed(t, w.DeleteArtifact(ctx, second.ID))
	fails(t, w.DeleteArtifact(ctx, second.ID), client.ErrNotFound)
}
