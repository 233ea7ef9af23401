// Package artifact defines the files that outlive a sandbox: their metadata, and
// the [Store] that holds their bytes. Each store is a package beneath this one.
package artifact

import (
	"context"
	"io"
	"time"
)

// Ref is all of an artifact that travels in a result.
type Ref struct {
	ID        string `json:"artifact_id"`
	SHA256    string `json:"sha256"`
	SizeBytes int64  `json:"size_bytes"`
	MediaType string `json:"media_type"`
}

// Artifact is an artifact's metadata.
type Artifact struct {
	Ref
	Tenant, Owner string
	// These say where it came from, as far as they apply.
	RunID, SandboxID, ConversationID string
	Origin                           Origin
	// Filename is stored as it was given. Sanitize it on the way out.
	Filename  string
	Trust     Trust
	CreatedAt time.Time
	// ExpiresAt is zero for one that lasts until it, or its conversation, is deleted.
	ExpiresAt time.Time
}

// Origin says how an artifact came to be. The values are public.
type Origin string

// The origins.
const (
	SandboxExport    Origin = "SANDBOX_EXPORT"
	ToolOutput       Origin = "TOOL_OUTPUT"
	ModelOutput      Origin = "MODEL_OUTPUT"
	Upload           Origin = "UPLOAD"
	TrajectoryExport Origin = "TRAJECTORY_EXPORT"
	KnowledgeSource  Origin = "KNOWLEDGE_SOURCE"
)

// Trust says whether a model may take content for anything but data. The values are public.
type Trust string

// The labels.
const (
	// Untrusted content may have been written by anyone, to mislead its reader.
	Untrusted Trust = "EXTERNAL_UNTRUSTED"
	// Internal content is a tool's own report, or text that the model itself gave a tool.
	Internal Trust = "INTERNAL_TOOL"
)

// Draft is all that a tool may say about an artifact.
type Draft struct {
	Content  io.Reader
	Filename string
	// MediaType, if it is empty, is guessed from the name and the content.
	MediaType string
	// Trust can only lower that of the writer.
	Trust Trust
}

// A Writer stores one artifact. Whoever made it has fixed the artifact's id,
// tenant, run and origin, so writing again returns the first one.
type Writer interface {
	Write(ctx context.Context, draft Draft) (Ref, error)
}
