package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"
)

// ArtifactRef names an artifact: a file that outlives its sandbox.
type ArtifactRef struct {
	ID string `json:"artifact_id"`
	// SHA256 is in hex.
	SHA256    string `json:"sha256"`
	SizeBytes int64  `json:"size_bytes"`
	MediaType string `json:"media_type"`
}

// Artifact describes an artifact.
type Artifact struct {
	record `json:"-"`
	ArtifactRef

	// Filename is as it was given, perhaps by hostile code. Sanitize it before it
	// goes near a path or a terminal.
	Filename string `json:"filename"`
	// Origin is SANDBOX_EXPORT, TOOL_OUTPUT, MODEL_OUTPUT, UPLOAD, TRAJECTORY_EXPORT or KNOWLEDGE_SOURCE.
	Origin string `json:"origin"`
	// Trust is EXTERNAL_UNTRUSTED or INTERNAL_TOOL.
	Trust          string `json:"trust"`
	Owner          string `json:"owner"`
	RunID          string `json:"run_id"`
	SandboxID      string `json:"sandbox_id"`
	ConversationID string `json:"conversation_id"`
	// Claimed reports whether it is deleted with its conversation.
	Claimed   bool      `json:"claimed"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is zero if it is claimed, or is a KNOWLEDGE_SOURCE.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Artifact describes the artifact with an id. One that has expired is [ErrNotFound].
func (c *Client) Artifact(ctx context.Context, id string) (*Artifact, error) {
	return fetch[Artifact](ctx, c, newRequest(http.MethodGet, "artifacts", id))
}

// ArtifactFilter narrows a list of artifacts, by each field that is set.
type ArtifactFilter struct {
	RunID          string
	ConversationID string
	Origin         string
}

// Artifacts lists artifacts, oldest first.
func (c *Client) Artifacts(ctx context.Context, filter ArtifactFilter) iter.Seq2[*Artifact, error] {
	return list[Artifact](ctx, c, newRequest(http.MethodGet, "artifacts").
		with("run_id", filter.RunID).with("conversation_id", filter.ConversationID).with("origin", filter.Origin))
}

// ReadArtifact streams an artifact to w, and carries on where a broken connection
// left off. It succeeds only if w has had the whole, with the artifact's SHA-256,
// so use nothing of it before then. Other bytes are [ErrArtifactIntegrity].
func (c *Client) ReadArtifact(ctx context.Context, id string, w io.Writer) (*Artifact, error) {
	found, err := c.Artifact(ctx, id)
	if err != nil {
		return nil, err
	}
	r, digest := newRequest(http.MethodGet, "artifacts", id, "content"), sha256.New()
	retrier := c.retrier(r)
	var received int64
	if err := retrier.do(ctx, func() error {
		if received > 0 {
			r.header.Set("Range", "bytes="+strconv.FormatInt(received, 10)+"-")
		}
		count, err := c.receive(ctx, r, io.MultiWriter(w, digest), received, found.SizeBytes)
		if received += count; count > 0 {
			retrier.failures = 0
		}
		return err
	}); err != nil {
		return nil, err
	}
	if hex.EncodeToString(digest.Sum(nil)) != found.SHA256 {
		return nil, &Error{Code: ErrArtifactIntegrity, Message: "the bytes that came don't have the artifact's SHA-256; download it again, and tell the operator if it goes on"}
	}
	return found, nil
}

// receive makes one attempt at the bytes between two offsets, and counts those that w took.
func (c *Client) receive(ctx context.Context, r request, w io.Writer, from, to int64) (int64, error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	// A proxy may drop the range.
	if response.StatusCode != http.StatusPartialContent {
		if _, err := io.CopyN(io.Discard, response.Body, from); err != nil {
			return 0, c.explain(ctx, err, true)
		}
	}
	body := &upload{reader: response.Body}
	count, err := io.Copy(w, io.LimitReader(body, to-from))
	switch {
	case count == to-from:
		return count, nil
	case err != nil && body.failure.Load() == nil:
		// It is the writer's, and a repeat wouldn't help.
		return count, err
	}
	return count, c.explain(ctx, cmp.Or(err, io.ErrUnexpectedEOF), true)
}

// UploadOptions describe an upload. Each may be left out.
type UploadOptions struct {
	Filename string
	// MediaType is by default a guess, from the filename and the content.
	MediaType string
	// Origin is UPLOAD (the default), MODEL_OUTPUT, TRAJECTORY_EXPORT or KNOWLEDGE_SOURCE.
	Origin string
	// RunID is for any origin but UPLOAD.
	RunID string
	// SHA256 is in hex. Content with another is [ErrArtifactIntegrity], and is not stored.
	SHA256 string
}

// UploadArtifact streams content to a new artifact. One of the origin UPLOAD
// expires within a day unless it is claimed. After an error, one read of content
// may still be under way.
func (c *Client) UploadArtifact(ctx context.Context, content io.Reader, options UploadOptions) (*Artifact, error) {
	r := newRequest(http.MethodPost, "artifacts").with("filename", options.Filename).with("media_type", options.MediaType).
		with("origin", options.Origin).with("run_id", options.RunID).with("sha256", options.SHA256)
	r.stream = content
	return fetch[Artifact](ctx, c, r)
}

// ClaimArtifact makes an artifact last until a conversation is deleted, which need not have begun.
func (c *Client) ClaimArtifact(ctx context.Context, id, conversationID string) (*Artifact, error) {
	return fetch[Artifact](ctx, c, newRequest(http.MethodPost, "artifacts", id, "claim").withJSON(map[string]string{"conversation_id": conversationID}))
}

// DeleteArtifact deletes an artifact, whether or not it is claimed.
func (c *Client) DeleteArtifact(ctx context.Context, id string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "artifacts", id).onlyOnce())
}

// ExportOptions describe an export. Each may be left out.
type ExportOptions struct {
	// Filename is by default the path's last part.
	Filename string `json:"filename,omitzero"`
	// MediaType is by default a guess, from the filename and the content.
	MediaType string `json:"media_type,omitzero"`
}

// Export copies a file to a new artifact. The bytes don't pass through the caller.
func (s *Sandbox) Export(ctx context.Context, path string, options ExportOptions) (*ArtifactRef, error) {
	return fetch[ArtifactRef](ctx, s.client, s.request(http.MethodPost, "exports").withJSON(struct {
		ExportOptions

		Path string `json:"path"`
	}{options, path}))
}

// Import copies an artifact to a file, which appears whole or not at all. A path
// that is empty or ends in a slash is a directory, in which the file gets the
// artifact's filename, sanitized.
func (s *Sandbox) Import(ctx context.Context, artifactID, path string) (*FileInfo, error) {
	body := map[string]string{"artifact_id": artifactID, "path": path, "configuration_id": s.configuration}
	return fetch[FileInfo](ctx, s.client, s.request(http.MethodPost, "imports").withJSON(body))
}
