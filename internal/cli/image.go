package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func newImageCommand(global *globalFlags) *cobra.Command {
	var name string
	var asJSON bool
	withCatalog := func(action func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			if err := s.openData(); err != nil {
				return err
			}
			return action(cmd.Context(), s, args)
		}
	}

	pull := &cobra.Command{
		Use: "pull REF", Short: "Fetch an image from a registry", Args: exactArgs(1),
		Example: "  glovebox image pull python:3.13-slim",
		RunE: withCatalog(func(ctx context.Context, s *session, args []string) error {
			return s.addImage(ctx, asJSON, func(progress images.Progress) (images.Entry, error) {
				return s.catalog.Pull(ctx, s.node, args[0], s.credentials, secret.NewResolver(os.LookupEnv), progress)
			})
		}),
	}
	imports := &cobra.Command{
		Use: "import PATH", Short: "Add an OCI layout, a docker save archive or a root file system tarball", Args: exactArgs(1),
		Example: "  glovebox image import rootfs.tar.gz --name tools",
		RunE: withCatalog(func(ctx context.Context, s *session, args []string) error {
			return s.addImage(ctx, asJSON, func(progress images.Progress) (images.Entry, error) {
				return s.catalog.Import(ctx, s.node, args[0], name, progress)
			})
		}),
	}
	textFlag(imports.Flags(), &name, "name", "give the image this `NAME` (default the archive's, or the file's)")
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the images", Args: exactArgs(0),
		RunE: withCatalog(func(_ context.Context, s *session, _ []string) error { return s.listImages(asJSON) }),
	}
	remove := &cobra.Command{
		Use: "remove REF", Aliases: []string{"rm"}, Short: "Remove an image's name, and the image with its last name", Args: exactArgs(1),
		RunE: withCatalog(func(ctx context.Context, s *session, args []string) error {
			return s.withNode(ctx, func() error { return s.catalog.Remove(ctx, s.node, args[0]) })
		}),
	}
	for _, cmd := range []*cobra.Command{pull, imports, list} {
		cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	}
	group := commandGroup("image", "Manage the images that sandboxes boot")
	group.AddCommand(pull, imports, list, remove)
	return group
}

func (s *session) addImage(ctx context.Context, asJSON bool, add func(images.Progress) (images.Entry, error)) error {
	return s.withNode(ctx, func() error {
		bar := newProgressBar()
		entry, err := add(bar.update)
		bar.clear()
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(entry)
		}
		_, err = fmt.Printf("%s %s\n", printable(entry.Name), entry.Digest)
		return err
	})
}

func (s *session) listImages(asJSON bool) error {
	entries, err := s.catalog.List()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(map[string]any{"items": append([]images.Entry{}, entries...)})
	}
	const shortDigest = len("sha256:") + 12
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "NAME\tDIGEST\tSIZE\tADDED\n%s\t-\t-\tbuilt in\n", sandbox.HostImage)
	for _, entry := range entries {
		fmt.Fprintf(table, "%s\t%.*s\t%s\t%s\n", printable(cmp.Or(entry.Name, "-")), shortDigest, entry.Digest,
			sandbox.Bytes(entry.SizeBytes).Rounded(), humanize.Time(entry.CreatedAt))
	}
	return table.Flush()
}
