package cli

import "github.com/spf13/cobra"

func newMicroVMCommand(*globalFlags) *cobra.Command { return commandGroup("microvm", "") }
