package guest

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// After a short read the relay pauses, so that a program that writes a byte at
// a time costs a frame a millisecond and not a frame a byte.
const (
	shortReadBytes = 4 << 10
	coalescePause  = time.Millisecond
	// unpausedReads spares the first few lines of output the pause.
	unpausedReads = 16
)

// stdio is the standard streams of one command.
type stdio struct {
	// commandEnds are the command's descriptors 0, 1 and 2.
	commandEnds []int
	input       *os.File
	outputs     []*os.File
	relays      sync.WaitGroup
}

// openStdio makes the streams and starts to relay them. Without input, the
// command reads /dev/null.
func openStdio(user int, stdin <-chan io.ReadCloser, out *guestwire.Stream) (_ *stdio, err error) {
	s := &stdio{}
	defer func() {
		if err != nil {
			s.finish()
		}
	}()
	if stdin == nil {
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		s.commandEnds = append(s.commandEnds, null)
	} else {
		if s.input, err = s.addPipe(user, true); err != nil {
			return nil, err
		}
		go feed(s.input, stdin)
	}
	for _, frameType := range []guestwire.FrameType{guestwire.FrameStdout, guestwire.FrameStderr} {
		pipe, err := s.addPipe(user, false)
		if err != nil {
			return nil, err
		}
		s.outputs = append(s.outputs, pipe)
		s.relays.Go(func() { relay(pipe, frameType, out) })
	}
	return s, nil
}

// addPipe gives the command one end of a new pipe, and returns the other.
func (s *stdio) addPipe(user int, commandReads bool) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	if commandReads {
		ours, theirs = theirs, ours
	}
	s.commandEnds = append(s.commandEnds, theirs)
	// Only a pipe's owner can reopen it as /dev/stdout.
	if err := errors.Join(unix.Fchown(theirs, user, user), unix.SetNonblock(ours, true)); err != nil {
		unix.Close(ours)
		return nil, err
	}
	return os.NewFile(uintptr(ours), "pipe"), nil
}

func (s *stdio) commandFDs() []uintptr {
	return []uintptr{uintptr(s.commandEnds[0]), uintptr(s.commandEnds[1]), uintptr(s.commandEnds[2])}
}

// report writes to the command's stderr on its behalf.
func (s *stdio) report(message string) {
	_, _ = unix.Write(s.commandEnds[2], []byte(message)) // The exit code tells the story without it.
}

func (s *stdio) closeCommandEnds() {
	for _, fd := range s.commandEnds {
		unix.Close(fd)
	}
	s.commandEnds = nil
}

// finish relays what is left in the pipes, and closes them. It doesn't wait for
// their end, which a descriptor parked in a socket could put off for ever.
func (s *stdio) finish() {
	s.closeCommandEnds()
	if s.input != nil {
		s.input.Close()
	}
	for _, pipe := range s.outputs {
		_ = pipe.SetReadDeadline(time.Now()) // Fails only on a file that can't be polled.
	}
	s.relays.Wait()
	for _, pipe := range s.outputs {
		pipe.Close()
	}
}

func feed(pipe *os.File, stdin <-chan io.ReadCloser) {
	input, ok := <-stdin
	if !ok {
		return
	}
	defer input.Close()
	// A command need not read its input, so a broken pipe is no error.
	_, _ = io.Copy(pipe, input)
	pipe.Close()
}

func relay(pipe *os.File, frameType guestwire.FrameType, out *guestwire.Stream) {
	buffer := make([]byte, guestwire.MaxOutputBytes)
	for reads := 0; ; reads++ {
		n, err := pipe.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n, err = readNow(pipe, buffer)
		}
		if n <= 0 || err != nil || out.SendRaw(frameType, buffer[:n]) != nil {
			return
		}
		if n < shortReadBytes && reads >= unpausedReads {
			time.Sleep(coalescePause)
		}
	}
}

// readNow reads what is already in the pipe, whatever its deadline.
func readNow(pipe *os.File, buffer []byte) (n int, err error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) })
	return n, errors.Join(controlErr, err)
}
