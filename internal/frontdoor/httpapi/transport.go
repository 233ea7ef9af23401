package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
)

// stallTimeout is how long a client may leave a body unsent, or a response
// unread. Nothing limits the length of a transfer that moves, or of a command.
const stallTimeout = time.Minute

// patientBody is a request's body, whose errors say that the client is at fault.
type patientBody struct {
	io.ReadCloser
	control *http.ResponseController
	ended   bool
}

func (b *patientBody) Read(data []byte) (int, error) {
	// Past the end, a deadline would cut the read with which the server watches for a hang-up.
	if b.ended {
		return 0, io.EOF
	}
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout)) // Both fail only with the connection.
	count, err := b.ReadCloser.Read(data)
	switch b.ended = errors.Is(err, io.EOF); {
	case err == nil || b.ended:
		_ = b.control.SetReadDeadline(time.Time{})
		return count, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return count, fault.Malformed.Errorf("nothing of the body came for %s; send it again", stallTimeout)
	default:
		return count, fault.Malformed.Errorf("the body was cut short; send it again")
	}
}

// abandon bounds the server's own wait for the rest of a body that was refused.
func (b *patientBody) abandon() {
	if !b.ended {
		_ = b.control.SetReadDeadline(time.Now().Add(time.Second))
	}
}

// responseWriter notes the status, and drops a client that has stopped reading.
type responseWriter struct {
	http.ResponseWriter
	// status is zero until the response has begun.
	status int
	// copy, if set, gets the body too.
	copy io.Writer
}

func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) WriteHeader(status int) {
	if w.status == 0 {
		w.status = status
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *responseWriter) Write(data []byte) (written int, err error) {
	w.WriteHeader(http.StatusOK)
	if w.copy != nil {
		_, _ = w.copy.Write(data) // It is memory.
	}
	for chunk := range slices.Chunk(data, 128<<10) {
		if err := w.withDeadline(func() error {
			count, err := w.ResponseWriter.Write(chunk)
			written += count
			return err
		}); err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *responseWriter) flush() error {
	return w.withDeadline(http.NewResponseController(w.ResponseWriter).Flush)
}

func (w *responseWriter) withDeadline(write func() error) error {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // Both fail only with the connection.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return write()
}

// writeReply writes all of a reply even if its client has left, so that it can
// be stored for a repeat. The library would panic at the failed write.
func writeReply(w io.Writer, body any) error { return jsonform.Write(unfailingWriter{w}, body) }

type unfailingWriter struct{ io.Writer }

func (w unfailingWriter) Write(data []byte) (int, error) {
	_, _ = w.Writer.Write(data) // A connection that has failed once stays so.
	return len(data), nil
}
