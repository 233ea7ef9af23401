package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/control/embedded"
)

func newMicroVMCommand(global *globalFlags) *cobra.Command {
	group := commandGroup("microvm", "Set up the mechanism microvm")
	group.AddCommand(&cobra.Command{
		Use:   "prepare [PACKAGE.deb]",
		Short: "Take the guests' kernel from a Debian package",
		Long: `Put the guests' kernel and initramfs in the data directory. Nothing is installed.

On Debian, apt downloads the current linux-image-cloud-amd64. Elsewhere, name a
linux-image-VERSION-cloud-amd64 package that you have downloaded. Run this again to
update the kernel; a node takes it up when it next starts.`,
		Args: rangeArgs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			programs, err := programsDirectory()
			if err := cmp.Or(err, s.openData()); err != nil {
				return err
			}
			deb := strings.Join(args, "")
			if deb == "" {
				say("downloading Debian's kernel")
			}
			version, err := embedded.PrepareMicroVM(cmd.Context(), programs, string(s.data), deb, s.nodeLog)
			if err == nil {
				_, err = fmt.Printf("Prepared Linux %s. Try it with `glovebox doctor --mechanism microvm`.\n", printable(version))
			}
			return err
		},
	})
	return group
}
