package plane

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
)

func (p *Plane) openApprovals(context.Context) (*approvals.Service, error) {
	return &approvals.Service{}, nil
}
