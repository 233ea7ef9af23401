package cli

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// finding is one line of the doctor's report.
type finding struct {
	Status  string `json:"status"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

const (
	statusOK      = "ok"
	statusWarning = "warning"
	statusFailed  = "failed"
)

type checkup struct {
	findings []finding
	failed   bool
}

func (c *checkup) fail(subject string, err error) {
	if err != nil {
		c.findings, c.failed = append(c.findings, finding{Status: statusFailed, Subject: subject, Detail: oneLine(err.Error())}), true
	}
}

func (c *checkup) note(subject, format string, args ...any) {
	c.findings = append(c.findings, finding{Status: statusOK, Subject: subject, Detail: fmt.Sprintf(format, args...)})
}

func newDoctorCommand(global *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine can enforce, and how to fix the rest",
		Long: `Boot a sandbox with each mechanism of the current settings, and say what this machine can enforce.

The exit code is 0 if sandboxes can run, even with warnings, and 125 if they can't.`,
		Args: exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var c checkup
			c.examine(cmd.Context(), global)
			if cmd.Context().Err() != nil {
				return cmd.Context().Err()
			}
			if err := c.print(asJSON); err != nil || !c.failed {
				return err
			}
			return exitCode(exitFailure)
		},
	}
	registerSandboxFlags(cmd, &global.overrides)
	jsonFlag(cmd, &asJSON)
	return cmd
}

// examine takes the steps of a run, with each mechanism in turn.
func (c *checkup) examine(ctx context.Context, global *globalFlags) {
	s, err := global.newSession()
	if c.fail("settings", err); c.failed {
		return
	}
	s.nodeLog = os.Stderr
	c.note("settings", "deployment_mode %s, auth_mode %s", s.settings.DeploymentMode, s.settings.AuthMode)
	if c.fail("data directory", s.openData()); c.failed {
		return
	}
	c.note("data directory", "%s", printable(string(s.data)))
	digest, err := s.resolveImage()
	if c.fail("image", err); c.failed {
		return
	}
	if digest == sandbox.HostImage {
		c.note("image", "host, a read-only view of this machine's /usr")
	} else {
		c.note("image", "%s, %s", printable(s.settings.Image), digest)
	}
	all := s.settings
	for _, mechanism := range all.Offered() {
		c.note("mechanism", "%s", mechanism)
		s.settings = all.WithOnly(mechanism)
		subject := "node"
		err := s.withNode(ctx, func() error {
			c.describe(s.node.Description)
			subject = "sandbox"
			return c.boot(ctx, s, digest)
		})
		c.fail(subject, err)
	}
}

func (c *checkup) describe(node sandbox.Description) {
	for _, fact := range node.Facts {
		c.note(fact.Subject, "%s", fact.Detail)
	}
	for _, gap := range node.Gaps {
		c.findings = append(c.findings, finding{Status: statusWarning, Subject: gap.Limit, Detail: gap.Effect, Fix: gap.Fix})
	}
	if node.Emulated {
		c.findings = append(c.findings, finding{
			Status: statusWarning, Subject: "isolation", Detail: "emulated, which is slow and no hardware boundary", Fix: "use a host with KVM, and remove microvm.emulation",
		})
	}
	if !node.Mechanism.IsolatesKernel() {
		c.findings = append(c.findings, finding{
			Status: statusWarning, Subject: "isolation", Detail: "sandboxes get no kernel of their own", Fix: "set mechanism to gvisor",
		})
	} else if len(node.Gaps) == 0 {
		c.note("limits", "CPU, memory, processes, disk and inodes are all enforced by the host")
	}
}

func (c *checkup) boot(ctx context.Context, s *session, digest sandbox.Digest) error {
	began := time.Now()
	handle, err := s.provision(ctx, digest, nil)
	if err != nil {
		return err
	}
	result, err := s.node.Execute(ctx, handle, sandbox.Command{ID: uuid.NewString(), Argv: []string{"true"}, MaximumOutputBytes: 4 << 10}, nil)
	// An image need not have the program, and the guest's saying so is as good a proof.
	const notFound = 127
	switch {
	case err != nil:
		return err
	case result.KilledBy != "":
		return fmt.Errorf("it booted, but %s", describeKill(result, localBounds(s.settings)))
	case *result.ExitCode != 0 && *result.ExitCode != notFound:
		return fmt.Errorf("it booted, but `true` exited with %d and said %q", *result.ExitCode, result.Stderr)
	}
	c.note("sandbox", "booted and answered in %d ms", time.Since(began).Milliseconds())
	return nil
}

func (c *checkup) print(asJSON bool) error {
	if asJSON {
		return printItems(c.findings)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range c.findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Status, f.Subject, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(table, "\t\tfix: %s\n", f.Fix)
		}
	}
	return table.Flush()
}
