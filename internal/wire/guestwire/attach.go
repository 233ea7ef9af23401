package guestwire

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// In a pod the stream is not a private pipe. The node has the cluster run the
// guest's program with [ExecArguments] in the files sidecar, and that relays its
// stdio to PID 1 over [AttachSocket]. PID 1 checks the [Attach], and answers
// with Accepted or Refusal. What follows is a stream of package resume.

// AttachSocket is in the abstract namespace of the pod's network, which commands don't share.
const AttachSocket = "@glovebox-attach"

// AttachPatience is how long either end waits for a dropped stream to come back.
const AttachPatience = 5 * time.Minute

// The subcommands of the guest's program that are not the guest.
const (
	// ExecCommand relays the stream.
	ExecCommand = "exec"
	// InstallCommand copies the program to the path that follows.
	InstallCommand = "install"
	// RequestFlag precedes a signed [Attach].
	RequestFlag = "--request-base64"
)

// Attach asks for the stream.
type Attach struct {
	Major     int    `json:"major"`
	SandboxID string `json:"sandbox_id"`
	// OperationID rises with each request, so none can be used twice, or after a later one.
	OperationID int64 `json:"operation_id"`
	// ExpiresAt is in Unix milliseconds.
	ExpiresAt int64 `json:"expires_at"`
	// Signature is Ed25519, over this JSON without it.
	Signature []byte `json:"signature,omitempty"`
}

func (a Attach) encode() []byte { return must(json.Marshal(a)) }

// ExecArguments returns those of a relay that may start within [AcceptWindow] of now.
func ExecArguments(key ed25519.PrivateKey, sandboxID string, operationID int64, now time.Time) []string {
	request := Attach{Major: Major, SandboxID: sandboxID, OperationID: operationID, ExpiresAt: now.Add(AcceptWindow).UnixMilli()}
	request.Signature = ed25519.Sign(key, request.encode())
	return []string{ExecCommand, RequestFlag, base64.StdEncoding.EncodeToString(request.encode())}
}

// Doorkeeper admits the requests of one sandbox. It is safe for concurrent use.
type Doorkeeper struct {
	Key       ed25519.PublicKey
	SandboxID string

	mu   sync.Mutex
	last int64
}

// Admit checks a request, as it stands after [RequestFlag], and uses it up.
func (d *Doorkeeper) Admit(argument string, now time.Time) error {
	var request Attach
	text, err := base64.StdEncoding.DecodeString(argument)
	if err != nil || json.Unmarshal(text, &request) != nil {
		return errors.New("the request is malformed")
	}
	signature := request.Signature
	request.Signature = nil
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case request.Major != Major:
		return fmt.Errorf("the guest speaks protocol %d and the node %d; use the node's own release as kubernetes.image", Major, request.Major)
	case len(d.Key) != ed25519.PublicKeySize || !ed25519.Verify(d.Key, request.encode(), signature):
		return errors.New("the request is not signed by the sandbox's node")
	case request.SandboxID != d.SandboxID:
		return errors.New("the request is for another sandbox")
	case now.UnixMilli() > request.ExpiresAt:
		return errors.New("the request has expired; check the clocks of the cluster's machines")
	case request.OperationID <= d.last:
		return errors.New("the operation id was used before")
	}
	d.last = request.OperationID
	return nil
}

// DialGuest connects to a socket of a pod's guest, which may still be starting.
func DialGuest(ctx context.Context, socket string) (*net.UnixConn, error) {
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
