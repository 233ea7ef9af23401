package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// standardStream stands for stdin or stdout, where a file is named.
const standardStream = "-"

func newCopyCommand() *cobra.Command {
	return onServer(&cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or a folder into a sandbox, or out of one",
		Long: `Copy a file or a folder into a sandbox, or out of one. One side is SANDBOX:PATH.

If the destination is a folder, or ends in a slash, the source goes inside it.
A source that ends in /. means what that folder holds, and - is stdin or stdout.
Only regular files and folders come out.`,
		Example: `  glovebox sandbox cp sales.csv $ID:
  glovebox sandbox cp $ID:results .
  glovebox sandbox cp conversation/chat-7:out.csv - | head`,
		Args: exactArgs(2),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		from, fromErr := parsePlace(args[0])
		to, toErr := parsePlace(args[1])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		} else if (from.sandbox == "") == (to.sandbox == "") {
			return errors.New("one side must be in a sandbox, and only one side; write it as SANDBOX:PATH")
		}
		files := remoteFiles{sandboxNamed(c, cmp.Or(from.sandbox, to.sandbox))}
		switch {
		case args[0] == standardStream:
			return copyStdin(ctx, files, to)
		case to.sandbox != "":
			return copyIn(ctx, files, from, to)
		}
		return copyOut(ctx, files, from, to)
	})
}

func errNotFolder(name string) error {
	return fmt.Errorf("%.200q is not a folder; name one, or copy a single file", name)
}

func copyStdin(ctx context.Context, files remoteFiles, to place) error {
	if to.folder {
		return errors.New("stdin has no name of its own; name the file, as in SANDBOX:data.csv")
	}
	_, err := unlessInterrupted(ctx, func() (*client.FileInfo, error) { return files.WriteFile(ctx, to.path, os.Stdin, 0) })
	return err
}

func copyIn(ctx context.Context, files remoteFiles, from, to place) error {
	name, source, err := locate(from.path, "pass a stream as -")
	if err != nil {
		return fmt.Errorf("%.200q: %w", from.path, err)
	}
	if !to.folder {
		switch listing, err := files.List(ctx, to.path); {
		case errors.Is(err, client.ErrNotFound):
		case err != nil && !errors.Is(err, client.ErrTruncated):
			return err
		case notFolder(to.path, listing) == nil:
			to.folder = true
		case isFolder(source):
			return errNotFolder(to.path)
		}
	}
	if to.folder && !from.contents {
		to.path = path.Join(to.path, name)
	}
	u := &upload{}
	u.bounds, _ = boundsOf(ctx, files.Sandbox) // Without them, a refusal only comes later.
	if err := cmp.Or(u.add(source, to.path), u.checkFit()); err != nil {
		return err
	}
	for _, skipped := range u.skipped {
		say("left out %s, which is not a file, folder or link", printable(skipped))
	}
	return u.send(ctx, files)
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func copyOut(ctx context.Context, files remoteFiles, from, to place) error {
	listing, err := files.ListAll(ctx, from.path)
	if errors.Is(err, client.ErrTruncated) {
		return fmt.Errorf("%.200q is too large or too deep to list; pack it with tar, and copy that", from.path)
	} else if err != nil {
		return err
	}
	file := notFolder(from.path, listing)
	switch {
	case file != nil && from.folder:
		return errNotFolder(from.path)
	case to.path == standardStream && file == nil:
		return fmt.Errorf("%.200q is a folder, and stdout takes one file; name a folder to copy it to", from.path)
	case to.path == standardStream:
		_, err := files.copyTo(ctx, os.Stdout, from.path, math.MaxInt64)
		return err
	case !from.contents && (to.folder || isFolder(to.path)):
		// Where a backslash or a colon means something, the name could lead elsewhere.
		name := path.Base(from.path)
		if !filepath.IsLocal(name) || filepath.Base(name) != name {
			return fmt.Errorf("no file of this machine can be named %.200q; give the destination another name", name)
		}
		if file != nil {
			return receiveFile(ctx, files, file, to.path, name)
		}
		to.path = filepath.Join(to.path, name)
		// The user did not name this, so a link there is not followed.
		if info, err := os.Lstat(to.path); err == nil && !info.IsDir() {
			return errNotFolder(to.path)
		}
	case file != nil:
		// A link that the user named is followed.
		if target, err := filepath.EvalSymlinks(to.path); err == nil {
			to.path = target
		}
		return receiveFile(ctx, files, file, filepath.Dir(to.path), filepath.Base(to.path))
	}
	return receiveFolder(ctx, files, from.path, listing, to.path)
}

func receiveFile(ctx context.Context, files remoteFiles, file *client.FileInfo, folder, name string) error {
	// The file would take the place of, say, /dev/null.
	if info, err := os.Stat(filepath.Join(folder, name)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%.200q is not a regular file; name one, or write - for stdout", filepath.Join(folder, name))
	}
	// One file's only cap is the policy's, which the server applies.
	d, err := openDownload(folder, files.fetchOf(map[string]*client.FileInfo{name: file}), unknownBounds())
	if err != nil {
		return err
	}
	defer d.close()
	return d.receive(ctx, []string{name})
}

func receiveFolder(ctx context.Context, files remoteFiles, source string, listing []*client.FileInfo, folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) && !isFolder(folder) {
		return errNotFolder(folder)
	}
	b, err := boundsOf(ctx, files.Sandbox)
	if err != nil {
		return err
	}
	wanted := map[string]*client.FileInfo{}
	d, err := openDownload(folder, files.fetchOf(wanted), b)
	if err != nil {
		return err
	}
	defer d.close()
	var names []string
	var folderErr error
	for _, entry := range listing {
		switch name := strings.TrimPrefix(entry.Path, source+"/"); sandbox.Kind(entry.Kind) {
		case sandbox.KindFile:
			wanted[name], names = entry, append(names, name)
		case sandbox.KindDirectory:
			folderErr = cmp.Or(folderErr, d.makeFolder(name))
		default:
			say("left out %s, which is a %s", printable(entry.Path), entry.Kind)
		}
	}
	return cmp.Or(d.receive(ctx, names), folderErr)
}
