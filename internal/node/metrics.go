package node

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
)

// metrics are a node's. No label holds anything that a tenant chose.
type metrics struct {
	own     *prometheus.Registry
	runtime func() *prometheus.Registry

	provisions                                               *prometheus.HistogramVec
	busyShares                                               prometheus.Histogram
	failedProvisions, kills, egressRefusals                  *prometheus.CounterVec
	poolHits, poolMisses, commands, orphans, escapes, failed prometheus.Counter
}

func newMetrics(n *Node) *metrics {
	m := &metrics{own: prometheus.NewRegistry(), runtime: sync.OnceValue(export.Runtime)}
	with := promauto.With(m.own)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, label, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.provisions = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "glovebox_provision_duration_seconds", Help: "From a sandbox's admission until it can run a command.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, []string{"mechanism"})
	m.busyShares = with.NewHistogram(prometheus.HistogramOpts{
		Name: "glovebox_sandbox_busy_ratio", Help: "The share of its life that each ended sandbox spent in commands and cells.",
		Buckets: []float64{.001, .01, .05, .1, .25, .5, .75, .9, 1},
	})
	m.failedProvisions = counters("glovebox_provision_failures_total", "mechanism", "Sandboxes that were admitted, and did not start.")
	m.kills = counters("glovebox_kills_total", "reason", "Commands, cells and processes that were killed.")
	m.egressRefusals = counters("glovebox_egress_refusals_total", "reason", "Connections of sandboxes that the proxy refused.")
	m.poolHits = counter("glovebox_pool_hits_total", "Sandboxes that had been booted ahead.")
	m.poolMisses = counter("glovebox_pool_misses_total", "Sandboxes that could have been booted ahead, and waited for a boot.")
	m.commands = counter("glovebox_commands_total", "Commands and cells that have run.")
	m.orphans = counter("glovebox_orphans_reaped_total", "Sandboxes that the reaper ended, because control did not know them or their lease was stale.")
	m.escapes = counter("glovebox_suspected_escapes_total", "Times that an invariant of the isolation broke.")
	m.failed = counter("glovebox_failed_destroys_total", "Attempts to remove a sandbox or a spare that failed.")
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "glovebox_sandboxes", Help: "Sandboxes that are starting, live or being removed."}, func() float64 {
		n.mu.Lock()
		defer n.mu.Unlock()
		return float64(len(n.instances))
	})
	// A rate misses the first event of a series that did not exist before it.
	for _, d := range n.config.Drivers {
		m.provisions.WithLabelValues(string(d.Describe().Mechanism))
		m.failedProvisions.WithLabelValues(string(d.Describe().Mechanism))
	}
	for _, reason := range sandbox.KillReasons() {
		m.kills.WithLabelValues(string(reason))
	}
	return m
}

// Metrics implements [sandbox.Meters].
func (n *Node) Metrics(context.Context) ([]byte, error) {
	families, err := prometheus.Gatherers{n.metrics.own, n.metrics.runtime()}.Gather()
	var text bytes.Buffer
	if err == nil {
		err = export.WriteText(&text, families)
	}
	return text.Bytes(), err
}

func (m *metrics) countStart(s *instance, took time.Duration) {
	mechanism := string(s.driver.Describe().Mechanism)
	switch {
	case s.startErr != nil && s.life.Err() != nil:
		// It was destroyed while it was starting.
		return
	case s.startErr != nil:
		m.failedProvisions.WithLabelValues(mechanism).Inc()
		return
	case s.poolHit:
		m.poolHits.Inc()
	case s.poolable() && s.node.config.Pool.Size > 0:
		m.poolMisses.Inc()
	}
	m.provisions.WithLabelValues(mechanism).Observe(took.Seconds())
}

// counted passes on the outcome of a command or a cell.
func (s *instance) counted(result sandbox.Result, err error) (sandbox.Result, error) {
	if err == nil {
		s.busy.Add(int64(result.Duration))
		s.node.metrics.commands.Inc()
		s.node.metrics.countKill(result.KilledBy)
	}
	return result, err
}

func (m *metrics) countKill(reason sandbox.KillReason) {
	if reason != "" {
		m.kills.WithLabelValues(string(reason)).Inc()
	}
}

func (m *metrics) countLife(busy, whole time.Duration) {
	// Cells may run beside commands, and beside each other.
	m.busyShares.Observe(min(1, busy.Seconds()/whole.Seconds()))
}
