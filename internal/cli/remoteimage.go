package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func addRemoteImage(asJSON bool, add func(*progressBar) (*client.Image, error)) error {
	bar := newProgressBar()
	image, err := add(bar)
	bar.clear()
	if err != nil {
		return err
	} else if asJSON {
		return printRecord(image)
	}
	return printAdded(image.Name, image.Digest)
}

func (p *progressBar) follow(update client.Progress) {
	p.update(update.Stage, update.DoneBytes, update.TotalBytes)
}

func uploadImage(ctx context.Context, c *client.Client, path, name string, bar *progressBar) (*client.Image, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%.200q is not a file; pack it with tar, or save it to one", path)
	}
	archive, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("can't read %.200q: %w; check the path", path, cause(err))
	}
	defer archive.Close()
	if name == "" {
		if name = images.NameOfFile(path); images.FullName(name) == "" {
			return nil, fmt.Errorf("%.200q makes no name for an image; give one with --name", path)
		}
	}
	stop := watchUpload(archive, bar)
	defer stop()
	return c.ImportImage(ctx, name, archive, func(update client.Progress) {
		stop()
		bar.follow(update)
	})
}

// watchUpload shows how much of a file has been read. A reader around the file
// would hide its length, by which a server can refuse it at once.
func watchUpload(file *os.File, bar *progressBar) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			info, statErr := file.Stat()
			if offset, err := file.Seek(0, io.SeekCurrent); err == nil && statErr == nil {
				bar.update("uploading", offset, info.Size())
			}
			select {
			case <-time.After(100 * time.Millisecond):
			case <-done:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		watching.Wait()
	})
}

func listRemoteImages(ctx context.Context, c *client.Client, asJSON bool) error {
	return printList(c.Images(ctx), asJSON, imageHeader+"\tWHOSE", func(image *client.Image) []string {
		whose := "the tenant's"
		if image.Shared {
			whose = "the operator's"
		}
		return append(imageRow(images.Entry{Name: image.Name, Digest: sandbox.Digest(image.Digest), SizeBytes: image.SizeBytes, CreatedAt: image.CreatedAt}), whose)
	})
}
