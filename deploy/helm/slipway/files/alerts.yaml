# Prometheus alert rules, for a scrape job named slipway. The chart puts in its own job's name.
# Every web process reports the same figures, so each rule takes their maximum.
groups:
  - name: slipway
    rules:
      - alert: SlipwayDown
        expr: absent(slipway_silence_seconds{job="slipway"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Slipway's metrics cannot be read.
          description: Check the web processes, PostgreSQL and the scrape's token. Jobs that run are not affected.

      - alert: SlipwayPartSilent
        expr: max by (job, namespace, part) (slipway_silence_seconds{job="slipway"}) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Slipway's {{ $labels.part }} has no heartbeat.
          description: No job starts or ends. For the watcher, read its log. Otherwise check beat, Redis and the workers.

      - alert: SlipwayClusterUnreachable
        # While no watcher runs every cluster lags, and the alert above says why.
        expr: >-
          max by (job, namespace, cluster) (slipway_watch_lag_seconds{job="slipway"}) > 60
          unless on (job) slipway_silence_seconds{job="slipway", part="watcher"} > 45
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Slipway cannot watch the cluster {{ $labels.cluster }}.
          description: It gets no new jobs, and its jobs' states and logs are stale. Its page in the admin shows the error.

      - alert: SlipwayUnknownAttempts
        expr: max by (job, namespace, cluster) (slipway_unknown_attempts{job="slipway"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cluster {{ $labels.cluster }} runs attempts that Slipway's database lacks.
          description: Their GPUs count against no quota. This follows a restore; the cluster's page in the admin lists them.

      - alert: SlipwayPassSlow
        # At 20 s, /readyz reports the scheduler as silent.
        expr: max by (job, namespace) (slipway_pass_seconds{job="slipway"}) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A scheduling pass takes {{ $value | humanizeDuration }}.
          description: Jobs start late. Check the workers' CPU and the load on PostgreSQL.

      - alert: SlipwayNodesQuarantined
        expr: max by (job, namespace, cluster, pool) (slipway_nodes_quarantined{job="slipway"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.cluster }}/{{ $labels.pool }} has had nodes in quarantine for an hour.
          description: They take no jobs. Nodes, in the admin, says why. Repair or replace them, or release them.

      - alert: SlipwayLongWait
        expr: max by (job, namespace, team) (slipway_queue_longest_wait_seconds{job="slipway"}) > 24 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A job of the team {{ $labels.team }} has been queued for over a day.
          description: The team's queue gives the reason, such as its quota, its budget or a pool that cannot grow.
