package node

import "github.com/glovebox-sh/glovebox/internal/sandbox"

type pending interface {
	sandbox.Processes
	sandbox.Contexts
}
