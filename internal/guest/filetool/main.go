// Package filetool is the guest's program for file calls on paths outside the
// workspace. It runs as a background process of the sandbox's user, so it can do
// nothing that a command could not. Package filewire has its protocol.
package filetool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// Main runs one call, and returns the status to exit with.
func Main(args []string) (exitCode int) {
	// Its threads count against the sandbox's pids_max.
	runtime.GOMAXPROCS(1)
	unix.Umask(0o022)
	if err := Serve(args, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "file tool:", err)
		return 1
	}
	return 0
}

// Serve runs one call. A failure of the call itself is an answer, and no error.
func Serve(args []string, stdin io.Reader, stdout io.Writer) error {
	c := &control{in: stdin, out: stdout, room: filewire.Window}
	is := func(call filewire.Call, operands int) bool { return len(args) == 1+operands && args[0] == call }
	switch {
	case is(filewire.Stat, 1):
		return c.finish(c.sendEntry(args[1]))
	case is(filewire.List, 3):
		depth, depthErr := strconv.Atoi(args[2])
		most, mostErr := strconv.Atoi(args[3])
		if err := errors.Join(depthErr, mostErr); err != nil {
			return err
		}
		for {
			if err := c.finish(list(c, args[1], depth, most)); err != nil {
				return err
			}
			if _, err := c.receive(); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	case is(filewire.Read, 2):
		most, err := strconv.ParseInt(args[2], 10, 64)
		if err != nil {
			return err
		}
		return c.finish(read(c, args[1], most))
	case is(filewire.Write, 2):
		return c.finish(write(c, args[1], args[2]))
	case is(filewire.Move, 3):
		if err := move(args[3], args[1], args[2]); err != nil {
			return c.finish(err)
		}
		return c.finish(c.sendEntry(args[1]))
	case is(filewire.Discard, 2):
		return c.finish(discard(args[1], args[2]))
	case is(filewire.Mkdir, 1):
		return c.finish(mkdir(args[1]))
	case is(filewire.Remove, 1):
		return c.finish(remove(args[1]))
	}
	return fmt.Errorf("there is no call %q; run the same release of glovebox and glovebox-node", args)
}
