package cli

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// exitNotAllowed is the answer no, from `egress check`.
const exitNotAllowed = 1

func registerAllow(cmd *cobra.Command, o *overrides) {
	cmd.Flags().Func("allow", "let the sandbox reach `HOST:PORT`, through a proxy (repeatable)", func(text string) error {
		destination, err := egress.ParseDestination(text)
		*o = append(*o, config.Override{Setting: "allow", Origin: "--allow", Apply: func(s *config.Settings) { s.Allow(destination) }})
		return err
	})
}

func newEgressCommand(global *globalFlags) *cobra.Command {
	var asJSON bool
	check := &cobra.Command{
		Use:   "check HOST:PORT",
		Short: "Say whether a sandbox could reach a host, and why",
		Long: `Say whether a sandbox could reach a host under the current settings, and why.
A name that is allowed is looked up. Nothing is connected to.

The exit code is 0 if it could, and 1 if not.`,
		Example: "  glovebox egress check --allow '*.example.com:443' api.example.com:443",
		Args:    exactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, portText, splitErr := net.SplitHostPort(args[0])
			port, portErr := strconv.ParseUint(portText, 10, 16)
			if splitErr != nil || portErr != nil {
				return fmt.Errorf("%.300q is not HOST:PORT; write it like api.example.com:443", args[0])
			}
			s, err := global.newSession()
			if err != nil {
				return err
			}
			evaluator, err := egress.New(s.settings.GrantedEgress(), s.settings.ForNode("").Egress.Options())
			if err != nil {
				return err
			}
			decision := evaluator.Decide(cmd.Context(), host, int(port))
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := printDecision(decision, egressFix(decision, s.settings), asJSON); err != nil || decision.Outcome == egress.Allowed {
				return err
			}
			return exitCode(exitNotAllowed)
		},
	}
	registerAllow(check, &global.overrides)
	jsonFlag(check, &asJSON)
	group := commandGroup("egress", "Explain what sandboxes may reach, and what they tried to")
	group.AddCommand(check, newEgressLogCommand())
	return group
}

func printDecision(d egress.Decision, fix string, asJSON bool) error {
	if asJSON {
		return printJSON(struct {
			Host          string         `json:"host"`
			Port          int            `json:"port"`
			Outcome       egress.Outcome `json:"outcome"`
			Reason        egress.Reason  `json:"reason"`
			Addresses     []netip.Addr   `json:"addresses"`
			DeniedAddress netip.Addr     `json:"denied_address,omitzero"`
			Fix           string         `json:"fix,omitempty"`
		}{d.Host, d.Port, d.Outcome, d.Reason, append([]netip.Addr{}, d.Addresses...), d.Address, fix})
	}
	lines := []string{d.String()}
	for _, address := range d.Addresses {
		if address == d.Address {
			lines = append(lines, fmt.Sprintf("  address  %s, which is denied", address))
		} else {
			lines = append(lines, fmt.Sprintf("  address  %s", address))
		}
	}
	if fix != "" {
		lines = append(lines, "  fix      "+fix)
	}
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

// egressFix says what would let a connection through, if anything would.
func egressFix(d egress.Decision, settings *config.Settings) string {
	target := net.JoinHostPort(d.Host, strconv.Itoa(d.Port))
	switch d.Reason {
	case egress.EgressDenied, egress.HostNotAllowed, egress.PortNotAllowed:
		// The sandbox chose the name, and the user may paste this into a shell.
		destination, err := egress.ParseDestination(target)
		if err != nil {
			return "no flag can allow that name"
		}
		if missing := settings.MissingYeses(destination); len(missing) > 0 {
			return "allow it with --allow " + target + ", or set " + strings.Join(missing, " and ")
		}
		return "allow it with --allow " + target
	}
	return hostFix(d.Reason)
}

// serverEgressFix is [egressFix] for the user of a server.
func serverEgressFix(d egress.Decision) string {
	switch d.Reason {
	case egress.EgressDenied:
		return "give --network, in a sandbox whose policy allows it"
	case egress.HostNotAllowed, egress.PortNotAllowed:
		return "use a policy that lists it in network.destinations, from among the operator's"
	case egress.DeniedAddress, egress.LookupFailed, egress.Unreachable:
		return "check the name, or ask the server's operator"
	}
	return hostFix(d.Reason)
}

// hostFix is the fix for what no allowlist decides.
func hostFix(reason egress.Reason) string {
	switch reason {
	case egress.IPAddress:
		return "connect to the host by its name, and allow that"
	case egress.PrivateAddress, egress.LinkLocalAddress, egress.MetadataAddress, egress.LoopbackAddress, egress.ReservedAddress, egress.OwnAddress:
		return "no flag or setting can allow that"
	case egress.DeniedAddress:
		return "see egress.denied_addresses in the settings"
	case egress.LookupFailed:
		return "check the name, and that this machine's DNS can resolve it"
	case egress.Unreachable:
		return "if this machine needs a proxy to reach the Internet, set egress.parent_proxy"
	case egress.TooManyConnections:
		return "have the command open fewer at once"
	}
	return ""
}

func printEgressRefusals(refusals []sandbox.EgressRefusal, fixOf func(egress.Decision) string, seeAll string) {
	for _, refusal := range refusals {
		d := egress.Decision{Host: refusal.Host, Port: refusal.Port, Outcome: refusal.Outcome, Reason: refusal.Reason}
		line := d.String()
		if refusal.Count > 1 {
			line += fmt.Sprintf(" (%d times)", refusal.Count)
		}
		if fix := fixOf(d); fix != "" {
			line += "; " + fix
		}
		say("%s", line)
	}
	if len(refusals) == sandbox.MaxEgressRefusals {
		say("there may have been more refusals; %s prints them all", seeAll)
	}
}
