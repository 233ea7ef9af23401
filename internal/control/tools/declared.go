package tools

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Bridge is what a caller says about a command's bridge.
type Bridge struct {
	Tools               []DeclaredTool `json:"tools,omitempty" doc:"The caller's own, up to 64. It gets each call as an event, and answers it."`
	ApprovalWaitSeconds *int64         `json:"approval_wait_seconds,omitempty" doc:"How long a call waits for a person, before the command is suspended: from 0 to 300, the default."`
}

// DeclaredTool is a tool that the command's caller serves.
type DeclaredTool struct {
	Name             string `json:"name"`
	RequiresApproval bool   `json:"requires_approval,omitempty"`
}

const maxDeclaredTools = 64

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

func (b *Bridge) validate() error {
	if b == nil {
		return nil
	}
	if wait, most := b.ApprovalWaitSeconds, int64(sandbox.MaxBridgeHold.Seconds()); wait != nil && (*wait < 0 || *wait > most) {
		return invalid("bridge.approval_wait_seconds", "is %d; it must be from 0 to %d", *wait, most)
	}
	if len(b.Tools) > maxDeclaredTools {
		return invalid("bridge.tools", "has %d entries; declare at most %d", len(b.Tools), maxDeclaredTools)
	}
	for i, tool := range b.Tools {
		field := fmt.Sprintf("bridge.tools[%d].name", i)
		if len(tool.Name) > 128 || !toolName.MatchString(tool.Name) {
			return invalid(field, "is %.140q; use 1 to 128 letters, digits or _.-", tool.Name)
		}
		if _, err := Find(tool.Name); err == nil || b.declared(tool.Name) != &b.Tools[i] {
			return invalid(field, "is %q, which another tool has; choose another", tool.Name)
		}
	}
	return nil
}

func (b *Bridge) declared(name string) *DeclaredTool {
	if i := slices.IndexFunc(b.Tools, func(tool DeclaredTool) bool { return tool.Name == name }); i >= 0 {
		return &b.Tools[i]
	}
	return nil
}

func (b *Bridge) approvalWait() time.Duration {
	if b.ApprovalWaitSeconds == nil {
		return sandbox.MaxBridgeHold
	}
	return time.Duration(*b.ApprovalWaitSeconds) * time.Second
}
