package cli

import (
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// bounds are a sandbox's limits, and know how a user can raise each.
type bounds struct {
	sandbox.Limits
	// uploadBytes and downloadBytes are for one file.
	outputBytes, uploadBytes, downloadBytes sandbox.Bytes
	// onServer says that they come from a class and a policy, and not from flags.
	onServer bool
	// guessed says that the server did not tell them, so that none may be quoted.
	guessed bool
}

func localBounds(s *config.Settings) bounds {
	return bounds{
		Limits: s.Limits, outputBytes: s.Output.MaximumBytes,
		uploadBytes:   min(s.Filesystem.UploadBytes, s.Filesystem.MaxFileBytes),
		downloadBytes: min(s.Filesystem.DownloadBytes, s.Filesystem.MaxFileBytes),
	}
}

func (b bounds) either(here, onServer string) string {
	if b.onServer {
		return onServer
	}
	return here
}

// of returns the words that give a limit's amount.
func (b bounds) of(amount any) string {
	if b.guessed {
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
