package mcp

import (
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	progressInterval = 5 * time.Second
	// resultGap parts a result from the notification before it. The TypeScript SDK, when
	// it reads both at once, handles the result first and calls the notification an error.
	resultGap = 100 * time.Millisecond
	working   = "Working"
)

// progress tells a client that has asked for it that a call is still alive. The
// amount is the seconds that have passed.
type progress struct {
	messages chan string
	cancel   context.CancelFunc
	done     chan struct{}
}

func startProgress(ctx context.Context, request *sdk.CallToolRequest) *progress {
	token, began := request.Params.GetProgressToken(), time.Now()
	if token == nil {
		return reportProgress(ctx, nil)
	}
	return reportProgress(ctx, func(ctx context.Context, message string) {
		// It fails only when the client has left, which ends the call too.
		_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds(), Message: message})
	})
}

// reportProgress calls notify, unless that is nil, until it is stopped.
func reportProgress(ctx context.Context, notify func(ctx context.Context, message string)) *progress {
	ctx, cancel := context.WithCancel(ctx)
	p := &progress{messages: make(chan string), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for ticks, message := time.Tick(progressInterval), working; notify != nil; {
			select {
			case <-ctx.Done():
				return
			case message = <-p.messages:
			case <-ticks:
			}
			notify(ctx, message)
			time.Sleep(resultGap)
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

// stop returns once no notification can follow, and the result may be sent.
func (p *progress) stop() {
	p.cancel()
	<-p.done
}
