package guest

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

//go:embed python/glovebox.py
var pythonModule []byte

// bridgeHome is where the guest makes bridges, for commands that run as user.
type bridgeHome struct {
	directory string
	user      int
}

// bridgeListener has a directory to itself, which goes when it is closed.
type bridgeListener struct {
	net.Listener
	directory string
}

func (l bridgeListener) Close() error {
	return errors.Join(l.Listener.Close(), os.RemoveAll(l.directory))
}

// listen makes a command's socket, with the Python module beside it, and sets
// the variables that name them. The directory is new, so nothing can be in the way.
func (h bridgeHome) listen(request *guestwire.Request) (net.Listener, error) {
	directory, err := os.MkdirTemp(h.directory, "")
	if err != nil {
		return nil, err
	}
	socket, module := filepath.Join(directory, "bridge.sock"), filepath.Join(directory, "glovebox.py")
	listener, err := new(net.ListenConfig).Listen(context.Background(), "unix", socket)
	if err != nil {
		return nil, errors.Join(err, os.Remove(directory))
	}
	bridge := bridgeListener{listener, directory}
	if err := errors.Join(
		os.Chmod(socket, 0o600), os.Chown(socket, h.user, h.user),
		os.WriteFile(module, pythonModule, 0o600), os.Chmod(module, 0o444),
		// Last, as until now nobody else can enter.
		os.Chmod(directory, 0o755),
	); err != nil {
		return nil, errors.Join(err, bridge.Close())
	}

	pythonPath := directory
	// An empty entry would stand for the working directory.
	if theirs := variable(request.Environment, "PYTHONPATH"); theirs != "" {
		pythonPath += ":" + theirs
	}
	request.Environment = override(request.Environment, guestwire.BridgeSocketVariable+"="+socket, "PYTHONPATH="+pythonPath)
	return bridge, nil
}
