package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

const (
	formType     = "multipart/form-data"
	maxFormFiles = 1000
)

func documentForm(operation *huma.Operation) {
	operation.Description = "With no path, or one that ends in a slash, each part goes into that directory under its filename. Any other path names the one file."
	file := binaryContent(bytesType)[bytesType].Schema
	operation.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{formType: {Schema: &huma.Schema{
		Type: huma.TypeObject, Properties: map[string]*huma.Schema{"file": {Type: huma.TypeArray, Items: file, MaxItems: new(maxFormFiles)}},
	}}}}
}

// uploadForm writes each part as it comes, so an error says which had been written.
func uploadForm(c *call, files sandboxes.Files, path string, p uploadParameters) (*reply[list[fileEntry]], error) {
	form, err := openForm(c.request)
	if err != nil {
		return nil, err
	}
	var written list[fileEntry]
	for {
		upload, err := nextFile(form, path, len(written.Items))
		switch {
		case errors.Is(err, io.EOF) && len(written.Items) > 0:
			return replyWith(written, nil)
		case errors.Is(err, io.EOF):
			err = fault.Field("body", "has no file; add one, as `curl -F file=@NAME` does")
		case err == nil:
			upload.Executable = p.Executable
			transfer, writeErr := files.Write(c, upload)
			if err = writeErr; err == nil {
				written.Items = append(written.Items, presentTransfer(transfer))
				continue
			}
		}
		return nil, c.public(err).With("written", written.Items)
	}
}

// sameForm compares files and not bytes, as a client picks a new boundary each time.
func sameForm(c *call, stored string) (bool, error) {
	var written list[fileEntry]
	form, err := openForm(c.request)
	if err := cmp.Or(err, json.Unmarshal([]byte(stored), &written)); err != nil {
		return false, err
	}
	path := sandboxes.Relative(c.request.URL.Query().Get("path"))
	for i := 0; ; i++ {
		upload, err := nextFile(form, path, i)
		if errors.Is(err, io.EOF) {
			return i == len(written.Items), nil
		} else if err != nil || i == len(written.Items) {
			return false, err
		}
		entry, digest := written.Items[i], sha256.New()
		if _, err := io.Copy(digest, io.LimitReader(upload.Content, entry.SizeBytes+1)); err != nil {
			return false, err
		}
		if upload.Path != cmp.Or(string(entry.PathBase64), entry.Path) || hex.EncodeToString(digest.Sum(nil)) != entry.SHA256 {
			return false, nil
		}
	}
}

func openForm(r *http.Request) (*multipart.Reader, error) {
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType != formType || parameters["boundary"] == "" {
		return nil, fault.Malformed.Errorf("the body is not %s; send a form, as `curl -F file=@NAME` does, or PUT the bytes", formType)
	}
	// The library takes an EOF among a part's headers for the form's end. So it
	// never gets one, and only the last boundary, with this line break, ends the form.
	cut := iofunc.Reader(func([]byte) (int, error) { return 0, io.ErrUnexpectedEOF })
	return multipart.NewReader(io.MultiReader(r.Body, strings.NewReader("\r\n"), cut), parameters["boundary"]), nil
}

// nextFile returns a form's next file, or [io.EOF].
func nextFile(form *multipart.Reader, path string, before int) (sandboxes.Upload, error) {
	part, err := form.NextRawPart()
	if err != nil {
		return sandboxes.Upload{}, formError(err)
	}
	if path == "." {
		path = ""
	}
	name, intoDirectory := filenameOf(part), path == "" || strings.HasSuffix(path, "/")
	switch {
	case name == "":
		return sandboxes.Upload{}, fault.Field("body", "has a part, %.80q, without a filename; send only files, and give path in the query", part.FormName())
	case before == maxFormFiles:
		return sandboxes.Upload{}, fault.TooLarge.Errorf("the form has over %d files; send the rest in another", maxFormFiles)
	case before > 0 && !intoDirectory:
		return sandboxes.Upload{}, fault.Field("path", "names one file, and the form has more; end it with a slash to name a directory")
	case intoDirectory:
		path += name
	}
	return sandboxes.Upload{Path: path, Content: contentOf(part)}, nil
}

// filenameOf keeps the directories, which the library's own FileName drops.
func filenameOf(part *multipart.Part) string {
	_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return disposition["filename"]
}

func contentOf(part *multipart.Part) io.Reader {
	return iofunc.Reader(func(data []byte) (int, error) {
		count, err := part.Read(data)
		return count, formError(err)
	})
}

func formError(err error) error {
	// An error that only wraps EOF is not the end.
	if err == nil || err == io.EOF { //nolint:errorlint // See above.
		return err
	}
	return fault.Malformed.Errorf("the form is malformed or cut short (%.200q); send it again", err)
}
