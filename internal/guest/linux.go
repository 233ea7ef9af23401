package guest

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/internal/guest/vminit"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// commandsCgroup is above each command's own. Files that a command leaves in
// memory stay charged to it, and so count against later commands.
const commandsCgroup = "commands"

var oomKills = counter{"memory.events", "oom_kill "}

func asInit() (platform, error) {
	stream, boot, err := vminit.Start()
	if err != nil {
		return platform{}, err
	}
	parent := filepath.Join(cgroupRoot, commandsCgroup)
	if err := errors.Join(
		writeSetting(cgroupRoot+"/cgroup.subtree_control", controllers),
		os.Mkdir(parent, 0o755),
		writeSetting(parent+"/cgroup.subtree_control", controllers),
	); err != nil {
		return platform{}, err
	}
	cache := &vminit.Cache{Files: boot.CachedFiles}
	return platform{
		stream: stream, user: boot.User, ownCgroups: true,
		refresh: func(string) { _ = cache.DropWorkspace() }, // The next command would fail on the same error.
		enclose: func(name string, bundle guestwire.Bundle) (enclosure, error) {
			if err := errors.Join(cache.DropWorkspace(), writeSetting(parent+"/memory.max", bundle.MemoryBytes)); err != nil {
				return nil, err
			}
			group, err := newCgroup(filepath.Join(commandsCgroup, name), bundle)
			return linuxCgroup{group, cache}, err
		},
	}, nil
}

// linuxCgroup is the enclosure on a real kernel, which enforces both limits itself.
type linuxCgroup struct {
	*cgroup
	cache *vminit.Cache
}

func (linuxCgroup) nextReading() time.Duration { return relaxedMeterInterval }

func (c linuxCgroup) breach() (guestwire.Breach, error) {
	if err := c.cache.Trim(); err != nil {
		return "", err
	}
	return c.refusal()
}

func (c linuxCgroup) refusal() (guestwire.Breach, error) {
	if kills, err := oomKills.read(c.fd); err != nil {
		return "", err
	} else if kills > 0 {
		return guestwire.BreachMemory, nil
	}
	return c.cgroup.refusal()
}
