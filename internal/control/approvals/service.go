// Package approvals keeps the calls that wait for a person's decision. Start at [New].
package approvals

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
)

// Call is what an approval covers.
type Call struct {
	Tool string
	// Arguments is a JSON object, for the person who decides.
	Arguments []byte
	// Digest stands for the exact arguments, and the place where they apply.
	Digest string
	// Reasons holds network, package_install or tool.
	Reasons []string
	// Destinations, as host:port, are all that the approval grants.
	Destinations                     []string
	SandboxID, ConversationID, RunID string
}

// State is where an approval stands. The values are public.
type State string

// The states.
const (
	Pending   State = "pending"
	Approved  State = "approved"
	Denied    State = "denied"
	Expired   State = "expired"
	Cancelled State = "cancelled"
)

// Approval is a call, and what has become of it.
type Approval struct {
	Call
	ID        string
	State     State
	ExpiresAt time.Time
}

// Service is safe for concurrent use.
type Service struct{}

// Request asks for a decision on a caller's call, under an id. It is idempotent on
// that id, and gives a call that is pending already the approval that it has.
func (s *Service) Request(context.Context, auth.Principal, string, Call) (Approval, error) {
	return Approval{}, errors.ErrUnsupported
}

// Redeem uses up the caller's approval of a call, or returns it as [Pending]. The
// same use may redeem it again. Any other outcome is NotFound, ApprovalDenied or ApprovalInvalid.
func (s *Service) Redeem(ctx context.Context, caller auth.Principal, id, use string, call Call) (Approval, error) {
	return Approval{}, errors.ErrUnsupported
}

// Cancel withdraws an approval that has not been used.
func (s *Service) Cancel(ctx context.Context, caller auth.Principal, id string) (Approval, error) {
	return Approval{}, errors.ErrUnsupported
}

// Tend expires approvals, and sends the webhooks that are due. Call it every second or so.
func (s *Service) Tend(context.Context) error { return nil }
