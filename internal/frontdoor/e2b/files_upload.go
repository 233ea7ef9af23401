package e2b

import (
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Limits on a form. The policy caps each of its files, once inflated.
const (
	maxFormParts = 10_000
	// maxFormFraming is for all that lies between two files.
	maxFormFraming   sandbox.Bytes = 64 << 10
	maxInflatedForm  sandbox.Bytes = 1 << 30
	maxFormPathBytes sandbox.Bytes = 4 << 20
)

type writtenFile struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Path string `json:"path"`
}

func (d *door) upload(c *call) error {
	var written []writtenFile
	err := readUpload(c.Request, func(name string, content io.Reader, size int64) error {
		at, err := locate(name)
		if err != nil {
			return err
		}
		written = append(written, writtenFile{Name: asText(path.Base(at.absolute)), Type: "file", Path: asText(at.absolute)})
		return d.filesystem(c).Write(c, at.inSandbox(), content, size)
	})
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, written)
}

// A fileSink takes one file, whose size may be unknown, and then not positive.
type fileSink func(name string, content io.Reader, size int64) error

// readUpload passes on each of a request's files as it comes.
func readUpload(r *http.Request, write fileSink) error {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return unsupported("metadata on files", "keep it in a file of its own")
		}
	}
	body, size, encoding := io.Reader(r.Body), r.ContentLength, strings.ToLower(r.Header.Get("Content-Encoding"))
	switch encoding {
	case "", "identity":
	case "gzip":
		inflated, err := gzip.NewReader(body)
		if err != nil {
			return malformedUpload("gzip stream", err)
		}
		body, size = explainedReader{inflated, "gzip stream"}, 0
	default:
		return unsupported("the content encoding "+quoted(encoding), "use gzip, or none")
	}
	name := r.URL.Query().Get("path")
	switch mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case mediaType == bytesType && name == "":
		return fault.Field("path", "is missing; name the file in the query")
	case mediaType == bytesType:
		return write(name, body, size)
	case mediaType != "multipart/form-data" || parameters["boundary"] == "":
		return fault.Malformed.Errorf("the body is %s; send %s, or a form as `curl -F file=@NAME` does", quoted(mediaType), bytesType)
	case encoding == "gzip":
		tooLarge := fault.TooLarge.Errorf("the form inflates to over %s; send its files in several", maxInflatedForm)
		return readForm(&allowance{from: body, left: maxInflatedForm, spent: tooLarge}, parameters["boundary"], name, write)
	default:
		return readForm(body, parameters["boundary"], name, write)
	}
}

// readForm takes the parts called "file", each under its filename or, if only is set, one under that.
func readForm(body io.Reader, boundary, only string, write fileSink) error {
	// The library takes an EOF among a part's headers for the form's end. So it
	// never gets one, and only the last boundary, with this line break, ends the form.
	framing := &allowance{
		from:  io.MultiReader(body, strings.NewReader("\r\n"), &allowance{spent: io.ErrUnexpectedEOF}),
		spent: fault.TooLarge.Errorf("the form has over %s that is not a file; leave that out", maxFormFraming),
	}
	form, files, pathBytes := multipart.NewReader(framing, boundary), 0, sandbox.Bytes(0)
	for parts := 1; ; parts++ {
		framing.left = maxFormFraming
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && files > 0:
			return nil
		case err == io.EOF:
			return fault.Field("body", `has no part called "file"; add one, as `+"`curl -F file=@NAME` does")
		case err != nil:
			return malformedUpload("form", err)
		case parts > maxFormParts || pathBytes > maxFormPathBytes:
			return fault.TooLarge.Errorf("the form has over %d parts, or %s of filenames; send the rest in another", maxFormParts, maxFormPathBytes)
		case part.FormName() != "file":
			continue
		case only != "" && files > 0:
			return fault.Field("path", "names one file, and the form has more; leave it out, and give each its path as its filename")
		}
		name := only
		if name == "" {
			name = filenameOf(part)
		}
		if name == "" {
			return fault.Field("body", "has a file without a filename; give it one, or give path in the query")
		}
		files, pathBytes, framing.left = files+1, pathBytes+sandbox.Bytes(len(name)), unlimited
		if err := write(name, explainedReader{part, "form"}, 0); err != nil {
			return err
		}
	}
}

// formEscapes are the three that fetch, browsers and httpx put in a filename.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// filenameOf keeps the directories, which the library's own FileName drops.
func filenameOf(part *multipart.Part) string {
	_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return formEscapes.Replace(disposition["filename"])
}

const unlimited sandbox.Bytes = 1<<63 - 1

// allowance is a reader that fails once it has given so much.
type allowance struct {
	from  io.Reader
	left  sandbox.Bytes
	spent error
}

func (a *allowance) Read(data []byte) (int, error) {
	if a.left <= 0 {
		return 0, a.spent
	}
	count, err := a.from.Read(data)
	a.left -= sandbox.Bytes(count)
	return count, err
}

// explainedReader is a reader whose errors say that the client is at fault.
type explainedReader struct {
	from io.Reader
	what string
}

func (r explainedReader) Read(data []byte) (int, error) {
	count, err := r.from.Read(data)
	if err != nil && err != io.EOF { //nolint:errorlint // An error that only wraps EOF is not the end.
		err = malformedUpload(r.what, err)
	}
	return count, err
}

func malformedUpload(what string, err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return fault.Malformed.Errorf("the %s is malformed or cut short (%.200q); send it again", what, err)
}
