package mcp

import (
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	progressInterval = 5 * time.Second
	working          = "Working"
)

// progress tells a client that has asked for it that a call is still alive. The
// amount is the seconds that have passed.
type progress struct {
	messages chan string
	cancel   context.CancelFunc
	done     chan struct{}
}

func startProgress(ctx context.Context, request *sdk.CallToolRequest) *progress {
	ctx, cancel := context.WithCancel(ctx)
	p := &progress{messages: make(chan string), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		token, began, message := request.Params.GetProgressToken(), time.Now(), working
		for ticks := time.Tick(progressInterval); token != nil; {
			select {
			case <-ctx.Done():
				return
			case message = <-p.messages:
			case <-ticks:
			}
			// It fails only when the client has left, which ends the call too.
			_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds(), Message: message})
		}
	}()
	return p
}

// announce changes the message, and sends it at once.
func (p *progress) announce(message string) {
	select {
	case p.messages <- message:
	case <-p.done:
	}
}

// stop returns once no notification can follow.
func (p *progress) stop() {
	p.cancel()
	<-p.done
}
