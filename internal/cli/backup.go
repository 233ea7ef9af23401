package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/internal/control/backup"
)

func newBackupCommand(global *globalFlags) *cobra.Command {
	var source backup.Source
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the records, artifacts, images and persistent workspaces into one file",
		Long: `Copy the data directory's records, artifacts, images and persistent workspaces
into a new file, or to stdout if FILE is -. The server may be running.

The file holds every tenant's data, so only its owner may read it.`,
		Example: "  glovebox backup monday.backup\n  glovebox backup --config /etc/glovebox/control.yaml - | ssh vault 'cat > monday.backup'",
		Args:    exactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			return s.backUp(cmd.Context(), source, args[0])
		},
	}
	cmd.Flags().BoolVar(&source.SkipBusy, "skip-busy-workspaces", false, "leave out the persistent workspaces that live sandboxes hold, instead of failing")
	return cmd
}

func (s *session) backUp(ctx context.Context, source backup.Source, path string) error {
	directory, err := s.dataPath()
	if err != nil {
		return err
	}
	// Opening would make one, and an empty backup is worse than none.
	if entries, _ := os.ReadDir(directory); len(entries) == 0 {
		return fmt.Errorf("there is no data to read in %q; run this as the server's user, with its --config or --data-dir", directory)
	}
	if err := s.openData(); err != nil {
		return err
	}
	source.Data, source.Catalog, source.Records = s.data, s.catalog, s.settings.Database.URL == ""
	switch {
	case !source.Records:
		say("the records are in PostgreSQL; back that up yourself, with the artifacts")
	case s.settings.Artifacts.S3.Bucket != "":
		say("the artifacts are in a bucket; back that up yourself")
	default:
		source.Artifacts = cmp.Or(s.settings.Artifacts.Directory, s.data.Artifacts())
	}
	var contents backup.Contents
	if err := writeNew(path, func(to io.Writer) (err error) {
		contents, err = backup.Write(ctx, to, source)
		return err
	}); err != nil {
		return err
	}
	records := "no records"
	if contents.Records {
		records = "the records"
	}
	say("backed up %s, the images, %s and %s", records, english.Plural(contents.Artifacts, "artifact", ""), english.Plural(contents.Workspaces, "persistent workspace", ""))
	if contents.Busy > 0 {
		say("left out %s; after a restore, each begins empty", english.Plural(contents.Busy, "busy workspace", ""))
	}
	if contents.Missing > 0 {
		say("left out %s with no file; unless callers deleted them just now, check the disk", english.Plural(contents.Missing, "artifact", ""))
	}
	if contents.TooDeep > 0 {
		say("left out %s nested over %d deep in a workspace", english.Plural(contents.TooDeep, "directory", "directories"), backup.MaxDepth)
	}
	return nil
}

// writeNew writes to stdout, or to a file that appears only once it is whole.
func writeNew(path string, write func(io.Writer) error) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("a backup is not for a terminal; name a file, or redirect the output")
	} else if path == "-" {
		return write(os.Stdout)
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%q exists; name a new file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".glovebox-backup-")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("can't write %q: %w; check the path", path, pathErr.Err)
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func newRestoreCommand(global *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data directory from a backup",
		Long: `Make a data directory from a backup, or from stdin if FILE is -.

The directory must be empty or absent. Run this as the user who runs the server.`,
		Example: "  glovebox restore monday.backup\n  glovebox restore --data-dir /srv/glovebox monday.backup",
		Args:    exactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			return s.restore(cmd.Context(), args[0])
		},
	}
}

func (s *session) restore(ctx context.Context, path string) error {
	directory, err := s.dataPath()
	if err != nil {
		return err
	}
	from := os.Stdin
	if path != "-" {
		if from, err = os.Open(path); err != nil {
			return fmt.Errorf("can't read %q: %w; check the path", path, errors.Unwrap(err))
		}
		defer from.Close()
	}
	if err := backup.Restore(ctx, from, directory, s.settings.Artifacts.Directory); err != nil {
		return err
	}
	say("restored %q", directory)
	return nil
}
