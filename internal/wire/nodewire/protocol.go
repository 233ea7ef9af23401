// Package nodewire carries the ports of package sandbox between control and a
// node. [NewHandler] serves a [sandbox.Node], and [NewClient] is one.
//
// The protocol is Connect over HTTP/2. Messages are the ports' own types in
// CBOR, keyed by their JSON names, so that output and file names stay bytes. A
// peer ignores fields that it doesn't know; any other change is a new version
// in the procedures' path.
package nodewire

import (
	"bytes"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const service = "/glovebox.node.v1.Node/"

// The procedures.
const (
	describeCall     = service + "Describe"
	provisionCall    = service + "Provision"
	destroyCall      = service + "Destroy"
	startCall        = service + "Start"
	attachCall       = service + "Attach"
	cancelCall       = service + "Cancel"
	answerCall       = service + "Answer"
	holdCall         = service + "Hold"
	sandboxesCall    = service + "Sandboxes"
	expireCall       = service + "Expire"
	deleteVolumeCall = service + "DeleteVolume"
	auditCall        = service + "Audit"
	usageCall        = service + "Usage"
	metricsCall      = service + "Metrics"
	resolveCall      = service + "Resolve"
	statCall         = service + "Stat"
	readCall         = service + "Read"
	writeCall        = service + "Write"
	listCall         = service + "List"
	mkdirCall        = service + "Mkdir"
	symlinkCall      = service + "Symlink"
	removeCall       = service + "Remove"
	renameCall       = service + "Rename"
	provenanceCall   = service + "Provenance"
	imageCall        = service + "Image"
	installImageCall = service + "InstallImage"
	removeImageCall  = service + "RemoveImage"

	launchProcessCall  = service + "LaunchProcess"
	processesCall      = service + "Processes"
	readProcessCall    = service + "ReadProcess"
	writeProcessCall   = service + "WriteProcess"
	signalProcessCall  = service + "SignalProcess"
	resizeProcessCall  = service + "ResizeProcess"
	createContextCall  = service + "CreateContext"
	contextsCall       = service + "Contexts"
	restartContextCall = service + "RestartContext"
	deleteContextCall  = service + "DeleteContext"
)

const (
	// The largest request is a command with its stdin.
	maxRequestBytes = sandbox.MaxStdinBytes + 2<<20
	// The largest reply is a listing.
	maxReplyBytes = sandbox.MaxListEntries * (sandbox.MaxPathBytes + 256)
	chunkBytes    = 128 << 10
)

type none struct{}

type startRequest struct {
	Handle  sandbox.Handle  `json:"handle"`
	Command sandbox.Command `json:"command"`
}

type commandRequest struct {
	Handle    sandbox.Handle `json:"handle"`
	CommandID string         `json:"command_id"`
}

type bridgeRequest struct {
	Handle    sandbox.Handle       `json:"handle"`
	CommandID string               `json:"command_id"`
	Ordinal   int64                `json:"ordinal"`
	Answer    sandbox.BridgeAnswer `json:"answer,omitzero"`
}

// attachmentReply is first the node's acceptance, which has only Finished and Cell; then
// each event; and last the result. That omits the output, which the events have carried.
type attachmentReply struct {
	Finished bool            `json:"finished,omitempty"`
	Cell     bool            `json:"cell,omitempty"`
	Event    *sandbox.Event  `json:"event,omitempty"`
	Result   *sandbox.Result `json:"result,omitempty"`
}

type expireRequest struct {
	Handle    sandbox.Handle `json:"handle"`
	IfIdleFor time.Duration  `json:"if_idle_for"`
}

// fileRequest holds the arguments of any operation on a workspace.
type fileRequest struct {
	Handle sandbox.Handle `json:"handle"`
	Path   string         `json:"path"`
	// Target is a link's target, or the new name in a rename.
	Target   string               `json:"target,omitempty"`
	MaxBytes int64                `json:"max_bytes,omitempty"`
	Write    sandbox.WriteOptions `json:"write,omitzero"`
	List     sandbox.ListOptions  `json:"list,omitzero"`
}

// uploadChunk is a piece of a stream to the node. The first has the header.
// Only End completes the content, so a broken upload is never taken for a short one.
type uploadChunk[Header any] struct {
	Header *Header `json:"header,omitempty"`
	Data   []byte  `json:"data,omitempty"`
	End    bool    `json:"end,omitempty"`
}

// readReply is a piece of a file, or last the description of the whole.
type readReply struct {
	Data     []byte            `json:"data,omitempty"`
	Transfer *sandbox.Transfer `json:"transfer,omitempty"`
}

// codec implements connect.Codec.
type codec struct {
	cbor.UserBufferEncMode
	cbor.DecMode
}

func (codec) Name() string { return "cbor" }

// MarshalAppend lets Connect reuse its buffers. With only Marshal it pools each
// new one and takes none out, and memory grows with the size of a transfer.
func (c codec) MarshalAppend(to []byte, message any) ([]byte, error) {
	buffer := bytes.NewBuffer(to)
	err := c.MarshalToBuffer(message, buffer)
	return buffer.Bytes(), err
}

func newCodec() codec {
	encoder, err := cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.UserBufferEncMode()
	if err != nil {
		panic(err)
	}
	decoder, err := cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		MaxNestedLevels:   16,
		MaxArrayElements:  max(2*sandbox.MaxListEntries, sandbox.MaxSandboxes),
		UTF8:              cbor.UTF8DecodeInvalid,
	}.DecMode()
	if err != nil {
		panic(err)
	}
	return codec{encoder, decoder}
}
