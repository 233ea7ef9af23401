package export

import (
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/glovebox-sh/glovebox/internal/release"
)

// Runtime returns the metrics of the process itself: its version, memory, goroutines and descriptors.
func Runtime() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "glovebox_build_info", Help: "Always 1, with the program's version.", ConstLabels: prometheus.Labels{"version": release.Version()},
		}, func() float64 { return 1 }),
	)
	return registry
}

// TextType is the media type of what [WriteText] writes.
const TextType = "text/plain; version=0.0.4; charset=utf-8"

// WriteText writes metrics in Prometheus's text format.
func WriteText(to io.Writer, families []*dto.MetricFamily) error {
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(to, family); err != nil {
			return err
		}
	}
	return nil
}
