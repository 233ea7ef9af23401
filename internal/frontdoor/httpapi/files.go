package httpapi

import (
	"cmp"
	"mime"
	"path"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	bytesType = "application/octet-stream"
	// digestTrailer follows a download, whose digest is known only once it has been sent.
	digestTrailer = "Glovebox-Sha256"
)

// Place is the parameters of every route on files.
type Place struct {
	Path            string `query:"path" doc:"Relative to the workspace, or beginning with /workspace/."`
	ConfigurationID string `query:"configuration_id" doc:"Only in a conversation: the configuration of its sandbox."`
}

type uploadParameters struct {
	Place
	Executable bool `query:"executable"`
}

type linkParameters struct {
	Place
	Target string `query:"target" required:"true" doc:"It is stored as given."`
}

type entriesParameters struct {
	Place
	Recursive bool `query:"recursive"`
	Limit     int  `query:"limit" minimum:"1" maximum:"100000" default:"10000"`
}

type fileEntry struct {
	Path       string       `json:"path"`
	PathBase64 []byte       `json:"path_base64,omitempty" doc:"Present only if the path is not UTF-8."`
	Kind       sandbox.Kind `json:"kind" doc:"file, directory, symlink, fifo or socket."`
	SizeBytes  int64        `json:"size_bytes"`
	Executable bool         `json:"executable"`
	ModifiedAt time.Time    `json:"modified_at"`
	SHA256     string       `json:"sha256,omitempty" doc:"Present only in the answer to an upload."`
}

func presentEntry(info sandbox.FileInfo) fileEntry {
	// A command may set any time, and JSON's have four digits to the year.
	if year := info.ModifiedAt.UTC().Year(); year < 1 || year > 9999 {
		info.ModifiedAt = time.Time{}
	}
	return fileEntry{
		Path: info.Path, PathBase64: jsonform.UnlessText([]byte(info.Path)), Kind: info.Kind,
		SizeBytes: info.SizeBytes, Executable: info.Executable, ModifiedAt: info.ModifiedAt.UTC(),
	}
}

func presentTransfer(transfer sandbox.Transfer) fileEntry {
	entry := presentEntry(transfer.FileInfo)
	entry.SHA256 = transfer.SHA256
	return entry
}

type fileListing struct {
	list[fileEntry]
	Truncated bool `json:"truncated" doc:"There is more than limit, or than 16 MiB of paths. A listing has no pages: raise limit, or list each directory by itself."`
}

// placed is the parameters of a route on files.
type placed interface{ place() Place }

func (p Place) place() Place { return p }

// handleFiles adds a route on files, both ways.
func handleFiles[P placed, O any](a *api, r route, handler func(c *call, files sandboxes.Files, path string, parameters P) (*O, error)) {
	for _, r := range bothWays(r) {
		handle(a, r, func(c *call, parameters *P) (*O, error) {
			place := (*parameters).place()
			address, err := c.addressWith(place.ConfigurationID)
			if err != nil {
				return nil, err
			}
			return handler(c, a.Sandboxes.Files(c.caller, address), sandboxes.Relative(place.Path), *parameters)
		})
	}
}

func (a *api) addFileRoutes() {
	handleFiles(a, route{
		pattern: "PUT /files", id: "writeFile", summary: "Replace or create a file, atomically", scope: auth.WorkspaceWrite,
		document: func(operation *huma.Operation) {
			operation.RequestBody = &huma.RequestBody{Content: binaryContent(bytesType)}
		},
	}, func(c *call, files sandboxes.Files, path string, p uploadParameters) (*reply[fileEntry], error) {
		transfer, err := files.Write(c, sandboxes.Upload{Path: path, Content: c.request.Body, Size: c.request.ContentLength, Executable: p.Executable})
		return replyWith(presentTransfer(transfer), err)
	})
	handleFiles(a, route{
		pattern: "POST /files", id: "uploadFiles", summary: "Write the files of a form, each atomically", scope: auth.WorkspaceWrite, document: documentForm, sameBody: sameForm,
	}, uploadForm)
	handleFiles(a, route{
		pattern: "GET /files", id: "readFile", summary: "Download a file", scope: auth.WorkspaceRead,
		document: func(operation *huma.Operation) {
			operation.Responses["200"] = &huma.Response{Description: "The bytes. The trailer " + digestTrailer + " has their SHA-256.", Content: binaryContent(bytesType)}
		},
	}, download)
	handleFiles(a, route{pattern: "DELETE /files", id: "deleteFile", summary: "Delete a file, a link, or a directory with all that it holds", scope: auth.WorkspaceWrite},
		func(c *call, files sandboxes.Files, path string, _ Place) (*nothing, error) {
			return nil, files.Remove(c, path)
		})
	handleFiles(a, route{pattern: "PUT /directories", id: "makeDirectory", summary: "Create a directory and its parents", scope: auth.WorkspaceWrite},
		func(c *call, files sandboxes.Files, path string, _ Place) (*nothing, error) {
			return nil, files.Mkdir(c, path)
		})
	handleFiles(a, route{pattern: "PUT /links", id: "makeLink", summary: "Create a symbolic link", scope: auth.WorkspaceWrite},
		func(c *call, files sandboxes.Files, path string, p linkParameters) (*nothing, error) {
			return nil, files.Symlink(c, path, p.Target)
		})
	handleFiles(a, route{pattern: "GET /entries", id: "listFiles", summary: "List a directory in byte order, or describe a file", scope: auth.WorkspaceRead},
		func(c *call, files sandboxes.Files, path string, p entriesParameters) (*reply[fileListing], error) {
			found, err := files.List(c, path, sandbox.ListOptions{Recursive: p.Recursive, MaxEntries: p.Limit})
			listing, textBytes := fileListing{Truncated: found.Truncated}, 0
			for _, info := range found.Entries {
				listing.Items, textBytes = append(listing.Items, presentEntry(info)), textBytes+len(info.Path)
			}
			return replyWith(listing, cmp.Or(err, c.holdListing(len(listing.Items), textBytes)))
		})
}

func download(c *call, files sandboxes.Files, name string, _ Place) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		// Until the first byte, an error can still have its own status.
		send := iofunc.Writer(func(data []byte) (int, error) {
			if header := c.writer.Header(); c.writer.status == 0 {
				header.Set("Content-Type", bytesType)
				header.Set("Content-Disposition", attachment(name))
				header.Set("Trailer", digestTrailer)
			}
			return c.writer.Write(data)
		})
		transfer, err := files.Read(c, name, send)
		if err == nil {
			_, _ = send(nil) // An empty file has had no write, and this one can't fail.
			c.writer.Header().Set(digestTrailer, transfer.SHA256)
		}
		return err
	})
}

// attachment returns a Content-Disposition that keeps any name inside its value.
func attachment(name string) string {
	base := strings.ToValidUTF8(path.Base(name), "_")
	return cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": base}), "attachment")
}
