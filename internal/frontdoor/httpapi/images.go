package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/library"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// progressInterval is the least time between two events in the middle of a stage.
const progressInterval = 200 * time.Millisecond

type image struct {
	Name      string         `json:"name" doc:"Empty if the image's last name has moved on, and a class still pins it."`
	Digest    sandbox.Digest `json:"digest"`
	SizeBytes int64          `json:"size_bytes" doc:"The size of its blobs, which are usually compressed. The quota counts this, once for each digest."`
	Shared    bool           `json:"shared" doc:"The image is the operator's: every tenant may use it, and none may delete it."`
	CreatedAt time.Time      `json:"created_at,omitzero" required:"false" doc:"When the name was given to this image."`
}

func presentImage(e library.Entry) image {
	return image{Name: e.Name, Digest: e.Digest, SizeBytes: e.SizeBytes, Shared: e.Shared, CreatedAt: e.CreatedAt}
}

type imageProgress struct {
	Stage      string `json:"stage" doc:"Such as downloading, decompressing, copying, storing or unpacking."`
	DoneBytes  int64  `json:"done_bytes"`
	TotalBytes int64  `json:"total_bytes"`
}

type pullRequest struct {
	Reference string `json:"reference" doc:"Such as registry.example.com/team/tools:1.2. It becomes the image's name."`
}

type importParameters struct {
	Name string `query:"name" required:"true" doc:"The name to give the image. In an archive of several, it also chooses one."`
}

type imagePath struct {
	Reference string `path:"reference" doc:"A name, with each slash as %2F; a digest; or a unique prefix of a digest."`
}

func (a *api) addImageRoutes() {
	handle(a, route{pattern: "GET /v1/images", id: "listImages", summary: "List the tenant's images, and then the operator's", scope: auth.CatalogRead},
		func(c *call, p *Paging) (*reply[list[image]], error) {
			fetch := func(page store.Page) ([]library.Entry, error) { return a.Images.List(c, c.caller, page) }
			return paginate(*p, fetch, library.Entry.Key, presentImage)
		})
	handle(a, route{pattern: "GET /v1/images/{reference}", id: "getImage", summary: "Read an image", scope: auth.CatalogRead},
		func(c *call, p *imagePath) (*reply[image], error) {
			entry, err := a.Images.Get(c, c.caller, p.Reference)
			return replyWith(presentImage(entry), err)
		})
	handle(a, route{pattern: "DELETE /v1/images/{reference}", id: "deleteImage", summary: "Delete a name, or all the names of a digest", scope: auth.CatalogWrite},
		func(c *call, p *imagePath) (*nothing, error) { return nil, a.Images.Delete(c, c.caller, p.Reference) })

	handleJSON(a, route{
		pattern: "POST /v1/images", id: "pullImage", summary: "Pull an image from a registry",
		scope: auth.CatalogWrite, status: http.StatusCreated, maxBody: 4 << 10, document: a.documentNewImage,
	}, func(c *call, _ *nothing, body pullRequest) (*huma.StreamResponse, error) {
		return addImage(c, func(progress images.Progress) (library.Entry, error) {
			return a.Images.Pull(c, c.caller, body.Reference, progress)
		})
	})
	handle(a, route{
		pattern: "POST /v1/images/imports", id: "importImage", summary: "Import an image from an archive",
		scope: auth.CatalogWrite, status: http.StatusCreated,
		document: func(operation *huma.Operation) {
			a.documentNewImage(operation)
			operation.RequestBody = &huma.RequestBody{
				Required: true, Content: binaryContent("application/octet-stream"),
				Description: "A tar file, plain or compressed with gzip or zstd: an OCI layout, a `docker save` archive or a root file system. " +
					"It may be as large as the tenant's quota of image bytes, and at most 64 GiB.",
			}
		},
	}, func(c *call, p *importParameters) (*huma.StreamResponse, error) {
		return addImage(c, func(progress images.Progress) (library.Entry, error) {
			return a.Images.Import(c, c.caller, p.Name, c.request.Body, progress)
		})
	})
}

func (a *api) documentNewImage(operation *huma.Operation) {
	operation.Responses["201"] = &huma.Response{Description: "The image, which is stored and has been checked on a node.", Content: a.jsonContent(image{})}
	operation.Responses["200"] = &huma.Response{
		Description: "With Accept: text/event-stream, `progress` events, and then a `result` with the image or an `error`.",
		Content:     map[string]*huma.MediaType{eventStreamType: a.jsonContent(imageProgress{})[jsonType]},
	}
}

// addImage answers with the entry that add returns.
func addImage(c *call, add func(images.Progress) (library.Entry, error)) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		if c.wantsEvents() {
			return streamProgress(c, func(progress images.Progress) (image, error) { return addOnce(c, add, progress) })
		}
		entry, err := add(nil)
		if err == nil {
			c.writer.Header().Set("Location", imageLocation(entry))
			c.respond(http.StatusCreated, presentImage(entry))
		}
		return err
	})
}

func imageLocation(entry library.Entry) string { return "/v1/images/" + url.PathEscape(entry.Name) }

// addOnce does for an event stream what [api.idempotently] does for JSON. A late
// repeat could otherwise bring back a name that has since moved or gone.
func addOnce(c *call, add func(images.Progress) (library.Entry, error), progress images.Progress) (added image, err error) {
	if stored := c.operation.Reply(); stored != nil {
		err = json.Unmarshal([]byte(stored.Body), &added)
		return added, err
	}
	entry, err := add(progress)
	if added = presentImage(entry); err != nil || !c.operation.Repeatable() {
		return added, err
	}
	var body strings.Builder
	if err := jsonform.Write(&body, added); err != nil {
		return added, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c), 10*time.Second)
	defer cancel()
	headers := map[string]string{"Content-Type": jsonType, "Location": imageLocation(entry)}
	if err := c.operation.Complete(ctx, store.Reply{Status: http.StatusCreated, Headers: headers, Body: body.String()}); err != nil {
		c.log.ErrorContext(c, "can't record the outcome of a repeatable request", "error", err)
	}
	return added, nil
}

// streamProgress begins its answer only at the first progress. So an early
// refusal has its status, and a client that is still sending an archive needn't read.
func streamProgress(c *call, add func(images.Progress) (image, error)) error {
	var (
		added     image
		err       error
		updates   = make(chan imageProgress)
		streaming sync.WaitGroup
		last      imageProgress
		lastAt    time.Time
	)
	begin := sync.OnceFunc(func() {
		streaming.Go(func() {
			c.streamEvents(func(stream *eventStream) error {
				for update := range updates {
					stream.send("progress", 0, update)
				}
				if err == nil {
					stream.send("result", 0, added)
				}
				return err
			})
		})
	})
	defer streaming.Wait()
	defer close(updates)
	added, err = add(func(stage string, done, total int64) {
		update := imageProgress{stage, done, total}
		if update != last && (stage != last.Stage || done == total || time.Since(lastAt) >= progressInterval) {
			begin()
			updates <- update
			last, lastAt = update, time.Now()
		}
	})
	if err != nil && lastAt.IsZero() {
		return err
	}
	begin()
	return nil
}
