package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
)

func newApplyCommand() *cobra.Command {
	var file string
	var dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Store a file's classes, policies and configurations on a server",
		Long: `Store all the classes, policies and configurations of a YAML file on a server,
or none of them. A class or a policy that has changed becomes its next revision.`,
		Example: "  glovebox apply -f analysis.yaml --dry-run\n  glovebox get class analysis | sed s/2GiB/8GiB/ | glovebox apply -f -",
		Args:    exactArgs(0),
	}
	cmd.Flags().FuncP("file", "f", "read the YAML `FILE`, or stdin for -", func(text string) (err error) {
		if file != "" {
			return errors.New("it is given twice; join the files, with a line of --- between them")
		}
		file, err = parseText[string](text)
		return err
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would happen, and store nothing")
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		name, text, err := readDocuments(ctx, file)
		if err != nil {
			return err
		}
		results, err := c.Apply(ctx, text, client.ApplyOptions{FileName: printable(name), DryRun: dryRun})
		if err != nil {
			return err
		} else if asJSON {
			return printRecords(results)
		}
		return printApplied(results, dryRun)
	})
}

func readDocuments(ctx context.Context, file string) (name string, text []byte, err error) {
	switch file {
	case "":
		return "", nil, errors.New("there is nothing to apply; write `glovebox apply -f FILE`")
	case standardStream:
		text, err = readStdin(ctx, catalog.MaxFileBytes, "split it")
		return "stdin", text, err
	}
	// It may be a pipe.
	text, err = unlessInterrupted(ctx, func() ([]byte, error) {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		return io.ReadAll(io.LimitReader(opened, int64(catalog.MaxFileBytes)+1))
	})
	if err != nil {
		return "", nil, fmt.Errorf("can't read %.200q: %w; check the path", file, cause(err))
	} else if len(text) > int(catalog.MaxFileBytes) {
		return "", nil, fmt.Errorf("%.200q is over %s; split it", file, catalog.MaxFileBytes)
	}
	return file, text, nil
}

func printApplied(results []*client.Applied, dryRun bool) error {
	for _, result := range results {
		line := fmt.Sprintf("%-11s %s %s", result.Outcome, strings.ToLower(result.Kind), reference(result.Name, result.Revision))
		if dryRun {
			line += " (dry run)"
		}
		if _, err := fmt.Println(oneLine(line)); err != nil {
			return err
		}
	}
	return nil
}

// reference names a revision, or something that has none.
func reference(name string, revision int64) string {
	if revision == 0 {
		return name
	}
	return fmt.Sprintf("%s@%d", name, revision)
}
