# For `promtool test rules`. Two web processes are scraped, and each fault must still give one alert.
rule_files: [../../deploy/helm/slipway/files/alerts.yaml]
tests:
  - name: Brief faults raise nothing
    interval: 1m
    input_series:
      - {series: 'slipway_silence_seconds{job="slipway", part="worker"}', values: 1 1 70 130 1+0x80}
      - {series: 'slipway_watch_lag_seconds{job="slipway", cluster="lab"}', values: 1 70+60x3 1+0x80}
      - {series: 'slipway_unknown_attempts{job="slipway", cluster="lab"}', values: 0 1 1 0+0x80}
      - {series: 'slipway_pass_seconds{job="slipway"}', values: 3 30 30 3+0x80}
      - {series: 'slipway_nodes_quarantined{job="slipway", cluster="lab", pool="a100"}', values: 1+0x30 0+0x50}
      - {series: 'slipway_queue_longest_wait_seconds{job="slipway", team="vision"}', values: 0+60x80}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[80m])', eval_time: 80m, exp_samples: []}

  - name: A portal that is gone raises one alert, though another installation works
    interval: 1m
    input_series:
      - {series: 'slipway_silence_seconds{job="slipway", part="worker"}', values: 1 1 stale}
      - {series: 'slipway_silence_seconds{job="another", part="worker"}', values: 1+0x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 8m
        exp_samples:
          - {labels: 'ALERTS{alertname="SlipwayDown", alertstate="firing", job="slipway", severity="critical"}', value: 1}

  - name: A dead watcher is not blamed on the clusters
    interval: 1m
    input_series:
      - {series: 'slipway_silence_seconds{job="slipway", instance="a", part="watcher"}', values: 1+60x20}
      - {series: 'slipway_silence_seconds{job="slipway", instance="b", part="watcher"}', values: 1+60x20}
      - {series: 'slipway_watch_lag_seconds{job="slipway", instance="a", cluster="lab"}', values: 1+60x20}
    alert_rule_test:
      - {alertname: SlipwayClusterUnreachable, eval_time: 15m, exp_alerts: []}
      - alertname: SlipwayPartSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: slipway, part: watcher, severity: critical}
            exp_annotations:
              summary: Slipway's watcher has no heartbeat.
              description: No job starts or ends. For the watcher, read its log. Otherwise check beat, Redis and the workers.

  - name: Lasting faults each raise one alert
    interval: 1m
    input_series:
      - {series: 'slipway_silence_seconds{job="slipway", instance="a", part="watcher"}', values: 1+0x70}
      - {series: 'slipway_watch_lag_seconds{job="slipway", instance="a", cluster="lab"}', values: 1+60x70}
      - {series: 'slipway_watch_lag_seconds{job="slipway", instance="b", cluster="lab"}', values: 1+60x70}
      - {series: 'slipway_watch_lag_seconds{job="slipway", instance="a", cluster="fine"}', values: 1+0x70}
      - {series: 'slipway_unknown_attempts{job="slipway", cluster="lab"}', values: 2+0x70}
      - {series: 'slipway_pass_seconds{job="slipway"}', values: 12+0x70}
      - {series: 'slipway_nodes_quarantined{job="slipway", cluster="lab", pool="a100"}', values: 1+0x70}
      - {series: 'slipway_queue_longest_wait_seconds{job="slipway", team="vision"}', values: 86000+60x70}
    promql_expr_test:
      - expr: count by (alertname, cluster, pool, team) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="SlipwayClusterUnreachable", cluster="lab"}', value: 1}
          - {labels: '{alertname="SlipwayUnknownAttempts", cluster="lab"}', value: 1}
          - {labels: '{alertname="SlipwayPassSlow"}', value: 1}
          - {labels: '{alertname="SlipwayNodesQuarantined", cluster="lab", pool="a100"}', value: 1}
          - {labels: '{alertname="SlipwayLongWait", team="vision"}', value: 1}
