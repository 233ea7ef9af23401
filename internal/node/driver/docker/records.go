package docker

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/moby/moby/client"
)

// plotLabel marks each container and image of ours with its plot's directory.
const plotLabel = "sh.glovebox.plot"

// sweepInterval is the time between two tries at a daemon that doesn't answer.
const sweepInterval = 2 * time.Second

// records deletes what the daemon keeps of machines that have stopped.
type records struct {
	daemon *client.Client
	// nodes is the directory that holds every node's plots.
	nodes string
	log   *slog.Logger

	// behind holds a token while a sweep is owed.
	behind chan struct{}
	stop   context.CancelFunc
	done   sync.WaitGroup
}

func newRecords(daemon *client.Client, nodes string, log *slog.Logger) *records {
	r := &records{daemon: daemon, nodes: nodes, log: log, behind: make(chan struct{}, 1)}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	_ = r.sweep(ctx, plotLabel) // After a failure another is owed.
	r.done.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-r.behind:
			}
			select {
			case <-ctx.Done():
			case <-time.After(sweepInterval):
				_ = r.sweep(ctx, plotLabel) // Likewise.
			}
		}
	})
	return r
}

// add makes a call that adds a record. A daemon finishes one that is cancelled,
// perhaps after the record has been looked for, so it gets the time to answer.
func (r *records) add(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), daemonPatience)
	defer cancel()
	return r.sweepLaterIf(call(ctx))
}

func (r *records) sweepLaterIf(err error) error {
	if err != nil {
		select {
		case r.behind <- struct{}{}:
		default:
		}
	}
	return err
}

// forget deletes the records of a plot that has been released. If the daemon
// fails, it is asked again later, or by the next node.
func (r *records) forget(plot string) {
	if err := r.sweep(context.Background(), plotLabel+"="+plot); err != nil {
		r.log.Warn("the Docker daemon still lists a sandbox that has ended; trying again later", "error", err)
	}
}

// sweep deletes whatever has the label, and is of a plot that no longer exists.
func (r *records) sweep(ctx context.Context, label string) error {
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	filters := client.Filters{}.Add("label", label)
	containers, containersErr := r.daemon.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	images, imagesErr := r.daemon.ImageList(ctx, client.ImageListOptions{Filters: filters})
	errs := []error{cmp.Or(containersErr, imagesErr)}
	for _, container := range containers.Items {
		if r.abandoned(container.Labels[plotLabel]) {
			_, err := r.daemon.ContainerRemove(ctx, container.ID, client.ContainerRemoveOptions{Force: true})
			errs = append(errs, err)
		}
	}
	for _, image := range images.Items {
		if r.abandoned(image.Labels[plotLabel]) {
			_, err := r.daemon.ImageRemove(ctx, image.ID, client.ImageRemoveOptions{Force: true})
			errs = append(errs, err)
		}
	}
	return r.sweepLaterIf(errors.Join(errs...))
}

// abandoned spares the plots of other data directories, which we may not be able to see.
func (r *records) abandoned(plot string) bool {
	if filepath.Dir(filepath.Dir(plot)) != r.nodes {
		return false
	}
	_, err := os.Lstat(plot)
	return errors.Is(err, fs.ErrNotExist)
}

func (r *records) close() {
	r.stop()
	r.done.Wait()
}
