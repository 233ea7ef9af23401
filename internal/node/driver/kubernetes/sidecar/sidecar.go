// Package sidecar is the subcommands of glovebox-node that run in a sandbox's pod.
// The two sidecars take their [Settings] in JSON, which hold no secret.
package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/node/volume"
)

// The subcommands.
const (
	// Files serves the workspace on the pod's port.
	Files = "files"
	// Quota mounts the FUSE layer.
	Quota = "quota"
	// Erase deletes a folder of the shared volume, in a pod of its own. Its argument is that folder's name.
	Erase = "erase"
)

// Where the sidecars have their volumes.
const (
	// VolumeDirectory holds the workspace and its records.
	VolumeDirectory = "/volume"
	// BackingDirectory is what lies under the FUSE layer.
	BackingDirectory = "/backing"
	// FUSEDirectory is in the image, and only the quota sidecar sees what is mounted there.
	FUSEDirectory = "/mnt"
)

// Source is how the files sidecar comes by its volume.
type Source string

// The sources.
const (
	// Mounted is there from the start.
	Mounted Source = "mounted"
	// ThroughFUSE appears when the quota sidecar is ready.
	ThroughFUSE Source = "fuse"
	// Lent comes from the guest. See [guestwire.VolumeSocket].
	Lent Source = "lent"
)

// Settings are a sidecar's one argument.
type Settings struct {
	Quota       volume.Quota `json:"quota"`
	Source      Source       `json:"source"`
	Persistent  bool         `json:"persistent"`
	Shared      bool         `json:"shared"`
	InMemory    bool         `json:"in_memory"`
	TokenDigest string       `json:"token_digest"`
}

// Arguments returns those of a subcommand.
func (s Settings) Arguments(subcommand string) []string {
	text, err := json.Marshal(s)
	if err != nil {
		panic(err) // Integers, strings and booleans always encode.
	}
	return []string{subcommand, string(text)}
}

// Is reports whether a program's arguments are a sidecar's.
func Is(args []string) bool {
	return len(args) == 2 && slices.Contains([]string{Files, Quota, quotaServer, Erase}, args[0])
}

// Main runs one until it is told to stop.
func Main(args []string) error {
	if args[0] == Erase {
		return erase(args[1])
	}
	var settings Settings
	if err := json.Unmarshal([]byte(args[1]), &settings); err != nil {
		return fmt.Errorf("a node starts `glovebox-node %s` in a sandbox's pod, and these are not its settings: %w", args[0], err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	switch args[0] {
	case Files:
		return serveFiles(ctx, settings)
	case Quota:
		return superviseQuota(ctx, settings)
	default:
		return serveQuota(ctx, settings)
	}
}

func erase(folder string) error {
	shared, err := os.OpenRoot(BackingDirectory)
	if err != nil {
		return err
	}
	defer shared.Close()
	return shared.RemoveAll(folder)
}
