package home

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// dyingTime is how long a node that has been killed may take to let go of its locks.
const dyingTime = 2 * time.Second

// ErrInUse says that another node is alive, and holds the volumes.
var ErrInUse = errors.New("another node holds the volumes")

// ClaimVolumes creates the directory of a node's persistent volumes, and keeps
// other nodes from it until the lock is closed or the process ends.
func ClaimVolumes(directory string) (io.Closer, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(dyingTime); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		held, err := lock(directory, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return held.lock, nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
	}
	return nil, ErrInUse
}
