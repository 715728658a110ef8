# Prometheus rules: list this file under rule_files, or have the chart make a PrometheusRule of it.
# Each `runbook` is a section of podwake's docs. Every rule keeps the label `cluster`, so that one
# Prometheus can watch several installations.
groups:
  - name: podwake
    rules:
      - alert: PodwakeIngestStale
        # The second clause finds a cluster whose ingest has gone, and the third an empty Prometheus.
        expr: >-
          min by (cluster) (podwake_view_age_seconds{service="ingest", cluster!=""}) > 30
          or (group by (cluster) (last_over_time(podwake_ready{cluster!=""}[1d]))
            unless on (cluster) podwake_view_age_seconds{service="ingest"})
          or absent(last_over_time(podwake_ready{cluster!=""}[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ingest is following {{ or $labels.cluster "any cluster" }}.
          runbook: docs/monitoring.md#podwakeingeststale

      - alert: PodwakeServiceStale
        expr: min by (cluster, service) (podwake_ready{service!="ingest"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker of {{ $labels.service }} is behind the log.
          runbook: docs/monitoring.md#podwakeservicestale

      - alert: PodwakePartitionsUnowned
        expr: >-
          (sum by (cluster, service) (podwake_partitions{service!~"ingest|audit", cluster!=""})
            or 0 * group by (cluster, service) (
              last_over_time(podwake_partitions{service!~"ingest|audit", cluster!=""}[1d])))
          < on (cluster) group_left ()
          (max by (cluster) (sum by (cluster, service) (podwake_partitions{service!="ingest"}) > 0)
            or group by (cluster) (last_over_time(podwake_partitions[1d])))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some namespaces have no worker of {{ $labels.service }}.
          runbook: docs/monitoring.md#podwakepartitionsunowned

      - alert: PodwakeNotEnforcing
        expr: max by (cluster, service) (podwake_should_enforce - podwake_enforcing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} should enforce, but does not."
          runbook: docs/monitoring.md#podwakenotenforcing

      - alert: PodwakeClockSkewed
        expr: abs(podwake_clock_offset_seconds) > 2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The clock of {{ $labels.instance }} is wrong.
          runbook: docs/monitoring.md#podwakeclockskewed

      - alert: PodwakeCallsFailing
        # Not 403 or 409: a tenant's quota, or a conflict, is no fault of the installation.
        expr: >-
          sum by (cluster, service) (
            rate(podwake_failed_calls_total{status=~"401|429|5..|none"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls from {{ $labels.service }} to the API server keep failing.
          runbook: docs/monitoring.md#podwakecallsfailing

      - alert: PodwakeObjectsSetAside
        # A series appears with its first fault, and `increase` does not count that.
        expr: >-
          sum by (cluster, service) (increase(podwake_failed_decisions_total[15m]) > 0
            or (podwake_failed_decisions_total > 0 unless podwake_failed_decisions_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} failed on some objects, and set them aside."
          runbook: docs/monitoring.md#podwakeobjectssetaside

      - alert: PodwakeBudgetTooOpen
        expr: max by (cluster) (podwake_findings_open{rule="budget-too-open"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Disruption budgets allow more evictions than they should ({{ $value }}).
          runbook: docs/monitoring.md#podwakebudgettooopen

      - alert: PodwakeFindingsOpen
        # The other findings about budgets and drains have alerts of their own, or harm nothing.
        expr: >-
          max by (cluster, rule) (
            podwake_findings_open{rule!~"budget-.*|drain-stuck"}
            or podwake_findings_open{rule="budget-status"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Findings of the rule {{ $labels.rule }} are open ({{ $value }}).
          runbook: docs/monitoring.md#podwakefindingsopen

      - alert: PodwakeHistoryGap
        expr: sum by (cluster) (increase(podwake_history_gaps_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Changes may have gone unseen.
          runbook: docs/monitoring.md#podwakehistorygap

  # Two workers can briefly report the same count from Postgres, hence `max`.
  - name: podwake-cluster
    rules:
      - alert: PodwakePodsLost
        expr: >-
          max by (cluster, namespace, cause) (podwake_recent_pod_losses{
            cause=~"preemption|taint|disruption|rejected|storage-limit|oom-killed|node-pressure|node-shutdown|node-missing|node-out-of-service"}) > 0
        # A cause can be revised in its first minute.
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Pods in {{ $labels.namespace }} were lost to {{ $labels.cause }} ({{ $value }} in 15 minutes)."
          description: podwake gone -n {{ $labels.namespace }} --cause {{ $labels.cause }}
          runbook: docs/monitoring.md#podwakepodslost

      - alert: PodwakeContainersRestarting
        # At the longest back-off, a crash loop's count falls to 2 just before each restart.
        expr: max by (cluster, namespace, cause) (max_over_time(podwake_recent_restarts[5m])) >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Containers in {{ $labels.namespace }} keep restarting: {{ $labels.cause }}."
          description: podwake gone -n {{ $labels.namespace }} --cause {{ $labels.cause }}
          runbook: docs/monitoring.md#podwakecontainersrestarting

      - alert: PodwakePodsStuck
        expr: sum by (cluster, namespace, state) (podwake_stuck_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods in {{ $labels.namespace }} are stuck {{ $labels.state }} ({{ $value }}).
          runbook: docs/monitoring.md#podwakepodsstuck

      - alert: PodwakeBudgetsBlocked
        expr: max by (cluster, namespace, reason) (podwake_blocked_budgets) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Budgets in {{ $labels.namespace }} block evictions: {{ $labels.reason }} ({{ $value }})."
          description: podwake check budgets -n {{ $labels.namespace }}
          runbook: docs/monitoring.md#podwakebudgetsblocked

      - alert: PodwakeDrainStuck
        expr: max by (cluster) (podwake_stuck_drains) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Cordoned nodes cannot be drained ({{ $value }}).
          runbook: docs/monitoring.md#podwakedrainstuck
