package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// IsEmbedded reports whether a node's arguments are those that control gives its child.
func IsEmbedded(args []string) bool { return len(args) > 0 && strings.HasPrefix(args[0], "{") }

// RunEmbedded runs a node for its parent, over the sockets that it inherited.
func RunEmbedded(args []string) error {
	d := new(daemon)
	if json.Unmarshal([]byte(strings.Join(args, "")), &d.settings) != nil || d.settings.NodeID != "" && d.settings.ReaperInterval <= 0 {
		return errors.New("these are not the settings that glovebox passes; install all four programs from one release")
	}
	sockets := []*os.File{os.NewFile(nodewire.PrivateFD, "control's socket")}
	if d.settings.NodeID != "" {
		sockets = append(sockets, os.NewFile(nodewire.JudgeFD, "the reaper's socket"))
	}
	if err := confine(d.settings, args, sockets...); err != nil {
		return err
	}
	conns := make([]net.Conn, len(sockets))
	for i, socket := range sockets {
		var err error
		if conns[i], err = net.FileConn(socket); err != nil {
			return fmt.Errorf("%s was not inherited (%w); let glovebox start this program, or give it --config", socket.Name(), err)
		}
		// Unlike its copy, it would pass to every program that the node starts.
		socket.Close()
	}
	if d.settings.NodeID != "" {
		d.judge = nodewire.DialPrivateJudge(conns[1])
	}
	d.serve = func(ctx context.Context, node sandbox.Node, shutdown func() error) error {
		return nodewire.ServePrivate(ctx, conns[0], node, shutdown)
	}
	return d.run()
}
