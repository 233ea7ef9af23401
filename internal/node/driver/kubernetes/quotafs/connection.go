//go:build linux

package quotafs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	workers          = 8
	maxTransferBytes = 256 << 10
	messageBytes     = maxTransferBytes + 4096
)

// Opcodes, from linux/fuse.h.
const (
	opRelease   = 18
	opInit      = 26
	opInterrupt = 36
)

// A connection carries requests from the kernel to a file system.
//
// It stands in for [fuse.Server] to keep one order: a RELEASE is answered before
// any later request is read. The kernel doesn't wait for that answer in close, so
// without the order a write could be refused room that a closed file has freed.
type connection struct {
	file *os.File
	raw  syscall.RawConn
	// reading is held by the worker whose turn it is to read.
	reading sync.Mutex
	workers sync.WaitGroup

	end     sync.Once
	ended   chan struct{}
	failure error
}

func newConnection(device *os.File) (*connection, error) {
	raw, err := device.SyscallConn()
	return &connection{file: device, raw: raw, ended: make(chan struct{})}, err
}

// serve starts the workers, and returns a channel that closes when they stop reading.
func (c *connection) serve(fs fuse.RawFileSystem) <-chan struct{} {
	protocol := fuse.NewProtocolServer(fs, &fuse.MountOptions{
		MaxWrite: maxTransferBytes,
		// Past this limit the kernel would hold a RELEASE back, out of order.
		MaxBackground:            math.MaxUint16,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		// The second spares each write a request for security.capability.
		ExtraCapabilities:    fuse.CAP_READDIRPLUS_AUTO | fuse.CAP_HANDLE_KILLPRIV_V2,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
	})
	for range workers {
		c.workers.Go(func() {
			err := c.work(protocol)
			c.end.Do(func() {
				c.failure = err
				close(c.ended)
			})
		})
	}
	return c.ended
}

func (c *connection) work(protocol *fuse.ProtocolServer) error {
	in, out := make([]byte, messageBytes), make([]byte, messageBytes)
	answer := func(request []byte) {
		if n, status := protocol.HandleRequest([][]byte{request}, [][]byte{out}); !status.Ok() {
			c.refuse(request, status)
		} else if n > 0 {
			_ = c.write(out[:n]) // It fails only if nobody is waiting.
		}
	}
	for {
		c.reading.Lock()
		request, err := c.read(in)
		if request == nil {
			c.reading.Unlock()
			return err
		}
		switch headerOf(request).Opcode {
		case opInit, opRelease:
			answer(request)
			c.reading.Unlock()
		case opInterrupt:
			c.reading.Unlock()
			// As on a disk, calls run to their end. This tells the kernel not to ask again.
			c.refuse(request, fuse.ENOSYS)
		default:
			c.reading.Unlock()
			answer(request)
		}
	}
}

func headerOf(request []byte) *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&request[0])) }

// read returns no request once the connection is over.
func (c *connection) read(buffer []byte) (request []byte, err error) {
	var n int
	waiting := c.raw.Read(func(fd uintptr) bool {
		n, err = uninterrupted(func() (int, error) { return unix.Read(int(fd), buffer) })
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waiting == nil && err == nil:
		return buffer[:n], nil
	case waiting == nil && !errors.Is(err, unix.ENODEV):
		return nil, fmt.Errorf("reading /dev/fuse: %w", err)
	}
	return nil, nil
}

// write takes no lock, unlike the file's own method: one write may wait for another.
func (c *connection) write(message []byte) (err error) {
	if closed := c.raw.Control(func(fd uintptr) { _, err = unix.Write(int(fd), message) }); closed != nil {
		return closed
	}
	return err
}

func (c *connection) send(header fuse.OutHeader, body ...any) error {
	header.Length = uint32(binary.Size(header))
	for _, part := range body {
		header.Length += uint32(binary.Size(part))
	}
	var message []byte
	for _, part := range append([]any{header}, body...) {
		var err error
		if message, err = binary.Append(message, binary.NativeEndian, part); err != nil {
			return err
		}
	}
	return c.write(message)
}

func (c *connection) refuse(request []byte, status fuse.Status) {
	_ = c.send(fuse.OutHeader{Unique: headerOf(request).Unique, Status: -int32(status)}) // As for an answer.
}

func (c *connection) invalidate(what fuse.NotifyInvalInodeOut) error {
	return c.send(fuse.OutHeader{Status: -fuse.NOTIFY_INVAL_INODE}, what)
}

// holds reports whether the kernel still has an inode.
func (c *connection) holds(id uint64) bool {
	return !errors.Is(c.invalidate(fuse.NotifyInvalInodeOut{Ino: id, Off: -1}), unix.ENOENT)
}

// expire has the kernel ask again for an inode's attributes.
func (c *connection) expire(id uint64) {
	_ = c.invalidate(fuse.NotifyInvalInodeOut{Ino: id, Off: -1}) // An inode that has gone has none.
}

// writeBack returns once the kernel has written an inode's dirty pages, and
// dropped them all. It needs another worker to serve those writes.
func (c *connection) writeBack(id uint64) {
	_ = c.invalidate(fuse.NotifyInvalInodeOut{Ino: id}) // An inode that has gone has no pages.
}

// close aborts the connection, and waits for the requests under way.
func (c *connection) close() error {
	err := c.file.Close()
	c.workers.Wait()
	return errors.Join(err, c.failure)
}
