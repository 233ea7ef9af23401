package config

import (
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Approvals says how long a call waits for a person, and who is told of it.
type Approvals struct {
	Expiry sandbox.Duration `yaml:"expiry"`
}

func defaultApprovals() Approvals { return Approvals{Expiry: sandbox.Duration(4 * time.Hour)} }

func (s *Settings) checkApprovals() error {
	return s.durationIn("approvals.expiry", s.Approvals.Expiry, time.Second, 7*24*time.Hour)
}
