package sandboxes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// outside is all that is not the workspace, with absolute paths. The file tool serves it.
type outside struct{ files Files }

func (r outside) stat(ctx context.Context, name string) (entry Entry, err error) {
	err = r.call(ctx, name, []string{filewire.Stat, name}, func(_ live, tool *fileTool) (err error) {
		entry, err = tool.entry(ctx, name)
		return err
	})
	return entry, err
}

func (r outside) list(ctx context.Context, name string, bounds listBounds) (entries []Entry, err error) {
	err = r.call(ctx, name, listCall(name, bounds), func(_ live, tool *fileTool) (err error) {
		entries, err = tool.entries(ctx, name, bounds)
		return err
	})
	return entries, err
}

// scan takes no turn, since a watch may last as long as its sandbox.
func (r outside) scan(ctx context.Context, name string, bounds listBounds, use func(scanner) error) error {
	return r.use(ctx, func(box live) error {
		return r.run(ctx, box, name, listCall(name, bounds), func(tool *fileTool) error {
			return use(func() ([]Entry, error) {
				if tool.answered {
					if err := tool.send(ctx, filewire.Message{Next: true}); err != nil {
						return nil, err
					}
				}
				return tool.entries(ctx, name, bounds)
			})
		})
	})
}

func listCall(name string, bounds listBounds) []string {
	return []string{filewire.List, name, strconv.Itoa(bounds.depth), strconv.Itoa(bounds.entries)}
}

func (r outside) read(ctx context.Context, name string, to io.Writer) error {
	return r.inTurn(ctx, func(box live) error {
		rules := box.Snapshot.Policy.Filesystem
		limit, tooLarge := transferCap(name, "download_bytes", rules.DownloadBytes, rules.MaxFileBytes)
		digest := sha256.New()
		sent := &countingWriter{to: io.MultiWriter(digest, to)}
		err := r.run(ctx, box, name, []string{filewire.Read, name, strconv.FormatInt(limit, 10)}, func(tool *fileTool) error {
			return tool.answer(ctx, func(message filewire.Message) error {
				if len(message.Data) == 0 {
					return errTampered
				} else if sent.count+int64(len(message.Data)) > limit {
					return errTooMany
				}
				_, err := sent.Write(message.Data)
				return err
			})
		})
		if err == nil {
			r.files.record(box, "file.read", map[string]any{"path": name, "size_bytes": sent.count, "sha256": hex.EncodeToString(digest.Sum(nil))})
		} else if sent.count > 0 {
			r.files.record(box, "file.read", map[string]any{"path": name, "size_bytes": sent.count, "incomplete": true})
		}
		if errors.Is(err, errTooMany) {
			return tooLarge
		}
		return err
	})
}

func (r outside) write(ctx context.Context, upload Upload) error {
	return r.inTurn(ctx, func(box live) error {
		rules := box.Snapshot.Policy.Filesystem
		limit, tooLarge := transferCap(upload.Path, "upload_bytes", rules.UploadBytes, rules.MaxFileBytes)
		if upload.Size > limit {
			return tooLarge
		}
		return r.stage(ctx, box, upload.Path, []string{filewire.Write, upload.Path, idempotency.NewID()}, func(tool *fileTool) error {
			digest, size := sha256.New(), int64(0)
			for buffer, last := make([]byte, filewire.MaxData), false; !last; {
				count, err := fill(upload.Content, buffer)
				if last = err == io.EOF; err != nil && !last { //nolint:errorlint // An error that only wraps EOF is not the end.
					return err
				}
				if size += int64(count); size > limit {
					return tooLarge
				}
				digest.Write(buffer[:count])
				// From the last piece on, hanging up must not be a way to write without a trace.
				if last {
					var cancel context.CancelFunc
					ctx, cancel = r.files.service.outlasting(ctx)
					defer cancel()
				}
				if err := tool.send(ctx, filewire.Message{Data: buffer[:count], Done: last}); err != nil {
					return err
				}
			}
			err := tool.answer(ctx, nil)
			if err == nil {
				r.files.record(box, "file.written", map[string]any{"path": upload.Path, "size_bytes": size, "sha256": hex.EncodeToString(digest.Sum(nil))})
			}
			return err
		})
	})
}

// fill reads a piece, and doesn't keep the tool waiting for a slow sender to complete one.
func fill(from io.Reader, buffer []byte) (count int, err error) {
	for began := time.Now(); err == nil && count < len(buffer) && (count == 0 || time.Since(began) < time.Second); {
		var more int
		more, err = from.Read(buffer[count:])
		count += more
	}
	return count, err
}

func (r outside) mkdir(ctx context.Context, name string) (created bool, err error) {
	err = r.call(ctx, name, []string{filewire.Mkdir, name}, func(box live, tool *fileTool) error {
		err := tool.answer(ctx, nil)
		if created = err == nil; created {
			r.files.record(box, "directory.created", map[string]any{"path": name})
		} else if errors.Is(err, filewire.Exists) {
			return nil
		}
		return err
	})
	return created, err
}

func (r outside) remove(ctx context.Context, name string) error {
	return r.call(ctx, name, []string{filewire.Remove, name}, func(box live, tool *fileTool) error {
		err := tool.answer(ctx, nil)
		if err == nil {
			r.files.record(box, "file.deleted", map[string]any{"path": name})
		}
		return err
	})
}

func (r outside) move(ctx context.Context, from, to string) (entry Entry, err error) {
	err = r.inTurn(ctx, func(box live) error {
		return r.stage(ctx, box, from, []string{filewire.Move, to, idempotency.NewID(), from}, func(tool *fileTool) (err error) {
			tool.subject += " to " + quoted(to)
			if entry, err = tool.entry(ctx, to); err == nil {
				r.files.record(box, "file.moved", map[string]any{"path": from, "to": to})
			}
			return err
		})
	})
	return entry, err
}

// entry returns an answer that describes one file.
func (t *fileTool) entry(ctx context.Context, name string) (entry Entry, err error) {
	err = t.answer(ctx, func(message filewire.Message) (err error) {
		if len(message.Entries) != 1 || entry.Path != "" {
			return errTampered
		}
		entry, err = checkedEntry(name, message.Entries[0])
		return err
	})
	if err == nil && entry.Path == "" {
		err = errTampered
	}
	return entry, err
}

// maxListingBytes caps the text of a listing from the tool.
const maxListingBytes = 32 << 20

// entries returns an answer that lists a directory.
func (t *fileTool) entries(ctx context.Context, directory string, bounds listBounds) (entries []Entry, err error) {
	size, leave := 0, func() {}
	defer func() { leave() }()
	err = t.answer(ctx, func(message filewire.Message) error {
		if len(message.Entries) == 0 {
			return errTampered
		}
		for _, told := range message.Entries {
			if parts, err := sandbox.SplitPath(told.Name); err != nil || len(parts) > bounds.depth {
				return errTampered
			}
			entry, err := checkedEntry(path.Join(directory, told.Name), told)
			if err != nil {
				return err
			}
			if size += len(entry.Path) + len(entry.Target) + len(entry.Owner) + len(entry.Group); size > maxListingBytes || len(entries) == bounds.entries {
				return errTooMany
			}
			if len(entries) == shortListing {
				taken, err := t.longListing(ctx)
				if err != nil {
					return err
				}
				leave = taken
			}
			entries = append(entries, entry)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// KindDevice is found only outside the workspace.
const KindDevice sandbox.Kind = "device"

// kinds is by the type in Linux's st_mode, whatever system control runs on.
var kinds = map[uint32]sandbox.Kind{
	0o01: sandbox.KindFIFO, 0o02: KindDevice, 0o04: sandbox.KindDirectory, 0o06: KindDevice, 0o10: sandbox.KindFile, 0o12: sandbox.KindSymlink, 0o14: sandbox.KindSocket,
}

func checkedEntry(name string, told filewire.Entry) (Entry, error) {
	const typeShift = 12
	entry := Entry{
		Path: name, Kind: kinds[told.Mode>>typeShift], SizeBytes: told.Size, Mode: told.Mode & 0o7777, Inode: told.Inode,
		ModifiedAt: time.Unix(told.Seconds, told.Nanoseconds).UTC(), Owner: told.Owner, Group: told.Group,
		Target: told.Target, TargetKind: kinds[told.TargetMode>>typeShift],
	}
	if entry.Kind == "" || told.Size < 0 || len(told.Target) >= sandbox.MaxPathBytes || strings.ContainsRune(told.Target, 0) ||
		max(len(told.Owner), len(told.Group)) > sandbox.MaxComponentBytes {
		return Entry{}, errTampered
	}
	if entry.Kind == sandbox.KindDirectory {
		entry.SizeBytes = 0
	}
	return entry, nil
}
