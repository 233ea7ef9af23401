package egress

import (
	"bufio"
	"context"
	"io"
	"sync"
	"time"
)

// copyBytes is large enough that a transfer's cost is in its bytes, and not in its calls.
const copyBytes = 128 << 10

// client is one connection to the proxy. Its context ends when it has been idle
// for too long, and that closes everything that was opened for it.
type client struct {
	ctx   context.Context
	end   context.CancelFunc
	input *bufio.Reader
	conn  io.ReadWriteCloser
	// workers are the goroutines that close waits for.
	workers sync.WaitGroup

	mu       sync.Mutex
	patience time.Duration
	idle     *time.Timer
}

func newClient(ctx context.Context, conn io.ReadWriteCloser) *client {
	c := &client{conn: conn, patience: idleTimeout}
	c.ctx, c.end = context.WithCancel(ctx)
	c.idle = time.AfterFunc(c.patience, c.end)
	// Reading ahead is how a client that hangs up is noticed while the server is silent.
	ahead, pump := io.Pipe()
	c.input = bufio.NewReaderSize(ahead, maxHeaderBytes)
	c.workers.Go(func() {
		_, err := io.Copy(activeWriter{pump, c}, struct{ io.Reader }{conn})
		c.setPatience(farewellTimeout)
		pump.CloseWithError(err)
	})
	c.closeAtEnd(ahead)
	c.closeAtEnd(conn)
	return c
}

func (c *client) closeAtEnd(resource io.Closer) {
	c.workers.Go(func() {
		<-c.ctx.Done()
		resource.Close()
	})
}

func (c *client) close() {
	c.end()
	c.workers.Wait()
	c.idle.Stop()
}

// setPatience lowers the time for which the connection may be idle, and starts it again.
func (c *client) setPatience(patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.patience = min(c.patience, patience)
	c.idle.Reset(c.patience)
}

func (c *client) Write(p []byte) (int, error) { return activeWriter{c.conn, c}.Write(p) }

// activeWriter counts each finished write as a sign of life.
type activeWriter struct {
	to     io.Writer
	client *client
}

func (w activeWriter) Write(p []byte) (int, error) {
	defer w.client.setPatience(idleTimeout)
	return w.to.Write(p)
}

// splice joins the client to a server, until the server has finished.
func (c *client) splice(server io.ReadWriteCloser) {
	c.closeAtEnd(server)
	// An error on either side only ends the connection, as it would without a proxy.
	c.workers.Go(func() {
		_, _ = io.Copy(struct{ io.Writer }{server}, struct{ io.Reader }{c.input})
		_ = closeWrite(server)
	})
	_, _ = io.CopyBuffer(c, struct{ io.Reader }{server}, make([]byte, copyBytes))
}
