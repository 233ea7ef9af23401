// Package docker runs each sandbox in a container.
package docker

import (
	"context"
	"errors"
	"log/slog"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// New returns the driver.
func New(context.Context, *local.Host, nodewire.Docker, *slog.Logger) (driver.Driver, error) {
	return nil, errors.ErrUnsupported
}
