package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/client"
)

const (
	// maxImageBytes keeps a result, in base64, under the 1 MB at which clients refuse it.
	maxImageBytes = 700 << 10
	// maxImageSide is the most that models' APIs take.
	maxImageSide = 8000
)

// imageHeaders reads the types that clients accept. An image that a model's API
// refuses stays in the chat, and fails every later turn.
var imageHeaders = map[string]func(io.Reader) (image.Config, error){
	"image/png": png.DecodeConfig, "image/jpeg": jpeg.DecodeConfig, "image/gif": gif.DecodeConfig,
}

// deliver hands an export over. The artifact exists by now, so a failure is only a note.
func (a *Adapter) deliver(ctx context.Context, c *client.Client, r *result) {
	id := r.text("artifact_id")
	note := fmt.Sprintf("The user gets the file with `glovebox artifact get %s%s`.", id, a.CommandFlags)
	if a.Save != nil {
		if path, err := a.Save(ctx, c, id); err != nil {
			note = fmt.Sprintf("The file could not be saved for the user (%v). %s", err, note)
		} else {
			note, r.fields[savedPathField] = fmt.Sprintf("The user has the file, at %s.", encode(path)), encode(path)
		}
	}
	r.notes = append(r.notes, note)
	if strings.HasPrefix(r.text("media_type"), "image/") {
		if image, err := fetchImage(ctx, c, r); err != nil {
			r.notes = append(r.notes, fmt.Sprintf("The image is not shown here: %v.", err))
		} else {
			r.images = append(r.images, image)
		}
	}
}

func fetchImage(ctx context.Context, c *client.Client, r *result) (*sdk.ImageContent, error) {
	var size int64
	if err := json.Unmarshal(r.fields["size_bytes"], &size); err != nil || size > maxImageBytes {
		return nil, fmt.Errorf("it is over %d KiB; to see it, export a smaller one", maxImageBytes>>10)
	}
	return readImage(ctx, c, r.text("artifact_id"))
}

func readImage(ctx context.Context, c *client.Client, artifactID string) (*sdk.ImageContent, error) {
	var content bytes.Buffer
	if _, err := c.ReadArtifact(ctx, artifactID, &content); err != nil {
		return nil, err
	}
	return asImage(content.Bytes())
}

// asImage goes by the bytes, whatever type the model has claimed for them.
func asImage(content []byte) (*sdk.ImageContent, error) {
	for mediaType, readHeader := range imageHeaders {
		header, err := readHeader(bytes.NewReader(content))
		switch {
		case err != nil:
		case min(header.Width, header.Height) < 1 || max(header.Width, header.Height) > maxImageSide:
			return nil, fmt.Errorf("it is %d by %d pixels; to see it, export one of 1 to %d each way", header.Width, header.Height, maxImageSide)
		default:
			return &sdk.ImageContent{Data: content, MIMEType: mediaType}, nil
		}
	}
	return nil, errors.New("its bytes are not a PNG, JPEG or GIF; to see it, export one of those")
}
