package filetool

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// control is the other end of the protocol.
type control struct {
	in  io.Reader
	out io.Writer
	// room is what is left of the window.
	room int
}

var errAbandoned = errors.New("control has gone silent")

func (c *control) receive() (filewire.Message, error) {
	type received struct {
		message filewire.Message
		err     error
	}
	next := make(chan received, 1)
	go func() {
		message, err := filewire.Receive(c.in)
		next <- received{message, err}
	}()
	select {
	case r := <-next:
		return r.message, r.err
	case <-time.After(filewire.Patience):
		return filewire.Message{}, errAbandoned
	}
}

func (c *control) send(message filewire.Message) error {
	for data := message.Encode(); len(data) > 0; {
		if c.room == 0 {
			if _, err := c.receive(); err != nil {
				return errAbandoned
			}
			c.room = filewire.Window
		}
		count, err := c.out.Write(data[:min(len(data), c.room)])
		if err != nil {
			return errAbandoned
		}
		data, c.room = data[count:], c.room-count
	}
	return nil
}

// finish ends an answer with the call's outcome.
func (c *control) finish(err error) error {
	if errors.Is(err, errAbandoned) {
		return err
	}
	last := filewire.Message{Done: true, Failure: failureOf(err)}
	if last.Failure == filewire.Failed {
		last.Detail = err.Error()
	}
	return c.send(last)
}

func (c *control) sendEntry(name string) error {
	entry, err := newDescriber().describe(name)
	if errors.Is(err, unix.ENOTDIR) {
		return filewire.NotFound
	} else if err != nil {
		return err
	}
	return c.send(filewire.Message{Entries: []filewire.Entry{entry}})
}

var failures = map[unix.Errno]filewire.Failure{
	unix.ENOENT: filewire.NotFound, unix.ENOTDIR: filewire.NotDirectory, unix.ELOOP: filewire.LinkLoop,
	unix.EEXIST: filewire.InTheWay, unix.EISDIR: filewire.InTheWay, unix.ENOTEMPTY: filewire.InTheWay,
	unix.EROFS: filewire.ReadOnly, unix.EACCES: filewire.Denied, unix.EPERM: filewire.Denied, unix.EBUSY: filewire.Denied,
	unix.ENOSPC: filewire.NoSpace, unix.EDQUOT: filewire.NoSpace,
}

func failureOf(err error) filewire.Failure {
	if failure, ok := errors.AsType[filewire.Failure](err); ok || err == nil {
		return failure
	}
	errno, _ := errors.AsType[unix.Errno](err)
	if failure, ok := failures[errno]; ok {
		return failure
	}
	return filewire.Failed
}
