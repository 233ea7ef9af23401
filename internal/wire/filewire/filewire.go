// Package filewire is the protocol between control and the guest's file tool.
//
// The tool's arguments are a [Call] and its operands, with absolute paths. Then each
// side sends [Message]s, the tool on its stdout and control on its stdin. The tool
// ends each answer with one that is Done. Other processes of the sandbox's user can
// tamper with the tool, so control believes nothing that it says about anything else.
package filewire

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Call is the tool's first argument.
type Call = string

// The calls, with their operands.
const (
	// Stat PATH answers with the entry of the path itself.
	Stat Call = "stat"
	// List PATH DEPTH MAX_ENTRIES answers with entries, and does so anew for each Next.
	List Call = "list"
	// Read PATH MAX_BYTES answers with data.
	Read Call = "read"
	// Write PATH ID takes data, and puts the file in place once control is Done.
	Write Call = "write"
	// Move TO ID FROM answers with the new entry.
	Move Call = "move"
	// Discard PATH ID removes what a killed Write or Move with those operands had staged.
	Discard Call = "discard"
	// Mkdir PATH creates a directory and its parents.
	Mkdir Call = "mkdir"
	// Remove PATH deletes a tree.
	Remove Call = "remove"
)

const (
	// Window is how much the tool writes before it waits for a Next. The node keeps
	// more than that, so none is lost however slowly control's own caller reads.
	Window = 512 << 10
	// MaxData caps the data in one message.
	MaxData = 256 << 10
	// MaxEntries caps its entries.
	MaxEntries = 32
	// Patience is how long the tool waits for control, which may have crashed.
	Patience = 5 * time.Minute

	maxMessageBytes = 2 * MaxData
)

// Message is all that either side says.
type Message struct {
	Data    []byte  `cbor:"1,keyasint,omitempty"`
	Entries []Entry `cbor:"2,keyasint,omitempty"`
	Next    bool    `cbor:"3,keyasint,omitempty"`
	Done    bool    `cbor:"4,keyasint,omitempty"`
	// Failure comes with Done. Detail explains a [Failed].
	Failure Failure `cbor:"5,keyasint,omitempty"`
	Detail  string  `cbor:"6,keyasint,omitempty"`
}

// Entry describes a file.
type Entry struct {
	_ struct{} `cbor:",toarray"`
	// Name is relative to a listed directory, and otherwise empty.
	Name string
	// Mode is Linux's st_mode.
	Mode         uint32
	Size         int64
	Inode        uint64
	Seconds      int64
	Nanoseconds  int64
	Owner, Group string // Each is empty for the tool's own.
	// Target is a link's. TargetMode is of what that leads to, or zero.
	Target     string
	TargetMode uint32
}

// Failure is why a call failed.
type Failure string

// The failures.
const (
	NotFound     Failure = "not_found"
	Exists       Failure = "exists"
	NotDirectory Failure = "not_directory"
	NotRegular   Failure = "not_regular"
	InTheWay     Failure = "in_the_way"
	IntoItself   Failure = "into_itself"
	LinkLoop     Failure = "link_loop"
	ReadOnly     Failure = "read_only"
	Denied       Failure = "denied"
	NoSpace      Failure = "no_space"
	TooLarge     Failure = "too_large"
	Failed       Failure = "failed"
)

func (f Failure) Error() string { return string(f) }

// ErrMalformed is the error for bytes that are no message.
var ErrMalformed = errors.New("the message is malformed")

// Names need not be UTF-8, so they travel as bytes.
var (
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: MaxEntries, MaxMapPairs: 16, MaxNestedLevels: 4}.DecMode()
)

// Encode returns the message as it travels: its length, and then CBOR.
func (m Message) Encode() []byte {
	body, _ := encoding.Marshal(m) // Each field has an encoding.
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
}

// Receive reads one message.
func Receive(from io.Reader) (m Message, _ error) {
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return m, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessageBytes {
		return m, ErrMalformed
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return m, err
	}
	if decoding.Unmarshal(body, &m) != nil || len(m.Data) > MaxData {
		return Message{}, ErrMalformed
	}
	return m, nil
}
