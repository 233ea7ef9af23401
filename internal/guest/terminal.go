package guest

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// openTerminal returns our end of a new terminal, and the program's.
func openTerminal(user int, size guestwire.TerminalSize) (_ *os.File, theirs int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	ours := os.NewFile(uintptr(fd), "terminal")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err == nil {
		theirs, err = unix.Open(fmt.Sprint("/dev/pts/", number), flags, 0)
	}
	if err != nil {
		return nil, 0, errors.Join(err, ours.Close())
	}
	modes, err := unix.IoctlGetTermios(theirs, unix.TCGETS)
	if err == nil {
		// So that a backspace takes a whole character.
		modes.Iflag |= unix.IUTF8
		err = errors.Join(unix.IoctlSetTermios(theirs, unix.TCSETS, modes), unix.Fchown(theirs, user, user), resizeTerminal(ours, size))
	}
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(theirs), ours.Close())
	}
	return ours, theirs, nil
}

func resizeTerminal(terminal *os.File, size guestwire.TerminalSize) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: size.Columns, Row: size.Rows})
	})
	return errors.Join(controlErr, err)
}
