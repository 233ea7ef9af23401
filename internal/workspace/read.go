//go:build linux

package workspace

import (
	"context"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Read implements [sandbox.Workspace].
func (w *Workspace) Read(ctx context.Context, name string, to io.Writer, maxBytes int64) (_ sandbox.Transfer, err error) {
	defer func() { err = portError("reading", name, err) }()
	resolved, err := w.resolve(ctx, name, followLast)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	file, stat, err := w.openRegular(resolved)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	defer file.Close()
	if stat.Size > maxBytes {
		return sandbox.Transfer{}, sandbox.ErrTooLarge.Errorf("%.200q has %d bytes and the cap is %d; split or compress it in the sandbox, or raise the cap",
			name, stat.Size, maxBytes)
	}
	claim := w.claimOn(resolved, stat)
	sent, sum, err := w.copyHashed(ctx, callerWriter{to}, file, stat.Size)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	info := w.describe(name, stat)
	info.SizeBytes = sent
	return sandbox.Transfer{FileInfo: info, SHA256: sum.String(), Provenance: claim.writerOf(sum)}, nil
}

// openRegular opens a file whose content may leave the workspace.
func (w *Workspace) openRegular(resolved string) (*os.File, *unix.Stat_t, error) {
	// Look first, since merely opening a FIFO wakes its writer.
	stat, err := w.lstat(resolved)
	if err != nil {
		return nil, nil, err
	}
	if err := w.checkReadable(resolved, stat); err != nil {
		return nil, nil, err
	}
	file, stat, err := w.openStat(resolved, readFile)
	if err != nil {
		return nil, nil, err
	}
	// This is the check that counts: the name may have changed hands since.
	if err := w.checkReadable(resolved, stat); err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, stat, nil
}

func (w *Workspace) checkReadable(resolved string, stat *unix.Stat_t) error {
	switch {
	case kindOf(stat) != sandbox.KindFile:
		return notRegular(resolved, stat)
	case int(stat.Uid) != w.config.UID:
		return sandbox.ErrWorkspaceEscape.Errorf("%.200q does not belong to the sandbox's user; copy it in the sandbox, and read the copy", resolved)
	case w.config.Shared && stat.Nlink > 1:
		return sandbox.ErrWorkspaceEscape.Errorf("%.200q has several hard links, on a volume shared with other workspaces; copy it in the sandbox, and read the copy", resolved)
	}
	return nil
}

func notRegular(name string, stat *unix.Stat_t) error {
	return sandbox.ErrConflict.Errorf("%.200q is a %s; name a regular file, such as an archive made with tar", name, kindOf(stat))
}
