package e2b

import (
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/watch"
)

func (d *door) addWatchRoutes() {
	handleStream(d, filesystemService+"WatchDir", "", &watchReply{Keepalive: &empty{}}, d.watchDir)
	handleFilesystem(d, "CreateWatcher", createWatcher)
	handleFilesystem(d, "GetWatcherEvents", getWatcherEvents)
	handleFilesystem(d, "RemoveWatcher", func(c *call, files sandboxes.Filesystem, request *watcherID) (*empty, error) {
		return &empty{}, files.RemoveWatcher(c, request.ID)
	})
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts asks for nothing, as a watch works on any file system.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

func (r watchRequest) watched() (sandboxes.Watched, error) {
	if r.IncludeEntry {
		return sandboxes.Watched{}, unsupported("entries in a watch's events (includeEntry)", "call getInfo with the event's name")
	}
	at, err := locate(r.Path)
	return sandboxes.Watched{Path: at.inSandbox(), Recursive: r.Recursive}, err
}

// watchReply has one of the three.
type watchReply struct {
	Start      *empty     `json:"start,omitzero"`
	Filesystem *fileEvent `json:"filesystem,omitzero"`
	Keepalive  *empty     `json:"keepalive,omitzero"`
}

type fileEvent struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

var eventTypes = map[watch.Change]string{
	watch.Created: "EVENT_TYPE_CREATE", watch.Written: "EVENT_TYPE_WRITE", watch.Removed: "EVENT_TYPE_REMOVE",
	watch.Renamed: "EVENT_TYPE_RENAME", watch.ModeChanged: "EVENT_TYPE_CHMOD",
}

func presentFileEvent(event watch.Event) *fileEvent {
	return &fileEvent{Name: asText(event.Name), Type: eventTypes[event.Change]}
}

func (d *door) watchDir(c *call, request *watchRequest, send func(*watchReply) error) error {
	watched, err := request.watched()
	if err != nil {
		return err
	}
	begun := false
	return fileError(d.filesystem(c).Watch(c, watched, func(events []watch.Event) (err error) {
		if !begun {
			begun, err = true, send(&watchReply{Start: &empty{}})
		}
		for i := 0; err == nil && i < len(events); i++ {
			err = send(&watchReply{Filesystem: presentFileEvent(events[i])})
		}
		return err
	}))
}

type watcherID struct {
	ID string `json:"watcherId"`
}

func createWatcher(c *call, files sandboxes.Filesystem, request *watchRequest) (*watcherID, error) {
	watched, err := request.watched()
	if err != nil {
		return nil, err
	}
	id, err := files.AddWatcher(c, watched)
	return &watcherID{id}, err
}

type watcherEvents struct {
	Events []*fileEvent `json:"events,omitempty"`
}

func getWatcherEvents(c *call, files sandboxes.Filesystem, request *watcherID) (*watcherEvents, error) {
	events, err := files.PollWatcher(c, request.ID)
	reply := &watcherEvents{}
	for _, event := range events {
		reply.Events = append(reply.Events, presentFileEvent(event))
	}
	return reply, err
}
