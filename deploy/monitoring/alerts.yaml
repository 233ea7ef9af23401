# Prometheus's alerting rules for Glovebox. Every replica reports every node, so
# each rule takes the max by node_id, and fires once however many are scraped.
groups:
  - name: glovebox
    rules:
      - alert: GloveboxEscapeSuspected
        expr: max by (node_id) (increase(glovebox_suspected_escapes_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: An invariant of the isolation broke on {{ $labels.node_id }}
          description: The sandbox was destroyed. Find alert=SandboxEscapeSuspected in the node's log, and take the node out of service until that is explained.

      - alert: GloveboxDestroyFailing
        # A removal is tried again each minute, and one or two failures often mend themselves.
        expr: max by (node_id) (increase(glovebox_failed_destroys_total[10m])) > 2.5
        labels: {severity: critical}
        annotations:
          summary: A sandbox can't be removed from {{ $labels.node_id }}
          description: It still counts against the node's capacity, and may still run. The node's log says why, beside alert=RemovalFailed.

      - alert: GloveboxNodeDown
        expr: max by (node_id) (glovebox_node_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can reach {{ $labels.node_id }}
          description: Its sandboxes and persistent workspaces get 503, and its own alerts are silent. Check the node, its certificate and its credential.

      - alert: GloveboxDatabaseDown
        expr: glovebox_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database doesn't answer {{ $labels.instance }}
          description: Every request gets 503.

      - alert: GloveboxNotScraped
        # An API key is checked in the database, so this is also how an outage of that shows.
        expr: absent(glovebox_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica's metrics can be read
          description: Control or its database is down, or the scraper's key has ended. Every other alert is silent meanwhile.

      - alert: GloveboxProvisionsFailing
        expr: max by (node_id, mechanism) (increase(glovebox_provision_failures_total[10m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Sandboxes fail to start on {{ $labels.node_id }}
          description: The node's log says why, and glovebox doctor checks its host.

      - alert: GloveboxRequestsFailing
        expr: sum(rate(glovebox_http_requests_total{status=~"50[0-4]"}[5m])) / sum(rate(glovebox_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests fail for the service's own reasons
          description: A node may be full, or a store down. Each error's message names its cause.
