package artifacts

import (
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const (
	maxFilenameBytes  = 1024
	maxMediaTypeBytes = 255
)

// Only Glovebox can vouch for the origins that a caller may not give.
var (
	callersOrigins = []artifact.Origin{artifact.Upload, artifact.ModelOutput, artifact.TrajectoryExport, artifact.KnowledgeSource}
	origins        = append(slices.Clone(callersOrigins), artifact.SandboxExport, artifact.ToolOutput)
)

func checkOrigin(origin artifact.Origin, allowed []artifact.Origin) error {
	if origin != "" && !slices.Contains(allowed, origin) {
		return fault.Field("origin", "is %.80q; use one of %s", origin, allowed)
	}
	return nil
}

func (f Filter) validate() error {
	for _, id := range [][2]string{{"run_id", f.RunID}, {"conversation_id", f.ConversationID}} {
		if err := fault.CheckName(id[0], id[1]); err != nil && id[1] != "" {
			return err
		}
	}
	return checkOrigin(f.Origin, origins)
}

// checkDraft returns the draft's media type, if it has one, in the form that a header takes.
func checkDraft(draft artifact.Draft) (mediaType string, _ error) {
	if len(draft.Filename) > maxFilenameBytes {
		return "", fault.Field("filename", "is over %d bytes; shorten it", maxFilenameBytes)
	}
	if err := fault.CheckText("media_type", draft.MediaType, maxMediaTypeBytes); err != nil || draft.MediaType == "" {
		return "", err
	}
	name, parameters, err := mime.ParseMediaType(draft.MediaType)
	if mediaType = mime.FormatMediaType(name, parameters); err != nil || !strings.Contains(name, "/") || mediaType == "" || len(mediaType) > maxMediaTypeBytes {
		return "", fault.Field("media_type", "is %q; write it like text/csv, or leave it out", draft.MediaType)
	}
	return mediaType, nil
}

// guessMediaType names no charset, which the first bytes can't prove.
func guessMediaType(filename string, head []byte) string {
	guess := mime.TypeByExtension(path.Ext(filename))
	if guess == "" {
		guess = http.DetectContentType(head)
	}
	name, _, _ := strings.Cut(guess, ";")
	return name
}

// sizeCap returns the most that an artifact may hold, and the refusal of more.
func (s *Service) sizeCap(origin artifact.Origin) (int64, error) {
	settings := s.config.Settings
	setting, limit := "max_bytes", settings.MaxBytes
	if origin == artifact.Upload && settings.UploadBytes < limit {
		setting, limit = "upload_bytes", settings.UploadBytes
	}
	return int64(limit), fault.TooLarge.Errorf("the artifact is over %s; split or compress it, or have the operator raise artifacts.%s", limit, setting).With("limit", int64(limit))
}

// expiry returns when a new artifact expires, or zero for never.
func (s *Service) expiry(record Record) time.Time {
	if record.Origin == artifact.KnowledgeSource {
		return time.Time{}
	}
	retention := s.config.Settings.Retention
	if record.Origin == artifact.Upload {
		retention = s.config.Settings.UploadRetention
	}
	return record.CreatedAt.Add(time.Duration(retention)).Truncate(time.Microsecond)
}
