package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// bounds are a sandbox's limits, and know how a user can raise each.
type bounds struct {
	sandbox.Limits
	// uploadBytes and downloadBytes are for one file.
	outputBytes, uploadBytes, downloadBytes sandbox.Bytes
	// onServer says that they come from a class and a policy, and not from flags.
	onServer bool
	// unknown says that the server did not tell them, so that none may be quoted.
	unknown bool
}

func localBounds(s *config.Settings) bounds {
	return bounds{
		Limits: s.Limits, outputBytes: s.Output.MaximumBytes,
		uploadBytes:   min(s.Filesystem.UploadBytes, s.Filesystem.MaxFileBytes),
		downloadBytes: min(s.Filesystem.DownloadBytes, s.Filesystem.MaxFileBytes),
	}
}

// unknownBounds are as wide as any server's.
func unknownBounds() bounds {
	widest := sandbox.HardCeilings()
	return bounds{Limits: widest, uploadBytes: widest.WorkspaceBytes, downloadBytes: widest.WorkspaceBytes, onServer: true, unknown: true}
}

// boundsOf asks a server. With an error, it returns [unknownBounds].
func boundsOf(ctx context.Context, box *client.Sandbox) (bounds, error) {
	info, err := box.Get(ctx)
	if err != nil {
		return unknownBounds(), err
	} else if info.State == "ended" {
		// A conversation's next sandbox may have others.
		return unknownBounds(), fmt.Errorf("the sandbox has ended (%s); make another", info.EndReason)
	}
	var record struct {
		Resolved catalog.Resolved `json:"resolved_configuration"`
	}
	if err := json.Unmarshal(info.JSON(), &record); err != nil {
		return unknownBounds(), fmt.Errorf("can't read the sandbox's limits (%w); use the server's version of glovebox", err)
	}
	policy := record.Resolved.Policy
	return bounds{
		Limits: record.Resolved.Class.Limits, outputBytes: policy.Output.MaximumBytes, onServer: true,
		uploadBytes:   min(policy.Filesystem.UploadBytes, policy.Filesystem.MaxFileBytes),
		downloadBytes: min(policy.Filesystem.DownloadBytes, policy.Filesystem.MaxFileBytes),
	}, nil
}

func (b bounds) either(here, onServer string) string {
	if b.onServer {
		return onServer
	}
	return here
}

// of returns the words that give a limit's amount.
func (b bounds) of(amount any) string {
	if b.unknown {
		return ""
	}
	return fmt.Sprint(" of ", amount)
}

// raise returns the fix for one of the [sandbox.Limits].
func (b bounds) raise(flag, field string) string {
	return b.either("raise the limit with "+flag, "use a class with a larger limits."+field)
}

func (b bounds) raiseFileSize(rule string) string {
	return b.either("raise", "use a policy with a larger") + " filesystem." + rule + " and filesystem.max_file_bytes"
}
