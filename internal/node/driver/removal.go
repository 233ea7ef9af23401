package driver

import (
	"log/slog"
	"time"
)

// RemovalRetryInterval is the pause after a [Machine.Remove] that failed.
const RemovalRetryInterval = time.Minute

// failuresBeforeAlert is how often a removal fails before the operator is called.
const failuresBeforeAlert = 3

// LogFailedRemoval tells the operator of a machine that has failed to go so many times.
func LogFailedRemoval(log *slog.Logger, err error, failures int) {
	if failures >= failuresBeforeAlert {
		log = log.With("alert", "RemovalFailed")
	}
	log.Error("the sandbox could not be removed", "error", err, "failures", failures)
}
