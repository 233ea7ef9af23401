package cli

import "github.com/spf13/cobra"

func newArtifactCommand() *cobra.Command { return commandGroup("artifact", "") }
