package cli

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// watchSize polls, as Windows has no signal for a change of size.
func watchSize(context.Context) <-chan time.Time { return time.Tick(250 * time.Millisecond) }

// enableEscapeSequences has the console act on them, where it would print them.
func enableEscapeSequences() (restore func()) {
	console := windows.Handle(os.Stdout.Fd())
	var mode uint32
	if windows.GetConsoleMode(console, &mode) != nil {
		return func() {}
	}
	// A console that is too old for this is still of some use.
	_ = windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING|windows.DISABLE_NEWLINE_AUTO_RETURN)
	return func() { _ = windows.SetConsoleMode(console, mode) }
}
