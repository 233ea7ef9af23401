package plane

import (
	"context"
	"os"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
)

func (p *Plane) openApprovals(ctx context.Context) (*approvals.Service, error) {
	settings, log := p.config.Settings, p.config.Log
	options := settings.ForNode("").Egress.Options()
	options.Log = log.With("for", "webhook")
	webhooks, err := approvals.NewWebhooks(ctx, settings, secret.NewResolver(os.LookupEnv), options)
	if err != nil {
		return nil, err
	}
	service := approvals.New(approvals.Config{
		Store: p.Store, Expiry: time.Duration(settings.Approvals.Expiry), Retention: time.Duration(settings.Audit.Retention), Webhooks: webhooks, Log: log,
	})
	p.undo = append(p.undo, service.Close)
	return service, nil
}
