package httpapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

func TestAListingIsChargedUntilItIsSent(t *testing.T) {
	a := &api{requests: budget.New(2), bodies: budget.New(10 * listedEntryBytes)}
	list := func(whileSending func() error) error {
		c := &call{request: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)}
		return a.counted(c, func() error {
			if err := c.holdListing(3, 3*listedEntryBytes); err != nil {
				return err
			}
			return whileSending()
		})
	}
	another := func() error { return list(func() error { return nil }) }
	if err := list(another); !errors.Is(err, fault.Unavailable) {
		t.Errorf("beside the first, the second got %v", err)
	}
	if err := another(); err != nil {
		t.Errorf("after the first, the second got %v", err)
	}
}
