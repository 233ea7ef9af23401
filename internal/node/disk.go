package node

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// diskPollInterval decides only how soon a command is told. The quota itself is
// the file system's.
const diskPollInterval = 25 * time.Millisecond

const (
	restPerReading = 50
	longestRest    = 250 * time.Millisecond
)

// diskWatch notices when a command fills its volume.
type diskWatch struct {
	volume  driver.Volume
	onQuota sandbox.QuotaAction
	log     *slog.Logger
	// complained keeps a volume that can't be measured to one line of the log.
	complained bool
	// inherited lists what has been exhausted since before the command. That is
	// not the command's doing, and it must be able to run to delete files.
	inherited []sandbox.DiskResource
	exhausted sandbox.DiskResource
}

func watchDisk(volume driver.Volume, onQuota sandbox.QuotaAction, log *slog.Logger) *diskWatch {
	w := &diskWatch{volume: volume, onQuota: onQuota, log: log}
	w.inherited, _ = w.read()
	return w
}

func (w *diskWatch) read() (exhausted []sandbox.DiskResource, complete bool) {
	exhausted, err := w.volume.Exhausted()
	if err != nil && !w.complained {
		w.complained = true
		w.log.Error("can't measure the volume", "error", err)
	}
	return exhausted, err == nil
}

// poll calls kill if the volume fills before stop is called. It runs apart from the
// command's deadlines, since a volume in a pod may be slow to answer, and then
// rests longer too.
func (w *diskWatch) poll(kill func()) (stop func()) {
	stopped := make(chan struct{})
	var polling sync.WaitGroup
	polling.Go(func() {
		for rest := diskPollInterval; ; {
			select {
			case <-stopped:
				return
			case <-time.After(rest):
			}
			began := time.Now()
			if w.filled() {
				kill()
				return
			}
			rest = min(max(diskPollInterval, restPerReading*time.Since(began)), longestRest)
		}
	})
	return func() {
		close(stopped)
		polling.Wait()
	}
}

// filled reports whether the command must be killed for the disk.
func (w *diskWatch) filled() bool {
	if w.exhausted != "" {
		return true
	}
	now, complete := w.read()
	if complete {
		w.inherited = slices.DeleteFunc(w.inherited, func(resource sandbox.DiskResource) bool { return !slices.Contains(now, resource) })
	}
	for _, resource := range now {
		// No file system stands between a command and the host's last free
		// space, so neither a policy nor a full start excuses taking it. Nor can a
		// policy leave a command at ENOSPC where there is none.
		kills := w.onQuota == sandbox.QuotaKill || slices.Contains(w.volume.Polled(), resource)
		if resource == sandbox.DiskHost || kills && !slices.Contains(w.inherited, resource) {
			w.exhausted = resource
			return true
		}
	}
	return false
}
