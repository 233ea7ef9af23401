rule_files: [../../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy service, with a blip of each kind, alerts nobody
    interval: 1m
    input_series:
      - {series: 'glovebox_database_up{instance="a"}', values: 1x9 0 1x20}
      - {series: 'glovebox_node_up{instance="a", node_id="n"}', values: 1x30}
      - {series: 'glovebox_node_up{instance="b", node_id="n"}', values: 0x30}
      - {series: 'glovebox_suspected_escapes_total{instance="a", node_id="n"}', values: 0x30}
      - {series: 'glovebox_failed_destroys_total{instance="a", node_id="n"}', values: 0x14 1 2x15}
      - {series: 'glovebox_failed_destroys_total{instance="b", node_id="n"}', values: 0x14 1 2x15}
      - {series: 'glovebox_http_requests_total{status="200"}', values: 0+100x30}
      - {series: 'glovebox_http_requests_total{status="503"}', values: 0+1x30}
      - {series: 'glovebox_http_requests_total{status="507"}', values: 0+100x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each fault alerts once, though two replicas report it
    interval: 1m
    input_series:
      - {series: 'glovebox_database_up{instance="a"}', values: 0x30}
      - {series: 'glovebox_node_up{instance="a", node_id="n"}', values: 0x30}
      - {series: 'glovebox_node_up{instance="b", node_id="n"}', values: 0x30}
      - {series: 'glovebox_suspected_escapes_total{instance="a", node_id="n"}', values: 0x14 1x16}
      - {series: 'glovebox_suspected_escapes_total{instance="b", node_id="n"}', values: 0x14 1x16}
      - {series: 'glovebox_failed_destroys_total{instance="a", node_id="n"}', values: 0x16 1 2 3x12}
      - {series: 'glovebox_provision_failures_total{instance="a", node_id="n", mechanism="gvisor"}', values: 0+1x30}
      - {series: 'glovebox_http_requests_total{status="200"}', values: 0+100x30}
      - {series: 'glovebox_http_requests_total{status="503"}', values: 0+10x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GloveboxEscapeSuspected", alertstate="firing", severity="critical", node_id="n"}'}
          - {value: 1, labels: 'ALERTS{alertname="GloveboxDestroyFailing", alertstate="firing", severity="critical", node_id="n"}'}
          - {value: 1, labels: 'ALERTS{alertname="GloveboxNodeDown", alertstate="firing", severity="critical", node_id="n"}'}
          - {value: 1, labels: 'ALERTS{alertname="GloveboxDatabaseDown", alertstate="firing", severity="critical", instance="a"}'}
          - {value: 1, labels: 'ALERTS{alertname="GloveboxProvisionsFailing", alertstate="firing", severity="warning", node_id="n", mechanism="gvisor"}'}
          - {value: 1, labels: 'ALERTS{alertname="GloveboxRequestsFailing", alertstate="firing", severity="warning"}'}

  - name: silence alerts
    interval: 1m
    input_series:
      - {series: 'glovebox_database_up{instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GloveboxNotScraped", alertstate="firing", severity="critical"}'}
