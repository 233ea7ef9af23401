package client

import (
	"context"
	"io"
	"iter"
	"net/http"
	"time"
)

// Image is a root file system that a class can name.
type Image struct {
	record `json:"-"`

	// Name is empty if the name has moved on, and a class still pins the digest.
	Name      string `json:"name"`
	Digest    string `json:"digest"`
	SizeBytes int64  `json:"size_bytes"`
	// Shared reports whether it is the operator's, which every tenant may use.
	Shared    bool      `json:"shared"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// Progress is how far a pull or an import has come.
type Progress struct {
	// Stage is such as downloading, storing or unpacking.
	Stage      string `json:"stage"`
	DoneBytes  int64  `json:"done_bytes"`
	TotalBytes int64  `json:"total_bytes"`
}

// PullImage has the server pull an image from a registry. Progress may be nil.
func (c *Client) PullImage(ctx context.Context, reference string, progress func(Progress)) (*Image, error) {
	return c.addImage(ctx, newRequest(http.MethodPost, "images").withJSON(map[string]string{"reference": reference}), progress)
}

// ImportImage streams a tar file to the server: an OCI layout, a `docker save`
// archive or a root file system, plain or compressed. Progress may be nil.
func (c *Client) ImportImage(ctx context.Context, name string, archive io.Reader, progress func(Progress)) (*Image, error) {
	r := newRequest(http.MethodPost, "images", "imports").with("name", name).onlyOnce()
	r.stream = archive
	return c.addImage(ctx, r, progress)
}

func (c *Client) addImage(ctx context.Context, r request, progress func(Progress)) (image *Image, err error) {
	report := func(event streamEvent) error {
		if event.name != "progress" || progress == nil {
			return nil
		}
		update, err := decode[Progress](c, event.data)
		if err == nil {
			progress(*update)
		}
		return err
	}
	err = c.retrier(r).do(ctx, func() (err error) {
		image, err = follow[Image](ctx, c, r, report)
		return err
	})
	return image, err
}

// Images lists the tenant's images, and then the operator's.
func (c *Client) Images(ctx context.Context) iter.Seq2[*Image, error] {
	return list[Image](ctx, c, newRequest(http.MethodGet, "images"))
}

// GetImage finds an image by its name, its digest, or a unique prefix of that.
func (c *Client) GetImage(ctx context.Context, reference string) (*Image, error) {
	return fetch[Image](ctx, c, newRequest(http.MethodGet, "images", reference))
}

// DeleteImage deletes a name, or all the names of a digest.
func (c *Client) DeleteImage(ctx context.Context, reference string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "images", reference).onlyOnce())
}
