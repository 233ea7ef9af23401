package httpapi

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

const maxFormFiles = 1000

func documentForm(operation *huma.Operation) {
	operation.Description = "With no path, or one that ends in a slash, each part goes into that directory under its filename. Any other path names the one file."
	file := binaryContent(bytesType)[bytesType].Schema
	operation.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"multipart/form-data": {Schema: &huma.Schema{
		Type: huma.TypeObject, Properties: map[string]*huma.Schema{"file": {Type: huma.TypeArray, Items: file, MaxItems: new(maxFormFiles)}},
	}}}}
}

// uploadForm writes each part as it comes, so an error says which had been written.
func uploadForm(c *call, files sandboxes.Files, path string, p uploadParameters) (*reply[list[fileEntry]], error) {
	form, err := c.request.MultipartReader()
	if err != nil {
		return nil, fault.Malformed.Errorf("the body is not multipart/form-data; send a form, as `curl -F file=@NAME` does, or PUT the bytes")
	}
	if path == "." {
		path = ""
	}
	var written list[fileEntry]
	for {
		upload, err := nextFile(form, path, len(written.Items))
		if errors.Is(err, io.EOF) && len(written.Items) > 0 {
			return replyWith(written, nil)
		} else if errors.Is(err, io.EOF) {
			err = fault.Field("body", "has no file; add one, as `curl -F file=@NAME` does")
		} else if err == nil {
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

// nextFile returns a form's next file, or [io.EOF].
func nextFile(form *multipart.Reader, path string, before int) (sandboxes.Upload, error) {
	part, err := form.NextRawPart()
	if err != nil {
		return sandboxes.Upload{}, formError(err)
	}
	// The library's own FileName drops the directories.
	_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	name, intoDirectory := disposition["filename"], path == "" || strings.HasSuffix(path, "/")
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
	return sandboxes.Upload{Path: path, Content: readerFunc(func(data []byte) (int, error) {
		count, err := part.Read(data)
		return count, formError(err)
	})}, nil
}

func formError(err error) error {
	// A form that is cut short gives an error that only wraps EOF.
	if err == nil || err == io.EOF { //nolint:errorlint // See above.
		return err
	}
	return fault.Malformed.Errorf("the form is malformed or cut short (%.200q); send it again", err)
}
