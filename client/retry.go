package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	firstPause    = 100 * time.Millisecond
	longestPause  = 4 * time.Second
	maxRetryAfter = 30 * time.Second
)

// retrier paces the attempts at one request.
type retrier struct {
	limit int
	// failures counts the attempts since the last that made progress.
	failures int
	// reached is set once an attempt has found something at the server's address.
	reached bool
}

func (c *Client) retrier(r request) *retrier {
	if r.once || r.stream != nil {
		return &retrier{}
	}
	return &retrier{limit: c.retries}
}

// do calls attempt until it succeeds, or fails for good. Ending ctx stops it between attempts.
func (r *retrier) do(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := r.pause(ctx, err); err != nil {
			return err
		}
	}
}

// pause waits for the next attempt, or returns the error with which to give up.
func (r *retrier) pause(ctx context.Context, err error) error {
	length := min(firstPause<<min(r.failures, 10), longestPause)
	length += rand.N(length / 4) //nolint:gosec // It only spreads callers out.
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.passing() && refusal.retryAfter <= maxRetryAfter {
		length = max(length, refusal.retryAfter)
	} else if lost, ok := errors.AsType[*connectionError](err); !ok || lost.unreached && !r.reached {
		return err
	} else {
		// An earlier attempt may have been acted on, whatever became of this one.
		lost.unreached = false
	}
	if r.failures >= r.limit {
		return err
	}
	r.failures, r.reached = r.failures+1, true
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w, after: %w", ctx.Err(), err)
	}
}
