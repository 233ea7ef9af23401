package guest

import (
	"errors"
	"math"
	"time"

	"github.com/glovebox-sh/glovebox/internal/guest/vminit"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

var oomKills = counter{"memory.events", "oom_kill "}

func asInit() (platform, error) {
	stream, boot, err := vminit.Start()
	if err != nil {
		return platform{}, err
	}
	cache := &vminit.Cache{Files: boot.CachedFiles}
	return platform{
		stream: stream, user: boot.User, ownCgroups: true, limits: &linuxLimits{cache: cache},
		refresh: func(string) { _ = cache.DropWorkspace() }, // The next command would fail on the same error.
	}, nil
}

// linuxLimits are those of a real kernel, which enforces both itself. Files that a
// command leaves in memory stay charged to the tree, and so count against later ones.
type linuxLimits struct {
	cgroupTree
	cache        *vminit.Cache
	kills, forks rising
}

func (l *linuxLimits) apply(bundle guestwire.Bundle) error {
	if err := l.cgroupTree.apply(bundle); err != nil {
		return err
	}
	_, err := l.refusal()
	return err
}

func (l *linuxLimits) enclose(serial int64, _ bool) (enclosure, error) {
	if err := l.cache.DropWorkspace(); err != nil {
		return nil, err
	}
	c, err := l.newChild(serial)
	return linuxCgroup{c, l}, err
}

func (*linuxLimits) nextReading(bool) time.Duration { return relaxedMeterInterval }

func (l *linuxLimits) breach() (guestwire.Breach, error) {
	if err := l.cache.Trim(); err != nil {
		return "", err
	}
	return l.refusal()
}

func (l *linuxLimits) refusal() (guestwire.Breach, error) {
	kills, killsErr := oomKills.read(l.fd)
	forks, forksErr := l.refusedForks()
	if err := errors.Join(killsErr, forksErr); err != nil {
		return "", err
	}
	return refusalOf(l.kills.to(kills), l.forks.to(forks)), nil
}

func (l *linuxLimits) held() (memoryBytes, tasks int64, _ error) {
	if l.fd == 0 {
		return 0, 0, nil
	}
	now, err := unifiedCounters.read(l.fd)
	return now.anonymousBytes + now.sharedBytes, now.tasks, err
}

// refusedForks looks both where the limit is and where the fork was: which of them counts it depends on the kernel's version.
func (l *linuxLimits) refusedForks() (int64, error) {
	above, aboveErr := refusedForks.read(l.fd)
	below, belowErr := l.sum(refusedForks)
	return above + below, errors.Join(aboveErr, belowErr)
}

type linuxCgroup struct {
	*cgroup
	limits *linuxLimits
}

// share gives the whole blame to a cgroup in which the kernel has already killed.
func (c linuxCgroup) share(of guestwire.Breach) (int64, error) {
	if kills, err := oomKills.read(c.fd); err != nil || kills > 0 {
		return math.MaxInt64, err
	}
	return c.cgroup.share(of)
}

func (c linuxCgroup) close() error {
	// Its part of the count goes with it.
	forks, err := refusedForks.read(c.fd)
	c.limits.forks -= rising(forks)
	return errors.Join(err, c.cgroup.close())
}
