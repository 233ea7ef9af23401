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

// backgroundRest is the least time between two readings for processes, which may run for hours.
const backgroundRest = 250 * time.Millisecond

// diskGuard is the one watch that all of a sandbox's processes share.
type diskGuard struct {
	mu    sync.Mutex
	users int
	stop  chan struct{}
}

// guardDisk has the volume watched until the function that it returns is called.
// Processes are left at ENOSPC where there is one, and are otherwise all killed.
func (s *instance) guardDisk() (done func()) {
	guard := &s.diskGuard
	guard.mu.Lock()
	defer guard.mu.Unlock()
	if guard.users++; guard.users == 1 {
		guard.stop = make(chan struct{})
		// Where a quota is only polled, what is inherited must be known before anything runs.
		watch := &diskWatch{volume: s.volume, onQuota: sandbox.QuotaError, log: s.log}
		if len(s.volume.Polled()) > 0 {
			watch.inherited, _ = watch.read()
		}
		stop := guard.stop
		s.processes.running.Go(func() { s.watchForProcesses(watch, stop) })
	}
	return func() {
		guard.mu.Lock()
		defer guard.mu.Unlock()
		if guard.users--; guard.users == 0 {
			close(guard.stop)
		}
	}
}

func (s *instance) watchForProcesses(watch *diskWatch, stop <-chan struct{}) {
	for rest := backgroundRest; ; {
		select {
		case <-stop:
			return
		case <-time.After(rest):
		}
		began := time.Now()
		if watch.filled() {
			for _, p := range s.processes.list() {
				p.kill(sandbox.KilledDisk)
			}
			// The next must be able to delete files.
			watch.inherited, watch.exhausted = append(watch.inherited, watch.exhausted), ""
			watch.inherited = slices.Compact(watch.inherited)
		}
		rest = min(max(backgroundRest, restPerReading*time.Since(began)), 4*backgroundRest)
	}
}
