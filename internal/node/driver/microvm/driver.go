// Package microvm boots each sandbox in QEMU.
package microvm

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// New returns the driver. The directory has the kernel and the initramfs.
func New(context.Context, *local.Host, nodewire.MicroVM, string) (driver.Driver, error) {
	return nil, errors.ErrUnsupported
}
