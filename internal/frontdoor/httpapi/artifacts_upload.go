package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

type artifactUploadParameters struct {
	Origin    string `query:"origin" doc:"UPLOAD (the default), MODEL_OUTPUT, TRAJECTORY_EXPORT or KNOWLEDGE_SOURCE."`
	Filename  string `query:"filename" doc:"By default that of the form's file."`
	MediaType string `query:"media_type" doc:"By default the Content-Type, or a guess if that says nothing."`
	RunID     string `query:"run_id" doc:"Not for the origin UPLOAD."`
	SHA256    string `query:"sha256" doc:"In hex. Content with any other digest is not stored."`
}

func documentArtifactUpload(operation *huma.Operation) {
	content := binaryContent(bytesType)
	content[formType] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{"file": content[bytesType].Schema}}}
	operation.RequestBody = &huma.RequestBody{Content: content}
}

func (a *api) uploadArtifact(c *call, p *artifactUploadParameters) (*createdArtifact[artifactRecord], error) {
	upload, err := openArtifactBody(c.request)
	if err != nil {
		return nil, err
	}
	upload.Origin, upload.RunID, upload.SHA256 = artifact.Origin(p.Origin), p.RunID, p.SHA256
	upload.Filename, upload.MediaType = cmp.Or(p.Filename, upload.Filename), cmp.Or(p.MediaType, upload.MediaType)
	record, err := a.Artifacts.Upload(c, c.caller, c.operation.ID(), upload)
	return &createdArtifact[artifactRecord]{Location: artifactsPath + "/" + record.ID, Body: presentArtifact(record)}, err
}

func sameArtifact(c *call, stored string) (bool, error) {
	var ref artifact.Ref
	upload, err := openArtifactBody(c.request)
	if err := cmp.Or(err, json.Unmarshal([]byte(stored), &ref)); err != nil {
		return false, err
	}
	return artifacts.Matches(ref, upload.Content)
}

// openArtifactBody returns what the body itself says of an upload.
func openArtifactBody(r *http.Request) (artifacts.Upload, error) {
	contentType := r.Header.Get("Content-Type")
	if name, _, _ := mime.ParseMediaType(contentType); name != formType {
		return artifacts.Upload{Content: r.Body, Size: r.ContentLength, MediaType: statedType(contentType)}, nil
	}
	form, err := openForm(r)
	if err != nil {
		return artifacts.Upload{}, err
	}
	notOneFile := fault.Field("body", "is a form, which must hold one file and nothing else; send it as `curl -F file=@NAME` does, and give the rest in the query")
	part, err := form.NextRawPart()
	if err = formError(err); err != nil && !errors.Is(err, io.EOF) {
		return artifacts.Upload{}, err
	} else if err != nil || filenameOf(part) == "" {
		return artifacts.Upload{}, notOneFile
	}
	// The file ends only with its form, so that nothing is stored of one that is refused.
	rest := iofunc.Reader(func([]byte) (int, error) {
		_, err := form.NextRawPart()
		return 0, cmp.Or[error](formError(err), notOneFile)
	})
	return artifacts.Upload{
		Content: io.MultiReader(contentOf(part), rest), Filename: filenameOf(part), MediaType: statedType(part.Header.Get("Content-Type")),
	}, nil
}

// statedType drops the types that clients send when they have been told none.
func statedType(contentType string) string {
	if contentType == bytesType || contentType == "application/x-www-form-urlencoded" {
		return ""
	}
	return contentType
}
