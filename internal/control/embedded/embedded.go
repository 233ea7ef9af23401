// Package embedded starts glovebox-node as control's child, for when no node is
// configured. It is the only place where control starts a process.
package embedded

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

const program = "glovebox-node"

var errNotLinux = errors.New("sandboxes need Linux; run this in a Linux machine or virtual machine")

// Node is a running child. It ends, with all of its sandboxes, when it is closed
// or when this process dies.
type Node struct {
	sandbox.Node
	Description sandbox.Description

	cmd      *exec.Cmd
	conn     net.Conn
	log      *nodeLog
	draining atomic.Bool
	done     chan struct{}
	// exit is set before done is closed.
	exit error
}

// Start starts the node that is in the directory of programs, and waits for it
// to answer. Its log goes to log. It has no id, and so no reaper and no
// persistent volumes.
func Start(ctx context.Context, programs string, settings nodewire.Settings, log io.Writer) (*Node, error) {
	settings.NodeID = ""
	return start(ctx, programs, settings, nil, log)
}

// StartSupervised is [Start] for a node with an id. Its reaper may call the judge
// before this returns.
func StartSupervised(ctx context.Context, programs string, settings nodewire.Settings, judge sandbox.Judge, log io.Writer) (*Node, error) {
	if settings.NodeID == "" || judge == nil {
		return nil, errors.New("a supervised node needs an id and a judge")
	}
	return start(ctx, programs, settings, judge, log)
}

func start(ctx context.Context, programs string, settings nodewire.Settings, judge sandbox.Judge, log io.Writer) (*Node, error) {
	path, err := locate(programs)
	if err != nil {
		return nil, err
	}
	argument, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	n := &Node{log: &nodeLog{to: log}, done: make(chan struct{})}
	// The environment is empty, so that no secret of control's can be read from the node.
	n.cmd = &exec.Cmd{Path: path, Args: []string{program}, Env: []string{}, Dir: "/", Stderr: n.log}
	// Linux takes at most 128 KiB in one argument, and an allowlist can be longer.
	for piece := range slices.Chunk(argument, 64<<10) {
		n.cmd.Args = append(n.cmd.Args, string(piece))
	}
	sockets := 1
	if judge != nil {
		sockets++
	}
	conns, err := startConnected(n.cmd, sockets)
	if err != nil {
		return nil, err
	}
	n.conn = conns[0]
	if judge != nil {
		go nodewire.ServePrivateJudge(conns[1], judge) // The node's end closes however it dies.
	}
	go func() {
		n.exit = n.cmd.Wait()
		close(n.done)
	}()
	n.Node = nodewire.DialPrivate(n.conn)
	if n.Description, err = n.Describe(ctx, ""); err != nil {
		if failure := n.Close(); failure != nil && ctx.Err() == nil {
			return nil, failure
		}
		return nil, err
	}
	return n, nil
}

func locate(programs string) (string, error) {
	if !supported {
		return "", errNotLinux
	}
	path := filepath.Join(programs, program)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("can't find %s in %q; install all four programs in one directory", program, programs)
	}
	return path, nil
}

// Pid returns the node's process id.
func (n *Node) Pid() int { return n.cmd.Process.Pid }

// Done is closed once the node has ended, for any reason. [Node.Close] says why.
func (n *Node) Done() <-chan struct{} { return n.done }

// Drain tells the node to end in order, and does not wait. Running commands get
// their results, with SERVICE_SHUTDOWN.
func (n *Node) Drain() {
	n.draining.Store(true)
	_ = n.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
}

// Close ends the node, and returns once it has removed all that it made. It may
// be called again.
func (n *Node) Close() error {
	// Hanging up would lose the results of a drain.
	if n.draining.Load() {
		<-n.done
	}
	n.conn.Close()
	<-n.done
	err := n.exit
	if err != nil && n.log.fatal != "" {
		return errors.New(n.log.fatal)
	} else if err != nil {
		return fmt.Errorf("the node ended (%w); --verbose shows its log, and the next start reclaims what it left", err)
	}
	return nil
}

// nodeLog passes the node's log on, and picks out the line that says why it gave up.
type nodeLog struct {
	to      io.Writer
	pending []byte
	fatal   string
}

func (l *nodeLog) Write(data []byte) (int, error) {
	l.pending = append(l.pending, data...)
	for {
		line, rest, whole := bytes.Cut(l.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		if reason, ok := strings.CutPrefix(string(line), nodewire.FatalPrefix); ok {
			l.fatal = reason
		} else {
			_, _ = fmt.Fprintf(l.to, "%s\n", line) // A lost log line must not stop the node.
		}
		l.pending = rest
	}
}
