package cli

import "github.com/spf13/cobra"

func newApprovalCommand() *cobra.Command { return commandGroup("approval", "") }
