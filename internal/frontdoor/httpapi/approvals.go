package httpapi

import (
	"encoding/json"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// maxApprovalsPerPage is low because each holds a whole command.
const maxApprovalsPerPage = 100

type approval struct {
	ID             string          `json:"id"`
	State          string          `json:"state" doc:"pending, approved, denied, expired or cancelled. One that has been used stays approved."`
	Owner          string          `json:"owner"`
	Tool           string          `json:"tool"`
	Arguments      json.RawMessage `json:"arguments" doc:"The call, as an object. A model may have written it, so show it as text."`
	Reasons        []string        `json:"reasons" nullable:"false" doc:"What needs the yes: network, package_install or tool."`
	Destinations   []string        `json:"destinations" nullable:"false" doc:"All that the call could reach, each as host:port."`
	SandboxID      *string         `json:"sandbox_id"`
	ConversationID *string         `json:"conversation_id"`
	RunID          *string         `json:"run_id"`
	CreatedAt      time.Time       `json:"created_at"`
	ExpiresAt      time.Time       `json:"expires_at" doc:"It must be both approved and used by then."`
	DecidedAt      *time.Time      `json:"decided_at"`
	DecidedBy      *string         `json:"decided_by"`
	DecisionReason *string         `json:"decision_reason"`
	UsedAt         *time.Time      `json:"used_at"`
	UsedBy         *string         `json:"used_by" doc:"The id of the command, or of the bridge's call, that used it."`
}

func newApproval(a approvals.Approval) approval {
	return approval{
		ID: a.ID, State: string(a.State), Owner: a.Owner, Tool: a.Tool, Arguments: a.Arguments, Reasons: a.Reasons, Destinations: a.Destinations,
		SandboxID: jsonform.NullIfEmpty(a.SandboxID), ConversationID: jsonform.NullIfEmpty(a.ConversationID), RunID: jsonform.NullIfEmpty(a.RunID),
		CreatedAt: a.CreatedAt, ExpiresAt: a.ExpiresAt,
		DecidedAt: timeOrNull(a.DecidedAt), DecidedBy: jsonform.NullIfEmpty(a.DecidedBy), DecisionReason: jsonform.NullIfEmpty(a.DecisionReason),
		UsedAt: timeOrNull(a.UsedAt), UsedBy: jsonform.NullIfEmpty(a.UsedBy),
	}
}

func replyWithApproval(found approvals.Approval, err error) (*reply[approval], error) {
	return replyWith(newApproval(found), err)
}

type approvalsQuery struct {
	Paging
	State string `query:"state" enum:"pending,approved,denied,expired,cancelled"`
	Order string `query:"order" enum:"oldest,newest" default:"oldest"`
}

type approvalQuery struct {
	ID          string `path:"id"`
	WaitSeconds int    `query:"wait_seconds" minimum:"0" maximum:"60" doc:"While it is pending, wait up to this long before answering."`
}

type approvalPath struct {
	ID string `path:"id"`
}

type approvalDecision struct {
	Reason string `json:"reason,omitempty" doc:"One line, of up to 1024 bytes. A caller that is denied is told it."`
}

// askerOrDecider documents a route that takes either scope. The service checks that.
func askerOrDecider(operation *huma.Operation) {
	operation.Security = []map[string][]string{{bearerScheme: {string(auth.SandboxExecute)}}, {bearerScheme: {string(auth.ApprovalDecide)}}}
}

func (a *api) addApprovalRoutes() {
	handle(a, route{pattern: "GET /v1/approvals", id: "listApprovals", summary: "List the owner's approvals or, with the scope approval.decide, the tenant's", document: askerOrDecider},
		func(c *call, query *approvalsQuery) (*reply[list[approval]], error) {
			query.Limit = min(query.Limit, maxApprovalsPerPage)
			return paginate(query.Paging, func(page store.Page) ([]approvals.Approval, error) {
				return a.Approvals.List(c, c.caller, approvals.Filter{State: approvals.State(query.State), NewestFirst: query.Order == "newest"}, page)
			}, func(found approvals.Approval) string { return found.ID }, newApproval)
		})
	handle(a, route{pattern: "GET /v1/approvals/{id}", id: "getApproval", summary: "Read an approval, or wait for its decision", document: askerOrDecider},
		func(c *call, query *approvalQuery) (*reply[approval], error) {
			return replyWithApproval(a.Approvals.Await(c, c.caller, query.ID, time.Duration(query.WaitSeconds)*time.Second))
		})
	decide := func(verdict approvals.State) func(*call, *approvalPath, approvalDecision) (*reply[approval], error) {
		return func(c *call, path *approvalPath, body approvalDecision) (*reply[approval], error) {
			return replyWithApproval(a.Approvals.Decide(c, c.caller, path.ID, verdict, body.Reason))
		}
	}
	handleJSON(a, route{pattern: "POST /v1/approvals/{id}/approve", id: "approveCall", summary: "Let a call be made, once", scope: auth.ApprovalDecide}, decide(approvals.Approved))
	handleJSON(a, route{pattern: "POST /v1/approvals/{id}/deny", id: "denyCall", summary: "Refuse a call", scope: auth.ApprovalDecide}, decide(approvals.Denied))
	handle(a, route{pattern: "POST /v1/approvals/{id}/cancel", id: "cancelApproval", summary: "Withdraw an approval that has not been used", document: askerOrDecider},
		func(c *call, path *approvalPath) (*reply[approval], error) {
			return replyWithApproval(a.Approvals.Cancel(c, c.caller, path.ID))
		})
}
