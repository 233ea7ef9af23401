package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/node/bootstrap"
)

// BuildBase builds the image base, and prints its tarball's path.
func BuildBase(rebuild bool, stdout, stderr io.Writer) error {
	// SIGPIPE says that control has died.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	tarball, err := bootstrap.Base().Tarball(ctx, rebuild, func(step string) { _, _ = fmt.Fprintln(stderr, step) })
	if err != nil {
		// Wrapped, a tool's exit would pass for that of a confined node, which has said why.
		return cmp.Or(ctx.Err(), errors.New(err.Error()))
	}
	_, err = io.WriteString(stdout, tarball)
	return err
}
