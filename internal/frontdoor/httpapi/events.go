package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
)

const eventStreamType = "text/event-stream"

// heartbeatInterval keeps proxies from closing a stream that has nothing to say.
const heartbeatInterval = 15 * time.Second

func (c *call) wantsEvents() bool {
	return strings.Contains(strings.ToLower(strings.Join(c.request.Header.Values("Accept"), ",")), eventStreamType)
}

// eventStream writes server-sent events, whose data is JSON. A client that has
// left is no error here: the call's context says so.
type eventStream struct {
	mu     sync.Mutex
	writer *responseWriter
}

// streamEvents answers with the events that produce sends. Its error becomes the last of them.
func (c *call) streamEvents(produce func(*eventStream) error) {
	c.writer.Header().Set("Content-Type", eventStreamType)
	// Otherwise nginx holds the events back.
	c.writer.Header().Set("X-Accel-Buffering", "no")
	stream := &eventStream{writer: c.writer}
	stream.write(nil)

	var beating sync.WaitGroup
	defer beating.Wait()
	done := make(chan struct{})
	defer close(done)
	beating.Go(func() {
		for ticks := time.Tick(heartbeatInterval); ; {
			select {
			case <-ticks:
				stream.write([]byte(":\n\n"))
			case <-done:
				return
			}
		}
	})
	err := produce(stream)
	if pending, ok := errors.AsType[*tools.Pending](err); ok {
		stream.send("suspended", 0, pending)
	} else if err != nil {
		stream.mu.Lock()
		reply := c.errorReply(err)
		stream.mu.Unlock()
		stream.send("error", 0, reply)
	}
}

// send sends an event. A number other than zero is its id, from which a client can resume.
func (s *eventStream) send(name string, number int64, data any) {
	var text bytes.Buffer
	if number != 0 {
		fmt.Fprintf(&text, "id: %d\n", number)
	}
	fmt.Fprintf(&text, "event: %s\ndata: ", name)
	if err := jsonform.Write(&text, data); err != nil {
		panic(err) // The types are ours.
	}
	s.write(append(text.Bytes(), '\n'))
}

func (s *eventStream) write(text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.writer.Write(text); err == nil {
		_ = s.writer.flush()
	}
}
