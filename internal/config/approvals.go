package config

import (
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Approvals says how long a call waits for a person, and who is told of it.
type Approvals struct {
	Expiry   sandbox.Duration `yaml:"expiry"`
	Webhooks []Webhook        `yaml:"webhooks"`
}

// Webhook is told of each call that begins to wait.
type Webhook struct {
	// URL may be a secret's reference, as a chat's URL is itself a credential.
	URL string `yaml:"url"`
	// Secret is a secret's reference, never the secret.
	Secret string `yaml:"secret"`
	// Tenants are those whose calls it is told of. "*" is all of them.
	Tenants []string `yaml:"tenants"`
}

const maxWebhooks = 100

func defaultApprovals() Approvals { return Approvals{Expiry: sandbox.Duration(4 * time.Hour)} }

// checkApprovals leaves each webhook to package approvals, which can read its secrets.
func (s *Settings) checkApprovals() error {
	if len(s.Approvals.Webhooks) > maxWebhooks {
		return s.Blame("approvals.webhooks", fmt.Errorf("there are over %d webhooks; have one serve several tenants", maxWebhooks))
	}
	return s.durationIn("approvals.expiry", s.Approvals.Expiry, time.Second, 7*24*time.Hour)
}
