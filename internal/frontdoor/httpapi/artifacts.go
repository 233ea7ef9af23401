package httpapi

import (
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	artifactsPath = "/v1/artifacts"
	artifactPath  = artifactsPath + "/{artifact_id}"
)

type artifactRecord struct {
	artifact.Ref
	Filename       string          `json:"filename" doc:"As it was given, so sanitize it before it goes near a path or a terminal."`
	Origin         artifact.Origin `json:"origin" doc:"SANDBOX_EXPORT, TOOL_OUTPUT, MODEL_OUTPUT, UPLOAD, TRAJECTORY_EXPORT or KNOWLEDGE_SOURCE."`
	Trust          artifact.Trust  `json:"trust" doc:"EXTERNAL_UNTRUSTED or INTERNAL_TOOL."`
	TenantID       string          `json:"tenant_id"`
	Owner          string          `json:"owner"`
	RunID          *string         `json:"run_id"`
	SandboxID      *string         `json:"sandbox_id"`
	ConversationID *string         `json:"conversation_id" doc:"The one that has claimed it, or else the one that it came from."`
	Claimed        bool            `json:"claimed" doc:"Whether it is deleted with that conversation."`
	CreatedAt      time.Time       `json:"created_at"`
	ExpiresAt      *time.Time      `json:"expires_at" doc:"Null if it is claimed, or is a KNOWLEDGE_SOURCE."`
}

func presentArtifact(r artifacts.Record) artifactRecord {
	return artifactRecord{
		Ref: r.Ref, Filename: r.Filename, Origin: r.Origin, Trust: r.Trust, TenantID: r.Tenant, Owner: r.Owner,
		RunID: jsonform.NullIfEmpty(r.RunID), SandboxID: jsonform.NullIfEmpty(r.SandboxID), ConversationID: jsonform.NullIfEmpty(r.ConversationID), Claimed: r.Claimed,
		CreatedAt: r.CreatedAt, ExpiresAt: timeOrNull(r.ExpiresAt),
	}
}

type artifactParameters struct {
	ID string `path:"artifact_id"`
}

type artifactQuery struct {
	Paging
	RunID          string `query:"run_id"`
	ConversationID string `query:"conversation_id"`
	Origin         string `query:"origin"`
	Order          string `query:"order" enum:"oldest,newest" default:"oldest"`
}

type artifactClaim struct {
	ConversationID string `json:"conversation_id" doc:"It need not have begun."`
}

type exportRequest struct {
	Path      string `json:"path" doc:"Relative to the workspace, or beginning with /workspace/."`
	Filename  string `json:"filename,omitempty" doc:"By default the path's last part."`
	MediaType string `json:"media_type,omitempty" doc:"By default a guess, from the filename and the content."`
}

type importRequest struct {
	ArtifactID      string `json:"artifact_id"`
	Path            string `json:"path,omitempty" doc:"With no path, or one that ends in a slash, it goes into that directory under its sanitized filename."`
	ConfigurationID string `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

// createdArtifact is the output of a route that makes one.
type createdArtifact[T any] struct {
	Location string `header:"Location"`
	Body     T
}

func (a *api) addArtifactRoutes() {
	handle(a, route{
		pattern: "POST " + artifactsPath, id: "uploadArtifact", summary: "Store bytes, or the file of a form, as an artifact", scope: auth.ArtifactWrite,
		status: http.StatusCreated, document: documentArtifactUpload, sameBody: sameArtifact,
	}, a.uploadArtifact)
	handle(a, route{pattern: "GET " + artifactsPath, id: "listArtifacts", summary: "List artifacts", scope: auth.ArtifactRead},
		func(c *call, query *artifactQuery) (*reply[list[artifactRecord]], error) {
			filter := artifacts.Filter{RunID: query.RunID, ConversationID: query.ConversationID, Origin: artifact.Origin(query.Origin), NewestFirst: query.Order == "newest"}
			return paginate(query.Paging,
				func(page store.Page) ([]artifacts.Record, error) { return a.Artifacts.List(c, c.caller, filter, page) },
				func(r artifacts.Record) string { return r.ID }, presentArtifact)
		})
	handle(a, route{pattern: "GET " + artifactPath, id: "getArtifact", summary: "Describe an artifact", scope: auth.ArtifactRead},
		func(c *call, p *artifactParameters) (*reply[artifactRecord], error) {
			found, err := a.Artifacts.Get(c, c.caller, p.ID)
			return replyWith(presentArtifact(found), err)
		})
	handle(a, route{
		pattern: "GET " + artifactPath + "/content", id: "readArtifact", summary: "Download an artifact, or a range of it", scope: auth.ArtifactRead,
		document: documentArtifactContent,
	}, a.downloadArtifact)
	handle(a, route{pattern: "DELETE " + artifactPath, id: "deleteArtifact", summary: "Delete an artifact", scope: auth.ArtifactWrite},
		func(c *call, p *artifactParameters) (*nothing, error) {
			return nil, a.Artifacts.Delete(c, c.caller, p.ID)
		})
	handleJSON(a, route{pattern: "POST " + artifactPath + "/claim", id: "claimArtifact", summary: "Keep an artifact until a conversation is deleted", scope: auth.ArtifactWrite},
		func(c *call, p *artifactParameters, body artifactClaim) (*reply[artifactRecord], error) {
			claimed, err := a.Artifacts.Claim(c, c.caller, p.ID, body.ConversationID)
			return replyWith(presentArtifact(claimed), err)
		})

	for _, r := range bothWays(route{pattern: "POST /exports", id: "exportFile", summary: "Copy a file to a new artifact", scope: auth.ArtifactWrite, status: http.StatusCreated}) {
		handleJSON(a, r, a.exportFile)
	}
	for _, r := range bothWays(route{
		pattern: "POST /imports", id: "importArtifact", summary: "Copy an artifact to a file, atomically", scope: auth.WorkspaceWrite,
		document: func(operation *huma.Operation) {
			operation.Security[0][bearerScheme] = append(operation.Security[0][bearerScheme], string(auth.ArtifactRead))
		},
	}) {
		handleJSON(a, r, a.importArtifact)
	}
}

func (a *api) exportFile(c *call, _ *nothing, body exportRequest) (*createdArtifact[artifact.Ref], error) {
	body.Path = sandboxes.Relative(body.Path)
	exported, err := a.Artifacts.Export(c, c.caller, c.operation.ID(), a.Sandboxes.Files(c.caller, c.address()), artifacts.Export(body))
	return &createdArtifact[artifact.Ref]{Location: artifactsPath + "/" + exported.ID, Body: exported.Ref}, err
}

func (a *api) importArtifact(c *call, _ *nothing, body importRequest) (*reply[fileEntry], error) {
	address, err := c.addressWith(body.ConfigurationID)
	if err != nil {
		return nil, err
	}
	transfer, err := a.Artifacts.Import(c, c.caller, body.ArtifactID, a.Sandboxes.Files(c.caller, address), sandboxes.Relative(body.Path))
	return replyWith(presentTransfer(transfer), err)
}
