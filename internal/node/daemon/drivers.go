package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/docker"
	"github.com/glovebox-sh/glovebox/internal/node/driver/gvisor"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// openDrivers returns a driver for each mechanism. One that can't run here stops
// the node, so that no class finds out later. Call closeAll even after an error.
func (d *daemon) openDrivers(ctx context.Context, host *local.Host, data datadir.Dir) (drivers []driver.Driver, closeAll func() error, _ error) {
	var closers []io.Closer
	closeAll = func() (err error) {
		for _, closer := range closers {
			err = errors.Join(err, closer.Close())
		}
		return err
	}
	for _, mechanism := range d.settings.Mechanisms {
		opened, err := d.openDriver(ctx, mechanism, host, data)
		if err != nil {
			return nil, closeAll, err
		}
		if closer, ok := opened.(io.Closer); ok {
			closers = append(closers, closer)
		}
		if err := d.settings.Production.Check(opened.Describe(), ""); err != nil {
			return nil, closeAll, err
		}
		if caution := opened.Describe().Caution(); caution != "" {
			d.log.Warn(caution)
		}
		drivers = append(drivers, opened)
	}
	return drivers, closeAll, nil
}

func (d *daemon) openDriver(ctx context.Context, mechanism sandbox.Mechanism, host *local.Host, data datadir.Dir) (driver.Driver, error) {
	switch mechanism {
	case sandbox.GVisor:
		return gvisor.New(host)
	case sandbox.MicroVM:
		return microvm.New(host, d.settings.MicroVM, data.MicroVM())
	case sandbox.Docker:
		return docker.New(ctx, host, d.settings.Docker, d.log)
	default:
		return nil, fmt.Errorf("the mechanism %q can't share a node with %q; run it on nodes of its own", mechanism, d.settings.Mechanisms[0])
	}
}
