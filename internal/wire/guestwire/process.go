package guestwire

// Background makes a request's command a process, which the node talks to as it runs.
type Background struct {
	// Terminal, if set, stands in place of the three pipes. Its output is Stdout.
	Terminal *TerminalSize `cbor:"terminal"`
	// Channel gives the program a pipe as its descriptor 3, whose bytes come in Channel
	// frames. Each follows all that the program had written to its other two by then.
	Channel bool `cbor:"channel"`
	// Linger lets what the program has started outlive it.
	Linger bool `cbor:"linger"`
	// FileTool runs the guest's own file tool, with all but the first of Argv.
	FileTool bool `cbor:"file_tool"`
}

// TerminalSize is in characters.
type TerminalSize struct {
	Columns uint16 `cbor:"columns"`
	Rows    uint16 `cbor:"rows"`
}

// Started says that a process's program runs. One that can't has only a [Result].
type Started struct {
	Identity Identity `cbor:"identity"`
	PID      int32    `cbor:"pid"`
}

// Signal is for a process's group.
type Signal struct {
	Number uint8 `cbor:"number"`
}
