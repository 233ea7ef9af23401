package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/release"
)

func versionLine() string {
	return fmt.Sprintf("glovebox %s (%s/%s, %s)", release.Version(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version", Args: exactArgs(0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(versionLine())
			return err
		},
	}
}
