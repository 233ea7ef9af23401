package cli

import "github.com/spf13/cobra"

func newMCPCommand(*globalFlags) *cobra.Command { return commandGroup("mcp", "") }
