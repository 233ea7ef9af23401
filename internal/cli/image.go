package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func newImageCommand(global *globalFlags) *cobra.Command {
	var name string
	var asJSON bool
	pull := &cobra.Command{
		Use: "pull REF", Short: "Fetch an image from a registry", Args: exactArgs(1),
		Example: "  glovebox image pull python:3.13-slim",
	}
	imports := &cobra.Command{
		Use: "import PATH", Short: "Add an OCI layout, a docker save archive or a root file system tarball", Args: exactArgs(1),
		Example: "  glovebox image import rootfs.tar.gz --name tools",
	}
	textFlag(imports.Flags(), &name, "name", "give the image this `NAME` (default the archive's, or the file's)")
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the images", Args: exactArgs(0)}
	remove := &cobra.Command{Use: "remove REF", Aliases: []string{"rm"}, Short: "Remove an image's name, and the image with its last name", Args: exactArgs(1)}
	for _, cmd := range []*cobra.Command{pull, imports, list} {
		jsonFlag(cmd, &asJSON)
	}

	group := commandGroup("image", "Manage the images that sandboxes boot")
	group.Long = "Manage the images that sandboxes boot: a server's if one is named, and otherwise this machine's."
	add := func(cmd *cobra.Command, here func(context.Context, *session, []string) error, there serverAction) {
		group.AddCommand(hereOrOnServer(cmd, global, func(ctx context.Context, s *session, args []string) error {
			if err := s.openData(); err != nil {
				return err
			}
			return here(ctx, s, args)
		}, there))
	}
	add(pull, func(ctx context.Context, s *session, args []string) error {
		return s.addImage(ctx, asJSON, func(node sandbox.Images, progress images.Progress) (images.Entry, error) {
			return s.catalog.Pull(ctx, node, args[0], s.credentials, secret.NewResolver(os.LookupEnv), progress)
		})
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return addRemoteImage(asJSON, func(bar *progressBar) (*client.Image, error) { return c.PullImage(ctx, args[0], bar.follow) })
	})
	add(imports, func(ctx context.Context, s *session, args []string) error {
		return s.addImage(ctx, asJSON, func(node sandbox.Images, progress images.Progress) (images.Entry, error) {
			return s.catalog.Import(ctx, node, args[0], name, progress)
		})
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return addRemoteImage(asJSON, func(bar *progressBar) (*client.Image, error) { return uploadImage(ctx, c, args[0], name, bar) })
	})
	add(list, func(_ context.Context, s *session, _ []string) error { return s.listImages(asJSON) },
		func(ctx context.Context, c *client.Client, _ []string) error { return listRemoteImages(ctx, c, asJSON) })
	add(remove, func(ctx context.Context, s *session, args []string) error {
		return s.withImages(ctx, func(node sandbox.Images) error { return s.catalog.Remove(ctx, node, args[0]) })
	}, func(ctx context.Context, c *client.Client, args []string) error { return c.DeleteImage(ctx, args[0]) })
	group.AddCommand(newImageBuildCommand(global))
	return group
}

// withImages lends the node that holds the catalog's images, unpacked.
func (s *session) withImages(ctx context.Context, use func(sandbox.Images) error) error {
	if len(s.settings.Nodes) > 0 {
		return use(plane.RemoteImages{Settings: s.settings})
	}
	return s.withNode(ctx, func() error { return use(s.node) })
}

func (s *session) addImage(ctx context.Context, asJSON bool, add func(sandbox.Images, images.Progress) (images.Entry, error)) error {
	return s.withImages(ctx, func(node sandbox.Images) error {
		bar := newProgressBar()
		entry, err := add(node, bar.update)
		bar.clear()
		if err != nil {
			return err
		}
		return printEntry(entry, asJSON)
	})
}

func printEntry(entry images.Entry, asJSON bool) error {
	if asJSON {
		return printJSON(entry)
	}
	return printAdded(entry.Name, string(entry.Digest))
}

func printAdded(name, digest string) error {
	_, err := fmt.Println(printable(name), printable(digest))
	return err
}

func (s *session) listImages(asJSON bool) error {
	entries, err := s.catalog.List()
	if err != nil {
		return err
	}
	if asJSON {
		return printItems(entries)
	}
	return printTable(append([]images.Entry{{Digest: sandbox.HostImage}}, entries...), imageHeader, imageRow)
}

const imageHeader = "NAME\tDIGEST\tSIZE\tADDED"

func imageRow(entry images.Entry) []string {
	if entry.Digest == sandbox.HostImage {
		return []string{string(sandbox.HostImage), "", "", "built in"}
	}
	const shortDigest = len("sha256:") + 12
	return []string{entry.Name, fmt.Sprintf("%.*s", shortDigest, entry.Digest), sandbox.Bytes(entry.SizeBytes).Rounded(), humanize.Time(entry.CreatedAt)}
}
