# Prometheus rules: list this file under rule_files, or make it a PrometheusRule's spec.
# Each `runbook` is a section of podwake's docs.
groups:
  - name: podwake
    rules:
      - alert: PodwakeIngestStale
        expr: >-
          min by (cluster) (podwake_view_age_seconds{service="ingest"}) > 30
          or (group by (cluster) (last_over_time(podwake_ready{cluster!=""}[1d]))
            unless on (cluster) podwake_view_age_seconds{service="ingest"})
          or (absent(podwake_view_age_seconds{service="ingest"})
            unless on () last_over_time(podwake_ready{cluster!=""}[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ingest is following the cluster.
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
            or 0 * sum by (cluster, service)
              (last_over_time(podwake_partitions{service!~"ingest|audit", cluster!=""}[1d])))
          < on (cluster) group_left ()
          (max by (cluster) (sum by (cluster, service) (podwake_partitions{service!="ingest"})) > 0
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
        expr: sum by (cluster, service) (rate(podwake_failed_calls_total{status=~"401|429|5..|none"}[5m])) > 0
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
          summary: "{{ $value }} disruption budgets allow more evictions than they should."
          runbook: docs/monitoring.md#podwakebudgettooopen

      - alert: PodwakeFindingsOpen
        expr: max by (cluster, rule) (podwake_findings_open{rule!="budget-too-open"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} findings of the rule {{ $labels.rule }} are open."
          runbook: docs/monitoring.md#podwakefindingsopen

      - alert: PodwakeHistoryGap
        expr: sum by (cluster) (increase(podwake_history_gaps_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Changes may have gone unseen.
          runbook: docs/monitoring.md#podwakehistorygap
