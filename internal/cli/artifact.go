package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
)

func newArtifactCommand() *cobra.Command {
	group := commandGroup("artifact", "Use a server's artifacts: the files that outlive sandboxes")
	group.AddCommand(newArtifactListCommand(), newArtifactGetCommand(), newArtifactUploadCommand(), newArtifactExportCommand(), newArtifactImportCommand(), onServer(&cobra.Command{
		Use: "delete ID...", Aliases: []string{"rm"}, Short: "Delete artifacts", Args: rangeArgs(1, math.MaxInt),
	}, func(ctx context.Context, c *client.Client, ids []string) error {
		return deleteEach(ids, func(id string) error { return c.DeleteArtifact(ctx, id) })
	}))
	return group
}

func newArtifactListCommand() *cobra.Command {
	var filter client.ArtifactFilter
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List artifacts, oldest first", Args: exactArgs(0)}
	textFlag(cmd.Flags(), &filter.RunID, "run", "list only those of the run `ID`")
	textFlag(cmd.Flags(), &filter.ConversationID, "conversation", "list only those of the conversation `ID`")
	textFlag(cmd.Flags(), &filter.Origin, "origin", "list only those of this `ORIGIN`, like SANDBOX_EXPORT")
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		return printList(c.Artifacts(ctx, filter), asJSON, "ID\tORIGIN\tSIZE\tCONVERSATION\tCREATED\tEXPIRES\tFILENAME", func(a *client.Artifact) []string {
			end := humanize.Time(a.ExpiresAt)
			if a.Claimed {
				end = "claimed"
			} else if a.ExpiresAt.IsZero() {
				end = "never"
			}
			return []string{a.ID, a.Origin, humanize.IBytes(uint64(max(a.SizeBytes, 0))), a.ConversationID, humanize.Time(a.CreatedAt), end, a.Filename}
		})
	})
}

func newArtifactGetCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "get ID [DESTINATION]", Short: "Download an artifact, check its SHA-256, and print its path", Args: rangeArgs(1, 2),
		Long: `Download an artifact, check its SHA-256, and print its path.

DESTINATION is a folder (by default this one), a file, or - for stdout. In a folder
the file gets the artifact's name, sanitized, and numbered if that is taken.`,
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that DESTINATION names")
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		id, path := args[0], append(args, ".")[1]
		info, statErr := os.Stat(path)
		switch {
		case path == "":
			return errors.New("the destination is empty; write . for this folder")
		case path == "-":
			_, err = c.ReadArtifact(ctx, id, os.Stdout)
			return err
		case statErr == nil && info.IsDir(), os.IsPathSeparator(path[len(path)-1]):
			if force {
				return errors.New("--force replaces only a file that you name; add its name to the destination, or leave the flag out")
			}
			if err := os.MkdirAll(path, 0o777); err != nil {
				return fmt.Errorf("can't make the folder %q: %w; name another", path, cause(err))
			}
			path, err = saveArtifact(ctx, c, id, path)
		default:
			err = saveArtifactAs(ctx, c, id, path, force)
		}
		if err == nil {
			_, err = fmt.Println(printable(path))
		}
		return err
	})
}

// saveArtifactAs gives a file no permission that the one it replaces lacked.
func saveArtifactAs(ctx context.Context, c *client.Client, id, path string, replace bool) error {
	old, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return stageArtifact(ctx, c, id, filepath.Dir(path), 0o666, func(staged string, _ *client.Artifact) error { return renameToUnused(staged, path) })
	case err != nil:
		return fmt.Errorf("%q: %w; name another file", path, cause(err))
	case !old.Mode().IsRegular():
		return fmt.Errorf("%q is not a regular file; name another, or write - for stdout", path)
	case !replace:
		return fmt.Errorf("%q exists; name another file, or give --force", path)
	}
	return stageArtifact(ctx, c, id, filepath.Dir(path), old.Mode()&0o666, func(staged string, _ *client.Artifact) error { return os.Rename(staged, path) })
}

func describeFlags(cmd *cobra.Command, filename, mediaType *string, asJSON *bool) {
	textFlag(cmd.Flags(), filename, "filename", "give it this `NAME` (default the file's)")
	textFlag(cmd.Flags(), mediaType, "media-type", "give it this `TYPE`, like text/csv (default a guess)")
	jsonFlag(cmd, asJSON)
}

func printArtifactID(ref client.ArtifactRef) error {
	_, err := fmt.Println(printable(ref.ID))
	return err
}

func newArtifactUploadCommand() *cobra.Command {
	var options client.UploadOptions
	var asJSON bool
	cmd := &cobra.Command{Use: "upload FILE", Short: "Store a file, or - for stdin, and print the artifact's id", Args: exactArgs(1)}
	describeFlags(cmd, &options.Filename, &options.MediaType, &asJSON)
	textFlag(cmd.Flags(), &options.Origin, "origin", "give it the `ORIGIN` UPLOAD (the default), MODEL_OUTPUT, TRAJECTORY_EXPORT or KNOWLEDGE_SOURCE")
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		file := os.Stdin
		if path := args[0]; path != "-" {
			if file, err = os.Open(path); err != nil {
				return fmt.Errorf("%q: %w; check the path", path, cause(err))
			}
			defer file.Close()
			if info, err := file.Stat(); err == nil && info.IsDir() {
				return fmt.Errorf("%q is a folder; pack it into one file, as tar does", path)
			}
			options.Filename = cmp.Or(options.Filename, filepath.Base(path))
		}
		stored, err := c.UploadArtifact(ctx, file, options)
		if err != nil {
			return err
		} else if asJSON {
			return printRecord(stored)
		}
		return printArtifactID(stored.ArtifactRef)
	})
}

func newArtifactExportCommand() *cobra.Command {
	var options client.ExportOptions
	var asJSON bool
	cmd := &cobra.Command{Use: "export SANDBOX:PATH", Short: "Store a sandbox's file, and print the artifact's id", Args: exactArgs(1)}
	describeFlags(cmd, &options.Filename, &options.MediaType, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		from, err := parsePlace(args[0])
		if err != nil {
			return err
		} else if from.sandbox == "" {
			return fmt.Errorf("%.200q names no sandbox; write SANDBOX:PATH, or use `glovebox artifact upload` for a file of this machine", args[0])
		}
		ref, err := sandboxNamed(c, from.sandbox).Export(ctx, from.path, options)
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(ref)
		}
		return printArtifactID(*ref)
	})
}

func newArtifactImportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import ID SANDBOX:[PATH]", Short: "Copy an artifact into a sandbox, by default under its own name", Args: exactArgs(2)}
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		to, err := parsePlace(args[1])
		if err != nil {
			return err
		} else if to.sandbox == "" {
			return fmt.Errorf("%.200q names no sandbox; write SANDBOX:PATH, or use `glovebox artifact get` for a file of this machine", args[1])
		}
		if strings.HasSuffix(args[1], ":") {
			to.path = ""
		}
		file, err := sandboxNamed(c, to.sandbox).Import(ctx, args[0], to.path)
		if err == nil {
			say("wrote %s", printable(file.Path))
		}
		return err
	})
}

// deleteEach carries on past a refusal that is about one thing alone.
func deleteEach(names []string, remove func(name string) error) (failed error) {
	for _, name := range names {
		err := remove(name)
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code != client.ErrUnauthenticated && refusal.Code != client.ErrForbidden {
			say("can't delete %.200q: %v", name, err)
			failed = exitCode(exitFailure)
		} else if err != nil {
			return err
		}
	}
	return failed
}
