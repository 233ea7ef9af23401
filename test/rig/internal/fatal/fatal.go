// Package fatal lets a rig's own tests see the rig fail a test.
package fatal

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
)

// Message runs attempt, and returns what it passed to Fatalf, if anything.
func Message(tb testing.TB, attempt func(testing.TB)) string {
	r := &recorder{TB: tb}
	var attempted sync.WaitGroup
	attempted.Go(func() { attempt(r) })
	attempted.Wait()
	return r.message
}

type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}
