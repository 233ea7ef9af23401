package httpapi

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const trustHeader = "Glovebox-Trust"

func documentArtifactContent(operation *huma.Operation) {
	operation.Description = "It honours Range (of one range), If-Range, If-Match and If-None-Match. The ETag is the SHA-256, and " + trustHeader + " has the trust label."
	operation.Responses["200"] = &huma.Response{Description: "The bytes, as an attachment of the artifact's media type.", Content: binaryContent("*/*")}
	operation.Responses["206"] = &huma.Response{Description: "The range.", Content: binaryContent("*/*")}
	operation.Responses["304"] = &huma.Response{Description: "The caller has these bytes already."}
}

func (a *api) downloadArtifact(c *call, p *artifactParameters) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		found, content, err := a.Artifacts.Open(c, c.caller, p.ID)
		if err != nil {
			return err
		}
		defer content.Close()
		// HTTP lets a server send the whole instead. Each of many ranges would be a request to the store.
		if ranges := c.request.Header.Get("Range"); !strings.HasPrefix(ranges, "bytes=") || strings.Contains(ranges, ",") {
			c.request.Header.Del("Range")
		}
		d := &delivery{content: content, to: c.writer, header: http.Header{}}
		d.header.Set("Content-Type", found.MediaType)
		d.header.Set("Content-Disposition", attachment(artifact.SafeName(cmp.Or(found.Filename, found.ID))))
		d.header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		d.header.Set("Cross-Origin-Resource-Policy", "same-origin")
		d.header.Set("ETag", `"`+found.SHA256+`"`)
		d.header.Set(trustHeader, string(found.Trust))
		http.ServeContent(d, c.request, "", time.Time{}, d)
		return d.finish(c, found.SizeBytes)
	})
}

// delivery stands on both sides of [http.ServeContent], which would write its
// refusals as text, and pass over a failure of the content. It holds the response
// back until the first byte, so that an error can have its own.
type delivery struct {
	content io.ReadSeeker
	to      *responseWriter
	header  http.Header
	status  int
	failure error
}

func (d *delivery) Read(data []byte) (int, error) {
	count, err := d.content.Read(data)
	if err != io.EOF { //nolint:errorlint // An error that only wraps EOF is not the end.
		d.failure = cmp.Or(d.failure, err)
	}
	return count, err
}

func (d *delivery) Seek(offset int64, whence int) (int64, error) {
	offset, err := d.content.Seek(offset, whence)
	d.failure = cmp.Or(d.failure, err)
	return offset, err
}

func (d *delivery) Header() http.Header { return d.header }

func (d *delivery) WriteHeader(status int) { d.status = status }

func (d *delivery) Write(data []byte) (int, error) {
	if d.status >= http.StatusBadRequest {
		return len(data), nil
	}
	d.begin()
	return d.to.Write(data)
}

func (d *delivery) begin() {
	if d.to.status == 0 {
		maps.Copy(d.to.Header(), d.header)
		d.to.WriteHeader(d.status)
	}
}

func (d *delivery) finish(c *call, size int64) error {
	switch {
	case d.failure != nil:
		return d.failure
	case d.status == http.StatusPreconditionFailed:
		return fault.PreconditionFailed.Errorf("If-Match is not this artifact's SHA-256; check the id, and put the digest in double quotes")
	case d.status == http.StatusRequestedRangeNotSatisfiable:
		d.to.Header()["Content-Range"] = d.header["Content-Range"]
		c.respond(d.status, c.errorReply(fault.Field("Range", "is malformed, or outside the artifact's %d bytes; write it like bytes=0-1023", size)))
	default:
		d.begin()
	}
	return nil
}
