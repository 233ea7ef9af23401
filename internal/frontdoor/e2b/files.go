package e2b

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"net/http"
	"path"
)

const bytesType = "application/octet-stream"

func (d *door) addTransferRoutes() {
	for pattern, serve := range map[string]func(*call) error{"GET /files": d.download, "POST /files": d.upload, "OPTIONS /files": preflight} {
		d.mux.Handle(pattern, route{
			authenticate: d.byTokenOrSignature,
			serve: func(c *call) error {
				shareIfSigned(c)
				if err := checkUser(c.Request.URL.Query().Get("username")); err != nil {
					return err
				}
				return fileError(serve(c))
			},
			refuse: func(c *call, err error) {
				shareIfSigned(c)
				refuseAsSandbox(c, err)
			},
		})
	}
}

// shareIfSigned lets any web page use a signed URL, which is all the credential that it needs.
func shareIfSigned(c *call) {
	if isSigned(c.Request) {
		c.Writer.Header().Set("Access-Control-Allow-Origin", "*")
	}
}

func preflight(c *call) error {
	c.Writer.Header().Set("Access-Control-Allow-Headers", "Content-Type, Content-Encoding")
	return c.respondEmpty()
}

func (d *door) download(c *call) error {
	at, err := locate(c.Request.URL.Query().Get("path"))
	if err != nil {
		return err
	}
	// Every client says that it takes gzip among others. The SDKs' own option names it alone.
	body := &downloadBody{writer: c.Writer, name: path.Base(at.absolute), compress: c.Request.Header.Get("Accept-Encoding") == "gzip"}
	if err := d.filesystem(c).Read(c, at.inSandbox(), body); err != nil {
		return err
	}
	return body.finish()
}

// downloadBody sends no header until the first byte, so that an error before that has its own status.
type downloadBody struct {
	writer   http.ResponseWriter
	name     string
	compress bool
	to       io.Writer
}

func (b *downloadBody) begin() {
	// A sandbox's file must never be a page of this origin.
	header := b.writer.Header()
	header.Set("Content-Type", bytesType)
	header.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": asText(b.name)}), "attachment"))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if b.to = b.writer; b.compress {
		header.Set("Content-Encoding", "gzip")
		b.to, _ = gzip.NewWriterLevel(b.writer, gzip.BestSpeed) // The level is valid.
	}
	b.writer.WriteHeader(http.StatusOK)
}

func (b *downloadBody) Write(data []byte) (int, error) {
	if b.to == nil {
		b.begin()
	}
	return b.to.Write(data)
}

func (b *downloadBody) finish() error {
	if b.to == nil {
		b.compress = false
		b.begin()
	}
	if compressor, ok := b.to.(*gzip.Writer); ok {
		return compressor.Close()
	}
	return nil
}
