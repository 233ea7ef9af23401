package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/frontdoor"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

const (
	// These are in the data directory.
	privateDirectory = "mcp"
	exportsDirectory = "exports"

	// handoverPatience is how long another process gets to start or stop a conversation's server.
	handoverPatience = 10 * time.Second
)

// privateServer is control for `glovebox mcp`, in its process and on a socket that
// only its user can reach.
//
// It shares the data directory's images, but has a folder for its own records,
// artifacts and node id. Records can't be shared: they hold the built-in policies,
// and one process's --allow must not become another's. A named conversation always
// has the same folder, and any other takes the first numbered one that is free.
//
// Whoever locks a folder serves it. Other processes with that conversation and the
// same settings call that server, and take over when it ends.
type privateServer struct {
	session      *session
	conversation string
	// socket is a name that stands for the settings.
	socket string

	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup
	// failure is set before serving is done.
	failure error

	// mu is held while a server is sought or started.
	mu sync.Mutex
	// own is set once this process serves.
	own *client.Client
}

// newPrivateServer does only what is quick. The conversation may be empty.
func (s *session) newPrivateServer(conversation string) (*privateServer, error) {
	if err := checkPrivate(s.settings); err != nil {
		return nil, err
	}
	if err := s.openData(); err != nil {
		return nil, err
	}
	image, err := s.resolveImage()
	if err != nil {
		return nil, s.settings.Blame("image", err)
	}
	// Its only client has left by then.
	s.settings.ShutdownGrace = 0
	settings, err := json.Marshal(s.settings)
	if err != nil {
		return nil, err
	}
	p := &privateServer{session: s, conversation: conversation, socket: shortDigest(fmt.Sprint(string(settings), s.settings.GrantedEgress(), image)) + socketSuffix}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// checkPrivate refuses the settings of a shared service. Obeying them would mix
// this server's records with that one's, and ignoring them would drop a protection.
func checkPrivate(s *config.Settings) error {
	for _, rule := range []struct {
		setting string
		broken  bool
	}{
		{"auth_mode", s.AuthMode != config.DevAuth},
		{"database.url", s.Database.URL != ""},
		{"nodes", len(s.Nodes) > 0},
		{"artifacts.directory", s.Artifacts.Directory != ""},
		{"artifacts.s3.bucket", s.Artifacts.S3.Bucket != ""},
	} {
		if rule.broken {
			return s.Blame(rule.setting, fmt.Errorf("%s is set for a shared server, and this one is private; leave it out, or run `glovebox serve` and name it with --server", rule.setting))
		}
	}
	return nil
}

func shortDigest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// warm starts the server before it is needed. A client's log then shows a failure too.
func (p *privateServer) warm() {
	go func() {
		if _, err := p.connect(p.life); err != nil && p.life.Err() == nil {
			say("%v", err)
		}
	}()
}

// connect returns a client of the conversation's server, which it starts if there is none.
func (p *privateServer) connect(ctx context.Context) (*client.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	parent := filepath.Join(string(p.session.data), privateDirectory)
	for number, began := 1, time.Now(); p.own == nil; number++ {
		if err := cmp.Or(ctx.Err(), p.life.Err()); err != nil {
			return nil, err
		}
		if p.conversation == "" {
			if err := p.startIfFree(filepath.Join(parent, strconv.Itoa(number))); err != nil {
				return nil, err
			}
			continue
		}
		folder := filepath.Join(parent, "conversation-"+shortDigest(p.conversation))
		if socket := filepath.Join(folder, p.socket); answers(ctx, socket) {
			return socketClient(socket)
		}
		if err := p.startIfFree(folder); err != nil || p.own != nil {
			return p.own, err
		}
		if time.Since(began) > handoverPatience {
			return nil, fmt.Errorf("another `glovebox mcp` has the conversation %q, with other settings; end that one, give both the same flags, or name another conversation", p.conversation)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return p.own, nil
}

// startIfFree sets p.own, unless another process has the folder.
func (p *privateServer) startIfFree(path string) (err error) {
	s := p.session
	folder, err := datadir.Open(path)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(path, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return s.data.Explain(err)
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	programs, err := programsDirectory()
	if err != nil {
		return err
	}
	log := telemetry.NewLogger(os.Stderr, telemetry.Settings{LogLevel: "warn"})
	control, err := plane.Open(p.life, plane.Config{
		Settings: s.settings, Data: folder, Images: s.catalog, Variables: s.variables, Log: log, Programs: programs, NodeLog: s.nodeLog,
	})
	if err != nil {
		return err
	}
	socket := filepath.Join(path, p.socket)
	listener, err := listenOnSocket(socket)
	if err != nil {
		return errors.Join(fmt.Errorf("can't listen in %q (%w); name another data directory with --data-dir", path, err), control.Close())
	}
	p.serving.Go(func() {
		defer lock.Close()
		p.failure = errors.Join(frontdoor.Private(listener, s.settings).Serve(p.life, control, log), control.Close(), os.Remove(socket))
	})
	p.own, err = socketClient(socket)
	return err
}

// close returns once all that the server made has been removed.
func (p *privateServer) close() error {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving.Wait()
	return p.failure
}
