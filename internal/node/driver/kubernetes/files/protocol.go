// Package files is both ends of the files sidecar's port. [NewServer] serves a
// volume, and a [Client] is one.
//
// The protocol is HTTP/2 without TLS. Each operation is a POST to /v1/NAME with a
// bearer token, and a request and a reply in CBOR. An upload is multipart: the
// request, then the content. A download is an octet stream, with the reply in a trailer.
//
// The sidecar shares its kernel with hostile code, so the client believes no more
// of it than the node does of a guest.
package files

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"

	"github.com/fxamacker/cbor/v2"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Port is the sidecar's, and PortName its name in a pod's spec.
const (
	Port     = 8081
	PortName = "files"
)

const (
	prefix       = "/v1/"
	replyTrailer = "Glovebox-Reply"
)

// The operations.
const (
	opDescribe   = "describe"
	opResolve    = "resolve"
	opStat       = "stat"
	opRead       = "read"
	opWrite      = "write"
	opList       = "list"
	opMkdir      = "mkdir"
	opSymlink    = "symlink"
	opRemove     = "remove"
	opRename     = "rename"
	opProvenance = "provenance"
	opBegin      = "begin-command"
	opEnd        = "end-command"
	opExhausted  = "exhausted"
	opUsed       = "used"
	opVerify     = "verify"
)

const (
	// maxMessageBytes caps a request, and a reply without its list.
	maxMessageBytes = 64 << 10
	// maxListBytes caps a list, of which an entry takes its path, its target and at most entryBytes.
	maxListBytes = 48 << 20
	entryBytes   = 256
)

type request struct {
	Path string `json:"path,omitempty"`
	// Target is a link's target, or the new name in a rename.
	Target string `json:"target,omitempty"`
	// Most is a read's bytes, or the entries of a list of changes.
	Most  int64                `json:"most,omitempty"`
	Write sandbox.WriteOptions `json:"write,omitzero"`
	List  sandbox.ListOptions  `json:"list,omitzero"`
	// Undisturbed is for the beginning of a command.
	Undisturbed bool `json:"undisturbed,omitempty"`
}

type reply struct {
	Error       *sandbox.Error         `json:"error,omitempty"`
	Description Description            `json:"description,omitzero"`
	Resolved    string                 `json:"resolved,omitempty"`
	File        sandbox.Transfer       `json:"file,omitzero"`
	Entries     []sandbox.FileInfo     `json:"entries,omitempty"`
	Changes     []sandbox.FileChange   `json:"changes,omitempty"`
	Truncated   bool                   `json:"truncated,omitempty"`
	Exhausted   []sandbox.DiskResource `json:"exhausted,omitempty"`
	UsedBytes   int64                  `json:"used_bytes,omitempty"`
	UsedInodes  int64                  `json:"used_inodes,omitempty"`
	// Replaced says that the workspace is no longer the directory that was opened.
	Replaced bool `json:"replaced,omitempty"`
}

// Description is what a sidecar found when it opened its volume.
type Description struct {
	Reused bool `json:"reused"`
	// Capped says that a file system holds the workspace to about its bytes.
	Capped bool                   `json:"capped"`
	Polled []sandbox.DiskResource `json:"polled"`
}

// TokenDigest returns what a sidecar is told of its token, so that no pod's spec holds one.
func TokenDigest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func encode(message any) []byte {
	encoder, err := cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	var text []byte
	if err == nil {
		text, err = encoder.Marshal(message)
	}
	if err != nil {
		panic(err) // The options are constant, and these types always encode.
	}
	return text
}

// decode reads a message of at most so many bytes, whose lists have at most so many entries.
func decode(from io.Reader, maxBytes int64, maxEntries int, message any) error {
	const libraryMinimum = 16
	decoder, err := cbor.DecOptions{MaxNestedLevels: 8, MaxArrayElements: max(maxEntries, libraryMinimum), UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return err
	}
	return decoder.NewDecoder(io.LimitReader(from, maxBytes)).Decode(message)
}

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}
