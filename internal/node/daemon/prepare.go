package daemon

import (
	"cmp"
	"context"
	"io"
	"os/signal"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/kernel"
)

// PrepareMicroVM does what [nodewire.PrepareMicroVM] asks for.
func PrepareMicroVM(dataDir, deb string, stdout io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	data, err := datadir.Open(dataDir)
	if err != nil {
		return err
	}
	version, err := kernel.Prepare(ctx, data.MicroVM(), deb)
	if err != nil {
		return data.Explain(cmp.Or(ctx.Err(), err))
	}
	_, err = io.WriteString(stdout, version)
	return err
}
