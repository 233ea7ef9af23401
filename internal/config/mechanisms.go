package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Offered returns every mechanism that a class may pick, the default first.
func (s *Settings) Offered() []sandbox.Mechanism {
	offered := []sandbox.Mechanism{s.Mechanism}
	for _, mechanism := range s.Mechanisms {
		if !slices.Contains(offered, mechanism) {
			offered = append(offered, mechanism)
		}
	}
	return offered
}

// WithOnly returns the same settings, for a node that needs one mechanism alone.
func (s *Settings) WithOnly(mechanism sandbox.Mechanism) *Settings {
	only := *s
	only.Mechanism, only.Mechanisms = mechanism, nil
	return &only
}

func (s *Settings) checkMechanisms() error {
	check := func(setting string, mechanism sandbox.Mechanism) error {
		emulated := s.Production().Check(sandbox.Description{Mechanism: mechanism, Emulated: mechanism == sandbox.MicroVM && s.MicroVM.Emulation}, "")
		return cmp.Or(
			s.Blame(setting, s.Production().Check(sandbox.Description{Mechanism: mechanism}, "")),
			s.Blame("microvm.emulation", emulated),
			oneOf(s, setting, mechanism, sandbox.Mechanisms()...))
	}
	err := check("mechanism", s.Mechanism)
	for i, mechanism := range s.Mechanisms {
		err = cmp.Or(err, check(fmt.Sprintf("mechanisms[%d]", i), mechanism))
	}
	if offered := s.Offered(); err == nil && len(offered) > 1 && slices.Contains(offered, sandbox.Fake) {
		return s.Blame("mechanisms", fmt.Errorf("the mechanism %q runs nothing, and can't be offered beside another; remove it", sandbox.Fake))
	}
	return err
}
