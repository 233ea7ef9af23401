package e2b

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const filesystemService = "/filesystem.Filesystem/"

func (d *door) addFilesystemRoutes() {
	handleFilesystem(d, "Stat", stat)
	handleFilesystem(d, "ListDir", listDir)
	handleFilesystem(d, "MakeDir", makeDir)
	handleFilesystem(d, "Move", move)
	handleFilesystem(d, "Remove", remove)
	d.addWatchRoutes()
	d.addTransferRoutes()
}

// handleFilesystem adds a procedure on files. Its scope depends on the path, so only control checks that.
func handleFilesystem[In, Out any](d *door, method string, serve func(*call, sandboxes.Filesystem, *In) (*Out, error)) {
	handleUnary(d, filesystemService+method, "", func(c *call, request *In) (*Out, error) {
		reply, err := serve(c, d.filesystem(c), request)
		return reply, fileError(err)
	})
}

func (d *door) filesystem(c *call) sandboxes.Filesystem {
	return d.Sandboxes.Filesystem(c.Caller, c.address.SandboxID)
}

// fileError makes a file of the wrong kind the bad argument that it is to E2B.
func fileError(err error) error {
	if errors.Is(err, sandbox.ErrConflict) {
		return fault.Invalid.Errorf("%s", fault.Public(err).Message)
	}
	return err
}

// inSandbox is the path as [sandboxes.Filesystem] takes it.
func (p place) inSandbox() string {
	if p.inWorkspace() {
		return path.Join(sandbox.WorkspaceRoot, p.relative)
	}
	return p.absolute
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryReply struct {
	Entry entryInfo `json:"entry,omitzero"`
}

func stat(c *call, files sandboxes.Filesystem, request *pathRequest) (*entryReply, error) {
	at, err := locate(request.Path)
	if err != nil {
		return nil, err
	}
	entry, err := files.Stat(c, at.inSandbox())
	if err != nil {
		return nil, err
	}
	return &entryReply{presentEntry(at.absolute, entry)}, nil
}

type listDirRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type listDirReply struct {
	Entries []entryInfo `json:"entries,omitempty"`
}

func listDir(c *call, files sandboxes.Filesystem, request *listDirRequest) (*listDirReply, error) {
	at, err := locate(request.Path)
	if err != nil {
		return nil, err
	}
	directory := at.inSandbox()
	entries, err := files.List(c, directory, int(request.Depth))
	if err != nil {
		return nil, err
	}
	reply, textBytes := &listDirReply{make([]entryInfo, len(entries))}, 0
	for i, entry := range entries {
		reply.Entries[i] = presentEntry(path.Join(at.absolute, strings.TrimPrefix(entry.Path, directory)), entry)
		textBytes += len(reply.Entries[i].Path) + len(reply.Entries[i].Name) + len(reply.Entries[i].SymlinkTarget)
	}
	return reply, c.HoldListing(len(entries), textBytes)
}

// makeDir describes no more than the caller knows, as that may lack the scope to read.
func makeDir(c *call, files sandboxes.Filesystem, request *pathRequest) (*entryReply, error) {
	at, err := locate(request.Path)
	if err != nil {
		return nil, err
	}
	if created, err := files.Mkdir(c, at.inSandbox()); err != nil {
		return nil, err
	} else if !created {
		return nil, connect.NewError(connect.CodeAlreadyExists, errors.New("the directory "+quoted(at.absolute)+" exists already"))
	}
	return &entryReply{entryInfo{Name: path.Base(at.absolute), Type: fileTypes[sandbox.KindDirectory], Path: at.absolute}}, nil
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func move(c *call, files sandboxes.Filesystem, request *moveRequest) (*entryReply, error) {
	from, err := locate(request.Source)
	if err != nil {
		return nil, err
	}
	to, err := locate(request.Destination)
	if err != nil {
		return nil, err
	}
	entry, err := files.Move(c, from.inSandbox(), to.inSandbox())
	if err != nil {
		return nil, err
	}
	return &entryReply{presentEntry(to.absolute, entry)}, nil
}

// remove succeeds for what doesn't exist, as E2B's does.
func remove(c *call, files sandboxes.Filesystem, request *pathRequest) (*empty, error) {
	at, err := locate(request.Path)
	if err == nil {
		err = files.Remove(c, at.inSandbox())
	}
	if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		return nil, err
	}
	return &empty{}, nil
}

type entryInfo struct {
	Name          string    `json:"name"`
	Type          string    `json:"type,omitempty"`
	Path          string    `json:"path"`
	Size          int64     `json:"size,omitzero,string"`
	Mode          uint32    `json:"mode,omitzero"`
	Permissions   string    `json:"permissions,omitempty"`
	Owner         string    `json:"owner,omitempty"`
	Group         string    `json:"group,omitempty"`
	ModifiedTime  time.Time `json:"modifiedTime,omitzero"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
}

// fileTypes lacks the kinds that E2B has no name for, and that its SDKs leave out of a list.
var fileTypes = map[sandbox.Kind]string{
	sandbox.KindFile: "FILE_TYPE_FILE", sandbox.KindDirectory: "FILE_TYPE_DIRECTORY", sandbox.KindSymlink: "FILE_TYPE_SYMLINK",
}

var kindModes = map[sandbox.Kind]fs.FileMode{
	sandbox.KindDirectory: fs.ModeDir, sandbox.KindSymlink: fs.ModeSymlink, sandbox.KindFIFO: fs.ModeNamedPipe, sandbox.KindSocket: fs.ModeSocket,
	sandboxes.KindDevice: fs.ModeDevice,
}

var specialModes = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

// presentEntry describes a file under the path by which the caller knows it. As in
// E2B, a link has the type of what it leads to, if that is known, and an absolute target.
func presentEntry(known string, entry sandboxes.Entry) entryInfo {
	mode := fs.FileMode(entry.Mode).Perm() | kindModes[entry.Kind]
	for bit, special := range specialModes {
		if entry.Mode&bit != 0 {
			mode |= special
		}
	}
	known, target := asText(known), asText(entry.Target)
	if target != "" && !path.IsAbs(target) {
		target = path.Join(path.Dir(known), target)
	}
	info := entryInfo{
		Name: path.Base(known), Type: cmp.Or(fileTypes[entry.TargetKind], fileTypes[entry.Kind]), Path: known, Size: entry.SizeBytes,
		Mode: uint32(mode.Perm()), Permissions: mode.String(), Owner: cmp.Or(asText(entry.Owner), "user"), Group: cmp.Or(asText(entry.Group), "user"), SymlinkTarget: target,
	}
	// A sandbox can set a time that Protobuf can't hold, which would fail the whole reply.
	if year := entry.ModifiedAt.Year(); year >= 1 && year <= 9999 {
		info.ModifiedTime = entry.ModifiedAt
	}
	return info
}

// asText is for Protobuf, whose strings must be UTF-8.
func asText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
