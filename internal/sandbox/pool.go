package sandbox

import (
	"time"
)

// Pool bounds the sandboxes that a node boots ahead.
type Pool struct {
	// Size is the most that wait at once, of all shapes. Zero means none.
	Size int64 `json:"size" yaml:"size"`
	// IdleTimeout is how long one may wait, and how long a shape is kept without demand.
	IdleTimeout Duration `json:"idle_timeout" yaml:"idle_timeout"`
}

const maxPoolSize = 1000

// Validate refuses a pool out of range. The message begins with the field's name.
func (p Pool) Validate() error {
	if timeout := time.Duration(p.IdleTimeout); timeout < time.Second || timeout > 24*time.Hour {
		return ErrRejected.Errorf("idle_timeout is %s; it must be from 1s to 24h", p.IdleTimeout)
	}
	return namedLimit{"size", p.Size, false}.checkRange(0, maxPoolSize)
}
