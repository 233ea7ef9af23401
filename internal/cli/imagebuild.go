package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/baseimage"
	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// imageBuild is `glovebox image build`.
type imageBuild struct {
	force, asJSON bool
	output        string
}

func newImageBuildCommand(global *globalFlags) *cobra.Command {
	var b imageBuild
	cmd := &cobra.Command{
		Use: "build", Short: "Build the image base: Python, pandas, matplotlib, Node, git, curl and a compiler", Args: exactArgs(0),
		Long: `Build the image base, and add it: Python, pandas, matplotlib, Node 24, git, curl,
a compiler and CA certificates.

It needs Debian or a relative, mmdebstrap and micromamba, and takes packages from this
machine's apt sources and from conda-forge. The result is cached in ~/.cache/glovebox.`,
		Example: "  glovebox image build\n  glovebox run --image base -- node --version",
	}
	cmd.Flags().BoolVar(&b.force, "force", false, "build it again, with the newest packages")
	textFlag(cmd.Flags(), &b.output, "output", "write its root file system to this tar `FILE`, and add no image")
	jsonFlag(cmd, &b.asJSON)
	add := hereOrOnServer(cmd, global, b.addHere, b.addOnServer).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if b.output == "" {
			return add(cmd, args)
		}
		if b.asJSON || cmd.Flags().Changed("server") {
			return errors.New("--output adds no image, so it goes with neither --server nor --json; leave one out")
		}
		return b.writeOutput(cmd.Context())
	}
	return cmd
}

func (b *imageBuild) addHere(ctx context.Context, s *session, _ []string) error {
	if err := s.openData(); err != nil {
		return err
	}
	built, err := b.build(ctx)
	if err != nil {
		return err
	}
	if entry, err := s.catalog.Resolve(baseimage.Name); err == nil && built.gives(string(entry.Digest)) {
		return printEntry(entry, b.asJSON)
	}
	return s.addImage(ctx, b.asJSON, func(node sandbox.Images, progress images.Progress) (images.Entry, error) {
		entry, err := s.catalog.Import(ctx, node, string(built), baseimage.Name, progress)
		if err == nil {
			built.remember(string(entry.Digest))
		}
		return entry, err
	})
}

func (b *imageBuild) addOnServer(ctx context.Context, c *client.Client, _ []string) error {
	// Asking first also finds a wrong address or key before minutes are spent.
	present, err := c.GetImage(ctx, baseimage.Name)
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	found := err == nil
	built, err := b.build(ctx)
	if err != nil {
		return err
	}
	return addRemoteImage(b.asJSON, func(bar *progressBar) (*client.Image, error) {
		if found && built.gives(present.Digest) {
			return present, nil
		}
		image, err := uploadImage(ctx, c, string(built), baseimage.Name, bar)
		if err == nil {
			built.remember(image.Digest)
		}
		return image, err
	})
}

func (b *imageBuild) writeOutput(ctx context.Context) error {
	unwritable := func(err error) error {
		return fmt.Errorf("can't write %.200q: %w; name another file with --output", b.output, cause(err))
	}
	if info, err := os.Stat(b.output); err == nil && !info.Mode().IsRegular() {
		return unwritable(errors.New("it is not a regular file"))
	}
	partial, err := os.CreateTemp(filepath.Dir(b.output), ".glovebox-*")
	if err != nil {
		return unwritable(err)
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	built, err := b.build(ctx)
	if err != nil {
		return err
	}
	source, err := os.Open(string(built))
	if err != nil {
		return err
	}
	defer source.Close()
	if _, err = io.Copy(partial, source); err == nil {
		err = errors.Join(partial.Chmod(0o644), partial.Close())
	}
	if err == nil {
		err = os.Rename(partial.Name(), b.output)
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}

func (b *imageBuild) build(ctx context.Context) (builtTarball, error) {
	programs, err := programsDirectory()
	if err != nil {
		return "", err
	}
	path, err := embedded.BuildBase(ctx, programs, b.force, lineSayer{})
	return builtTarball(path), err
}

// lineSayer says each line that is written to it whole.
type lineSayer struct{}

func (lineSayer) Write(line []byte) (int, error) {
	say("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

// A builtTarball is a path in the cache. It gives the same digest wherever it is
// imported, so a note beside it spares reading it again. A rebuild deletes both.
type builtTarball string

func (t builtTarball) note() string { return string(t) + ".image-digest" }

func (t builtTarball) gives(digest string) bool {
	noted, err := os.ReadFile(t.note())
	return err == nil && string(noted) == digest
}

func (t builtTarball) remember(digest string) {
	_ = os.WriteFile(t.note(), []byte(digest), 0o600) // Without it, the next build imports again.
}
