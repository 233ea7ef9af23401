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

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

const program = "glovebox-node"

// Node is a running child. It ends, with all of its sandboxes, when it is closed
// or when this process dies.
type Node struct {
	sandbox.Node
	Description sandbox.Description

	cmd  *exec.Cmd
	conn net.Conn
	log  *nodeLog
}

// Start starts the node that is in the directory of programs, and waits for it
// to answer. Its log goes to log.
func Start(ctx context.Context, programs string, settings nodewire.Settings, log io.Writer) (*Node, error) {
	path := filepath.Join(programs, program)
	if _, err := os.Stat(path); err != nil && supported {
		return nil, fmt.Errorf("can't find %s in %q; install all four programs in one directory", program, programs)
	}
	argument, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	n := &Node{log: &nodeLog{to: log}}
	// The environment is empty, so that no secret of control's can be read from the node.
	n.cmd = &exec.Cmd{Path: path, Args: []string{program}, Env: []string{}, Dir: "/", Stderr: n.log}
	// Linux takes at most 128 KiB in one argument, and an allowlist can be longer.
	for piece := range slices.Chunk(argument, 64<<10) {
		n.cmd.Args = append(n.cmd.Args, string(piece))
	}
	if n.conn, err = startConnected(n.cmd); err != nil {
		return nil, err
	}
	n.Node = nodewire.DialPrivate(n.conn)
	if n.Description, err = n.Describe(ctx); err != nil {
		if failure := n.Close(); failure != nil && ctx.Err() == nil {
			return nil, failure
		}
		return nil, err
	}
	return n, nil
}

// Pid returns the node's process id.
func (n *Node) Pid() int { return n.cmd.Process.Pid }

// Close ends the node, and returns once it has removed all that it made.
func (n *Node) Close() error {
	n.conn.Close()
	err := n.cmd.Wait()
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
