package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastAnswers is how long the requests under way have, once the input has ended.
// Clients send a signal after about two seconds.
const lastAnswers = time.Second

// ServeStream serves one client, a message to a line, until its input or ctx ends.
// Whatever is still running is then cancelled. One read of in may outlast it.
func (a *Adapter) ServeStream(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &stream{out: out, incoming: make(chan jsonrpc.Message), life: ctx, end: cancel}
	failed := make(chan error, 1)
	go func() {
		defer cancel()
		failed <- s.receive(bufio.NewReader(in))
		for deadline := time.Now().Add(lastAnswers); s.busy() && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
	}()
	session, err := a.newServer(ctx).Connect(ctx, s, nil)
	if err != nil {
		return err
	}
	_ = session.Wait() // A client that has closed its end has only left.
	select {
	case err := <-failed:
		return err
	default:
		return nil
	}
}

// stream is the stdio transport. The SDK's own ends the session, and with it the
// workspace, at the first line that it can't read.
type stream struct {
	incoming chan jsonrpc.Message
	life     context.Context
	end      context.CancelFunc

	writing sync.Mutex
	out     io.Writer

	// unanswered holds, by id, each request whose answer is still wanted.
	unanswered sync.Map
}

func (s *stream) receive(in *bufio.Reader) error {
	for s.life.Err() == nil {
		line, whole, err := readLine(in)
		if line = tidy(line); !whole {
			_ = s.writeLine(refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is over %d MiB; send less, and large data as a file", maxMessageBytes>>20)))
		} else if len(line) > 0 {
			s.accept(line)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("can't read from the MCP client: %w", err)
		}
	}
	return nil
}

// readLine reads to the end of a line, and keeps it only if it is within the limit.
func readLine(in *bufio.Reader) (line []byte, whole bool, err error) {
	for whole, err = true, bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = in.ReadSlice('\n')
		if whole = whole && len(line)+len(piece) <= maxMessageBytes; whole {
			line = append(line, piece...)
		}
	}
	return line, whole, err
}

func (s *stream) accept(line []byte) {
	message, refusal := parseMessage(line)
	if refusal != nil {
		_ = s.writeLine(refusal) // It fails only when the client has left.
		return
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		s.unanswered.Store(request.ID, request)
	} else if ok {
		s.unanswered.Delete(cancelledBy(request))
	}
	select {
	case s.incoming <- message:
	case <-s.life.Done():
	}
}

func (s *stream) busy() bool {
	for range s.unanswered.Range {
		return true
	}
	return false
}

// writeLine doesn't let a client that has stopped reading hold up the end.
func (s *stream) writeLine(text []byte) error {
	written := make(chan error, 1)
	go func() {
		s.writing.Lock()
		defer s.writing.Unlock()
		_, err := s.out.Write(append(text, '\n'))
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-s.life.Done():
		return io.ErrClosedPipe
	}
}

// Connect implements [sdk.Transport].
func (s *stream) Connect(context.Context) (sdk.Connection, error) { return s, nil }

// Read implements [sdk.Connection].
func (s *stream) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-s.incoming:
		return message, nil
	case <-s.life.Done():
		return nil, io.EOF
	}
}

// Write implements [sdk.Connection].
func (s *stream) Write(_ context.Context, message jsonrpc.Message) error {
	text, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		// A client takes the answer to what it has cancelled for a fault.
		request, wanted := s.unanswered.Load(response.ID)
		if !wanted {
			return nil
		}
		// By then the client may have used the id again.
		defer s.unanswered.CompareAndDelete(response.ID, request)
	}
	return s.writeLine(text)
}

// Close implements [sdk.Connection].
func (s *stream) Close() error {
	s.end()
	return nil
}

// SessionID implements [sdk.Connection].
func (*stream) SessionID() string { return "" }
