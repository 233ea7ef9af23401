package calls

import "time"

// clock is a timeout that can be paused, but not past its deadline.
type clock struct {
	timer    *time.Timer
	deadline time.Time
	pauses   int
	// left is the time that remained at since.
	left  time.Duration
	since time.Time
}

func (c *clock) start(timeout time.Duration, deadline time.Time) <-chan time.Time {
	c.timer, c.deadline, c.left, c.since = time.NewTimer(timeout), deadline, timeout, time.Now()
	return c.timer.C
}

func (c *clock) pause() {
	if c.pauses++; c.pauses > 1 {
		return
	}
	// A hold can't bring back a timeout that has run out.
	if c.left -= time.Since(c.since); c.left <= 0 {
		return
	}
	if c.deadline.IsZero() {
		c.timer.Stop()
	} else {
		c.timer.Reset(time.Until(c.deadline))
	}
}

func (c *clock) resume() {
	if c.pauses--; c.pauses > 0 {
		return
	}
	c.since = time.Now()
	if !c.deadline.IsZero() {
		c.left = min(c.left, time.Until(c.deadline))
	}
	c.timer.Reset(c.left)
}

func (c *clock) stop() {
	if c.timer != nil {
		c.timer.Stop()
	}
}
