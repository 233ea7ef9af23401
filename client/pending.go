package client

import (
	"errors"
	"fmt"
	"time"
)

// ApprovalPendingError means that a call waits for a person. Once it is approved,
// repeat the call as it was, with the approval's id.
type ApprovalPendingError struct {
	ApprovalID string    `json:"approval_id"`
	ExpiresAt  time.Time `json:"expires_at"`
	// Reasons holds network, package_install or tool.
	Reasons []string `json:"reasons"`
	// Destinations, as host:port, are all that the approval grants.
	Destinations []string `json:"destinations"`
	// Suspended says that the run's lease has been released, and its sandboxes
	// destroyed. Claim it again before repeating the call.
	Suspended bool `json:"suspended"`
}

func (e *ApprovalPendingError) Error() string {
	return fmt.Sprintf("the call waits for a person; once they have run `glovebox approval approve %s`, repeat it with that id", e.ApprovalID)
}

// pending returns the error that a reply of 202 stands for.
func (c *Client) pending(body []byte) error {
	pending, err := decode[ApprovalPendingError](c, body)
	if err != nil {
		return err
	} else if pending.ApprovalID == "" {
		return c.foreign(errors.New("it accepts the request, and names no approval"))
	}
	return pending
}
