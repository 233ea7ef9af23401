package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// stdio is the standard streams of one command.
type stdio struct {
	// commandEnds are the command's descriptors, from 0.
	commandEnds []int
	input       *os.File
	// terminal, if there is one, is also the file of the first outlet.
	terminal *os.File
	outlets  []*outlet
	relays   sync.WaitGroup
	// spared keeps a cell that has passed a limit from ending well, and losing its interpreter a moment later.
	spared func() bool
}

// openStdio makes the streams and starts to relay them. Without input, the
// command reads /dev/null.
func openStdio(user int, j job, spared func() bool) (_ *stdio, err error) {
	s := &stdio{spared: spared}
	defer func() {
		if err != nil {
			s.finish()
		}
	}()
	if j.Background != nil && j.Background.Terminal != nil {
		return s, s.addTerminal(user, j)
	}
	if j.stdin == nil {
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		s.commandEnds = append(s.commandEnds, null)
	} else {
		if s.input, err = s.addPipe(user, true); err != nil {
			return nil, err
		}
		go func() {
			feed(s.input, j.stdin)
			s.input.Close()
		}()
	}
	frameTypes := []guestwire.FrameType{guestwire.FrameStdout, guestwire.FrameStderr}
	if j.Background != nil && j.Background.Channel {
		frameTypes = append(frameTypes, guestwire.FrameChannel)
	}
	for _, frameType := range frameTypes {
		pipe, err := s.addPipe(user, false)
		if err == nil {
			err = s.addOutlet(pipe, frameType, j.out)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *stdio) addTerminal(user int, j job) (err error) {
	var theirs int
	if s.terminal, theirs, err = openTerminal(user, *j.Background.Terminal); err != nil {
		return err
	}
	s.commandEnds = []int{theirs, theirs, theirs}
	if j.stdin != nil {
		go feed(s.terminal, j.stdin)
	}
	return s.addOutlet(s.terminal, guestwire.FrameStdout, j.out)
}

func (s *stdio) addOutlet(file *os.File, frameType guestwire.FrameType, out *guestwire.Stream) error {
	o, err := newOutlet(file, frameType, out)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if frameType == guestwire.FrameChannel {
		o.earlier, o.mayPass = slices.Clone(s.outlets), s.spared
	}
	s.outlets = append(s.outlets, o)
	s.relays.Go(o.relay)
	return nil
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

func (s *stdio) commandFDs() (fds []uintptr) {
	for _, fd := range s.commandEnds {
		fds = append(fds, uintptr(fd))
	}
	return fds
}

// report writes to the command's stderr on its behalf.
func (s *stdio) report(message string) {
	_, _ = unix.Write(s.commandEnds[2], []byte(message)) // The exit code tells the story without it.
}

func (s *stdio) closeCommandEnds() {
	for _, fd := range slices.Compact(s.commandEnds) {
		unix.Close(fd)
	}
	s.commandEnds = nil
}

// drain relays all that has been written so far.
func (s *stdio) drain() {
	for _, o := range s.outlets {
		o.drain()
	}
}

// finish relays what is left in the pipes, and closes them. It doesn't wait for
// their end, which a descriptor parked in a socket could put off for ever.
func (s *stdio) finish() {
	s.closeCommandEnds()
	if s.input != nil {
		s.input.Close()
	}
	for _, o := range s.outlets {
		_ = o.file.SetReadDeadline(time.Now()) // Fails only on a file that can't be polled.
	}
	s.relays.Wait()
	s.drain()
	for _, o := range s.outlets {
		o.close()
	}
}

func feed(to *os.File, stdin <-chan io.ReadCloser) {
	if input, ok := <-stdin; ok {
		defer input.Close()
		// A command need not read its input, so a broken pipe is no error.
		_, _ = io.Copy(to, input)
	}
}
