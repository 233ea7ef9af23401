package files

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// tally counts and hashes a transfer, for the node to know it without the sidecar's word.
type tally struct {
	size int64
	sum  hash.Hash
}

func (t *tally) Write(data []byte) (int, error) {
	t.size += int64(len(data))
	return t.sum.Write(data)
}

func (t *tally) matches(file sandbox.Transfer, path string) bool {
	return isFile(file.FileInfo, path) && file.Kind == sandbox.KindFile && file.SizeBytes == t.size && file.SHA256 == hex.EncodeToString(t.sum.Sum(nil))
}

// pump copies, and tells a failure to read from a failure to write.
func pump(to io.Writer, from io.Reader) (readErr, writeErr error) {
	for buffer := make([]byte, 64<<10); readErr == nil && writeErr == nil; {
		var n int
		if n, readErr = from.Read(buffer); n > 0 {
			_, writeErr = to.Write(buffer[:n])
		}
	}
	if readErr == io.EOF {
		readErr = nil
	}
	return readErr, writeErr
}

// Read implements [sandbox.Workspace].
func (c *Client) Read(ctx context.Context, path string, to io.Writer, maxBytes int64) (sandbox.Transfer, error) {
	response, err := c.ask(ctx, opRead, request{Path: path, Most: maxBytes})
	if err != nil {
		return sandbox.Transfer{}, err
	}
	defer response.Body.Close()
	received := &tally{sum: sha256.New()}
	switch readErr, writeErr := pump(io.MultiWriter(to, received), io.LimitReader(response.Body, maxBytes)); {
	case writeErr != nil:
		return sandbox.Transfer{}, writeErr
	case readErr != nil:
		return sandbox.Transfer{}, cmp.Or(ctx.Err(), errNoAnswer)
	}
	// The trailer comes with the end of the body.
	if _, err := io.ReadFull(response.Body, make([]byte, 1)); err != io.EOF {
		return sandbox.Transfer{}, cmp.Or(ctx.Err(), errMalformed)
	}
	answer, err := readReply(ctx, base64.NewDecoder(base64.StdEncoding, strings.NewReader(response.Trailer.Get(replyTrailer))), 0)
	if err != nil {
		return sandbox.Transfer{}, err
	} else if !received.matches(answer.File, path) {
		return sandbox.Transfer{}, errMalformed
	}
	if _, seen := c.byTool.Load(answer.File.SHA256); !seen && answer.File.Provenance == sandbox.ToolWritten {
		answer.File.Provenance = sandbox.UnknownWriter
	}
	return answer.File, nil
}

// Write implements [sandbox.Workspace]. An error from the content comes back as it is.
func (c *Client) Write(ctx context.Context, path string, from io.Reader, options sandbox.WriteOptions) (_ sandbox.Transfer, err error) {
	if _, err := sandbox.SplitPath(path); err != nil {
		return sandbox.Transfer{}, err
	}
	body, sending := io.Pipe()
	form := multipart.NewWriter(sending)
	var answer reply
	var answering sync.WaitGroup
	answering.Go(func() {
		defer body.Close()
		var response *http.Response
		if response, err = c.post(ctx, opWrite, form.FormDataContentType(), body); err == nil {
			defer response.Body.Close()
			answer, err = readReply(ctx, response.Body, 0)
		}
	})
	sent := &tally{sum: sha256.New()}
	contentErr := sendForm(form, request{Path: path, Write: options}, io.TeeReader(from, sent))
	sending.Close()
	// Even after a failed read: the sidecar has then undone its part.
	answering.Wait()
	switch {
	case contentErr != nil || err != nil:
		return sandbox.Transfer{}, cmp.Or(contentErr, err)
	case !sent.matches(answer.File, path):
		return sandbox.Transfer{}, errMalformed
	case options.ByTool:
		c.byTool.Store(answer.File.SHA256, true)
	}
	return answer.File, nil
}

// sendForm returns only the content's error. Any other means that the sidecar has answered, or is gone.
func sendForm(form *multipart.Writer, asked request, content io.Reader) (contentErr error) {
	var part io.Writer
	err := form.WriteField("request", string(encode(asked)))
	if err == nil {
		part, err = form.CreateFormFile("content", "content")
	}
	if err == nil {
		contentErr, err = pump(part, content)
	}
	if err == nil && contentErr == nil {
		form.Close()
	}
	return contentErr
}
