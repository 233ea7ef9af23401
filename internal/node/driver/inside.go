package driver

import (
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Scratch is a tmpfs that every sandbox has.
type Scratch struct {
	Path  string
	Mode  int
	Bytes sandbox.Bytes
}

// Scratches returns them all.
func Scratches(limits sandbox.Limits) []Scratch {
	return []Scratch{
		{"/tmp", 0o1777, limits.TemporaryBytes},
		// With /tmp at most half of memory, a quarter here leaves a command room
		// to run when both are full.
		{"/dev/shm", 0o1777, min(limits.TemporaryBytes, limits.MemoryBytes/4)},
		{guestwire.GuestDirectory, 0o755, 1 << 20},
	}
}

// Options returns its mount options, joined by commas.
func (s Scratch) Options() string { return fmt.Sprintf("mode=%o,size=%d", s.Mode, int64(s.Bytes)) }

// ScratchOptions returns the options of each by its path, for a guest that mounts them itself.
func ScratchOptions(limits sandbox.Limits) map[string]string {
	options := map[string]string{}
	for _, scratch := range Scratches(limits) {
		options[scratch.Path] = scratch.Options()
	}
	return options
}
