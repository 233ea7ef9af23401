package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/wire/resume"
)

const (
	// A connection that lasts steadyAfter was a success, however it ended.
	steadyAfter              = 2 * time.Second
	firstRetry, longestRetry = 20 * time.Millisecond, time.Second
	// statusDelay is how long the cluster may take to say why a pod has stopped.
	statusDelay       = 3 * time.Second
	maxComplaintBytes = 4 << 10
)

// keepAttached carries the stream over one exec after another, since API servers
// drop them, until the machine's life ends or the transport fails for good.
func (m *machine) keepAttached(answered func()) error {
	lastSteady, pause := time.Now(), firstRetry
	for operation := int64(1); m.life.Err() == nil; operation++ {
		began := time.Now()
		var heard atomic.Bool
		err := m.attach(operation, func() {
			heard.Store(true)
			answered()
		})
		if heard.Load() && time.Since(began) > steadyAfter {
			lastSteady, pause = time.Now(), firstRetry
		}
		_, exited := errors.AsType[exec.CodeExitError](err)
		switch {
		case m.life.Err() != nil:
			continue
		case errors.Is(err, resume.ErrViolation), errors.Is(err, errStreamClosed), time.Since(lastSteady) > guestwire.AttachPatience:
			return err
		case exited:
			// The relay also dies with its pod, and then the reason is worth a wait.
			m.pause(statusDelay)
			return err
		}
		// A first attempt may come before the kubelet knows of the container.
		if heard.Load() || pause == longestRetry {
			m.driver.Log.Info("the exec stream is down; attaching again", "sandbox", *cmp.Or(m.assigned.Load(), &m.SandboxID), "error", err)
		}
		m.pause(pause)
		pause = min(2*pause, longestRetry)
	}
	return nil
}

func (m *machine) pause(length time.Duration) {
	select {
	case <-time.After(length):
	case <-m.life.Done():
	}
}

var errStreamClosed = errors.New("the node closed the stream")

// attach runs one exec, and calls answered if anything comes through it.
func (m *machine) attach(operation int64, answered func()) error {
	ctx, cancel := context.WithCancel(logr.NewContext(m.life, logr.Discard()))
	defer cancel()
	ours, theirs := net.Pipe()
	carried := make(chan error, 1)
	go func() {
		// While the exec runs, only a closed stream ends this.
		defer cancel()
		carried <- m.stream.Carry(ours)
	}()
	// A server that accepts a connection and says nothing would otherwise hold it for ever.
	silence := time.AfterFunc(guestwire.AcceptWindow, cancel)
	defer silence.Stop()
	stdout := watchedWriter{theirs, sync.OnceFunc(func() {
		silence.Stop()
		answered()
	})}
	complaint := complaint{overflow: func() { m.stream.Close() }}
	argv := append([]string{GuestProgram}, guestwire.ExecArguments(m.signing, m.SandboxID, operation, time.Now())...)
	err := m.driver.api.exec(ctx, m.name, argv, remotecommand.StreamOptions{Stdin: theirs, Stdout: stdout, Stderr: &complaint})
	theirs.Close()
	if carryErr := <-carried; errors.Is(carryErr, resume.ErrViolation) {
		err = carryErr
	} else if m.stream.Closed() {
		err = errStreamClosed
	}
	return fmt.Errorf("pods/exec ended: %w %q", cmp.Or(err, io.EOF), complaint.text())
}

type watchedWriter struct {
	io.Writer
	onWrite func()
}

func (w watchedWriter) Write(data []byte) (int, error) {
	w.onWrite()
	return w.Writer.Write(data)
}

// complaint keeps the beginning of the relay's stderr, and ends the stream of one that goes on.
type complaint struct {
	overflow func()

	mu   sync.Mutex
	kept []byte
}

func (c *complaint) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.kept)+len(data) > maxComplaintBytes {
		c.overflow()
		return 0, io.ErrShortWrite
	}
	c.kept = append(c.kept, data...)
	return len(data), nil
}

func (c *complaint) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(bytes.TrimSpace(c.kept))
}
