package cli

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/client"
)

const (
	socketSuffix = ".socket"
	// privateURL stands for a socket.
	privateURL = "http://localhost"
)

// byShortPath calls use with a path that fits the 107 bytes of a socket's address,
// however deep its folder is.
func byShortPath[T any](path string, use func(string) (T, error)) (none T, _ error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path)))
}

// listenOnSocket is for the holder of the folder's lock, to whom any socket there is a dead process's.
func listenOnSocket(path string) (net.Listener, error) {
	// The socket asks for no credential: the folder's mode is its guard.
	if err := os.Chmod(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	for _, stale := range socketsIn(filepath.Dir(path), "") {
		if err := os.Remove(stale); err != nil {
			return nil, err
		}
	}
	return byShortPath(path, func(short string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
		if err == nil {
			listener.SetUnlinkOnClose(false) // The short path won't last.
		}
		return listener, err
	})
}

// socketsIn returns the sockets in the folders that a pattern matches below another.
func socketsIn(directory, pattern string) []string {
	sockets, _ := fs.Glob(os.DirFS(directory), pattern+"*"+socketSuffix) // The patterns are well formed.
	for i, socket := range sockets {
		sockets[i] = filepath.Join(directory, socket)
	}
	return sockets
}

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return byShortPath(path, func(short string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", short) })
}

func answers(ctx context.Context, socket string) bool {
	conn, err := dialSocket(ctx, socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// socketTransport keeps no connection, which would cost a shutdown more than it saves a call.
func socketTransport(socket string) http.RoundTripper {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, socket) }}
}

func socketClient(socket string) (*client.Client, error) {
	return client.New(privateURL, client.WithHTTPClient(&http.Client{Transport: socketTransport(socket)}), client.WithRetries(2))
}
