// Package metrics gathers what /metrics shows: a replica's own figures, those in
// the database, and those of every node. So one scrape, under one credential, sees it all.
package metrics

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
)

const (
	// patience is well within the 10 s that Prometheus gives a scrape.
	patience = 4 * time.Second
	// maxTenants bounds the series of a metric with one for each tenant.
	maxTenants = 1000
	nodeLabel  = "node_id"
)

// Service is safe for concurrent use.
type Service struct {
	// Own holds the replica's own metrics.
	Own   prometheus.Gatherer
	Store *store.Store
	Nodes fleet.Fleet
	// Tenant is the operator's. If it is empty, nobody may read.
	Tenant string
	Log    *slog.Logger
}

// Read returns every metric in Prometheus's text format. A node or a database that
// doesn't answer is itself a figure, and no error.
func (s *Service) Read(ctx context.Context, caller auth.Principal) ([]byte, error) {
	if err := caller.Require(auth.MetricsRead); err != nil {
		return nil, err
	}
	if s.Tenant == "" || caller.Tenant != s.Tenant {
		return nil, fault.Forbidden.Errorf("the metrics cover every tenant, so only the operator's may read them; name that one in telemetry.metrics_tenant, and use a key of its own")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	now := prometheus.NewRegistry()
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(now).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	nodesUp := gauges("glovebox_node_up", "Whether the node answered this scrape.", nodeLabel)
	ofNodes := make(prometheus.Gatherers, len(s.Nodes))
	var asking sync.WaitGroup
	for i, node := range s.Nodes {
		asking.Go(func() {
			families, err := readNode(ctx, node)
			nodesUp.WithLabelValues(node.ID).Set(oneIfNil(err))
			ofNodes[i] = prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil })
		})
	}
	usage, err := s.Store.LargestArtifactUsage(ctx, maxTenants)
	gauges("glovebox_database_up", "Whether the database answered this scrape.").WithLabelValues().Set(oneIfNil(err))
	artifactBytes := gauges("glovebox_artifact_bytes", "What a tenant's artifacts take of its quota.", "tenant")
	for _, charge := range usage {
		artifactBytes.WithLabelValues(charge.Tenant).Set(float64(charge.Bytes))
	}
	asking.Wait()

	// The replica's come first, so that a node can't displace them.
	families, err := append(prometheus.Gatherers{s.Own, now}, ofNodes...).Gather()
	if err != nil {
		s.Log.WarnContext(ctx, "some metrics are left out; run one release on control and on every node", "error", err)
	}
	var text bytes.Buffer
	err = export.WriteText(&text, families)
	return text.Bytes(), err
}

func oneIfNil(err error) float64 {
	if err == nil {
		return 1
	}
	return 0
}

// readNode returns a node's metrics, each under its id, so that it can't speak for another.
func readNode(ctx context.Context, node *fleet.Node) ([]*dto.MetricFamily, error) {
	client, err := node.Client()
	if err != nil {
		return nil, err
	}
	text, err := client.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if slices.ContainsFunc(metric.GetLabel(), func(label *dto.LabelPair) bool { return label.GetName() == nodeLabel }) {
				return nil, errors.New("the node named a node")
			}
			metric.Label = append(metric.Label, &dto.LabelPair{Name: new(nodeLabel), Value: new(node.ID)})
		}
	}
	return slices.Collect(maps.Values(families)), nil
}
