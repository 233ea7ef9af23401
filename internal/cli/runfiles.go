package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// planInputs lists what --in names, so that a mistake shows before a sandbox starts.
func planInputs(inputs []string, b bounds) (*upload, error) {
	u := &upload{bounds: b}
	sourceOf := map[string]string{}
	for _, input := range inputs {
		name, source, err := locate(input, "pass a stream with --stdin")
		if err != nil {
			return nil, fmt.Errorf("--in %q: %w", input, err)
		}
		if other, taken := sourceOf[name]; taken && other != source {
			return nil, fmt.Errorf("--in %q: another input is also named %q; rename one, or pass their folders", input, name)
		} else if taken {
			continue
		}
		sourceOf[name] = source
		if err := u.add(source, name); err != nil {
			return nil, fmt.Errorf("--in: %w", err)
		}
	}
	if err := u.checkFit(); err != nil {
		return nil, fmt.Errorf("--in: %w", err)
	}
	return u, nil
}

// checkDestination finds the likely mistake without creating anything.
func checkDestination(directory string) error {
	if directory == "" {
		return nil
	}
	info, err := os.Stat(directory)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("--out %q: %w; name another folder", directory, cause(err))
	case !info.IsDir():
		return fmt.Errorf("--out %q: that is not a folder; name a folder, which need not exist", directory)
	}
	return nil
}

// openOutput readies --out, before the command runs.
func openOutput(directory string, files sandbox.Workspace, sent *upload) (*download, error) {
	d, err := openDownload(directory, checkedFetch(files), sent.bounds)
	if err != nil {
		return nil, fmt.Errorf("--out %w", err)
	}
	for _, entry := range sent.entries {
		d.unwanted[entry.target] = entry.sha256
	}
	return d, nil
}

func checkedFetch(files sandbox.Workspace) fetch {
	return func(ctx context.Context, path string, w io.Writer, maxBytes int64) (sandbox.Transfer, error) {
		hash := sha256.New()
		transfer, err := files.Read(ctx, path, io.MultiWriter(w, hash), maxBytes)
		if err == nil && transfer.SHA256 != hex.EncodeToString(hash.Sum(nil)) {
			err = errors.New("it arrived with the wrong checksum")
		}
		return transfer, err
	}
}

func receiveOutput(ctx context.Context, d *download, files sandbox.Workspace, result sandbox.Result) error {
	names, listErr := changedFiles(ctx, files, result)
	if err := cmp.Or(d.receive(ctx, names), listErr); err != nil {
		return fmt.Errorf("--out %w", err)
	}
	return nil
}

// changedFiles lists the files that may have changed. Where the result's list is
// cut, that is all of them.
func changedFiles(ctx context.Context, files sandbox.Workspace, result sandbox.Result) (names []string, err error) {
	if !result.FilesChangedTruncated {
		for _, change := range result.FilesChanged {
			if change.Change != sandbox.Deleted && change.Kind == sandbox.KindFile {
				names = append(names, change.Path)
			}
		}
		return names, nil
	}
	listing, err := files.List(ctx, ".", sandbox.ListOptions{Recursive: true})
	if err != nil {
		return nil, fmt.Errorf("could not list the workspace: %w", err)
	}
	for _, entry := range listing.Entries {
		if entry.Kind == sandbox.KindFile {
			names = append(names, entry.Path)
		}
	}
	if listing.Truncated {
		err = errors.New("copied only some files, as the workspace is too large or too deep to list; have the command pack them with tar")
	}
	return names, err
}
