package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/frontdoor"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
)

func newServeCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve sandboxes over HTTP",
		Long: `Serve sandboxes over HTTP, until interrupted.

With no settings it serves this machine alone, asks for no credential, and keeps
its records in the data directory. --verbose also logs each request.`,
		Example: `  glovebox serve
  glovebox serve --image python:3.13-slim --allow api.example.com:443
  glovebox serve --config /etc/glovebox/control.yaml`,
		Args: exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			if global.verbose {
				s.settings.Telemetry.LogLevel = "debug"
			}
			s.log = telemetry.NewLogger(os.Stderr, s.settings.Telemetry)
			return s.serve(cmd.Context())
		},
	}
	override(&global.overrides, cmd.Flags(), "listen", "listen", parseText[string],
		func(s *config.Settings) *string { return &s.Listen }, "listen on `HOST:PORT` (default "+config.DefaultListen+")")
	registerSandboxFlags(cmd, &global.overrides)
	registerAllow(cmd, &global.overrides)
	return cmd
}

func (s *session) serve(ctx context.Context) error {
	programs, err := programsDirectory()
	if err != nil {
		return err
	}
	// First, so that a second server by mistake changes nothing.
	listener, err := frontdoor.Listen(s.settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := s.openData(); err != nil {
		return err
	}
	if _, err := s.resolveImage(); err != nil {
		return s.settings.Blame("image", err)
	}
	stopTracing, err := export.Traces(s.settings.Telemetry.Traces, "glovebox", s.log)
	if err != nil {
		return s.settings.Blame("telemetry.traces.endpoint", err)
	}
	defer stopTracing()
	control, err := plane.Open(ctx, plane.Config{
		Settings: s.settings, Data: s.data, Images: s.catalog, Variables: s.variables, Log: s.log, Programs: programs, NodeLog: os.Stderr,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(listener.Serve(ctx, control, s.log), control.Close()); err != nil {
		// Otherwise the signal that began the shutdown would be all that is told.
		say("%v", err)
		return exitCode(exitFailure)
	}
	return nil
}
