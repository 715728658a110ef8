# Series in promtool's notation, a sample a minute, and every alert that fires at the given times.
# The prefixes podwake_ and Podwake are left out. Installations a and b share one Prometheus.
# A bare 0x60 would be a number in YAML.

All is well, though the installations differ in partitions and services:
  series:
    <<: &well
      ready{cluster="a",service="ingest"}: 1x60
      view_age_seconds{cluster="a",service="ingest"}: 3x60
      partitions{cluster="a",service="history"}: 16x60
      ready{cluster="b",service="ingest"}: 1x60
      view_age_seconds{cluster="b",service="ingest"}: 3x60
      partitions{cluster="b",service="history"}: 4x60
    partitions{cluster="a",service="replica",instance="0"}: 8x60
    partitions{cluster="a",service="replica",instance="1"}: 8x60
    partitions{cluster="a",service="audit"}: "0x60"
    partitions{cluster="a",service="ingest"}: 1x60
    stuck_drains{cluster="a"}: "0x60"
  firing: {30m: []}

One installation's ingest is stale:
  series:
    <<: *well
    view_age_seconds{cluster="b",service="ingest"}: 3 60+60x58
  firing: {2m: [], 3m: ['IngestStale{cluster="b"}']}

A stale standby is no fault while another ingest is fresh:
  series:
    <<: *well
    view_age_seconds{cluster="b",service="ingest",instance="1"}: 600x60
  firing: {30m: []}

One installation has gone altogether:
  series:
    <<: *well
    ready{cluster="b",service="ingest"}: 1 stale
    view_age_seconds{cluster="b",service="ingest"}: 3 stale
    partitions{cluster="b",service="history"}: 4 stale
  firing:
    50m: ['IngestStale{cluster="b"}', 'PartitionsUnowned{cluster="b",service="history"}']

Nothing is scraped:
  series: {}
  firing: {5m: ['IngestStale{}']}

The series of 0.1.0, which named no cluster, end with the upgrade:
  series:
    <<: *well
    ready{service="ingest"}: 1 stale
    view_age_seconds{service="ingest"}: 3 stale
    partitions{service="history"}: 16 stale
  firing: {30m: []}

A worker falls behind, and another dies:
  series:
    <<: *well
    ready{cluster="a",service="replica"}: "0x60"
    ready{cluster="b",service="replica"}: 1x60
    partitions{cluster="a",service="replica",instance="0"}: 8x60
    partitions{cluster="a",service="replica",instance="1"}: 8x9 stale
    partitions{cluster="b",service="replica"}: 4x60
  firing:
    4m: []
    12m:
      - ServiceStale{cluster="a",service="replica"}
      - PartitionsUnowned{cluster="a",service="replica"}

A controller does not enforce, and its clock is slow:
  series:
    <<: *well
    should_enforce{cluster="a",service="replica"}: 1x60
    enforcing{cluster="a",service="replica"}: 0x5 1x55
    should_enforce{cluster="b",service="replica"}: "0x60"
    enforcing{cluster="b",service="replica"}: "0x60"
    clock_offset_seconds{cluster="a",service="replica"}: -3x5 -1x55
  firing:
    3m: ['NotEnforcing{cluster="a",service="replica"}', 'ClockSkewed{cluster="a",service="replica"}']
    7m: []

Calls are throttled in one cluster, and refused by a quota in the other:
  series:
    <<: *well
    failed_calls_total{cluster="a",service="replica",status="429"}: 0+5x60
    failed_calls_total{cluster="b",service="replica",status="403"}: 0+5x60
  firing: {10m: [], 20m: ['CallsFailing{cluster="a",service="replica"}']}

A first fault and a gap each fire for 15 minutes:
  series:
    <<: *well
    failed_decisions_total{cluster="a",service="replica"}: _x20 1x40
    history_gaps_total{cluster="a"}: "0x60"
    history_gaps_total{cluster="b"}: 0x19 4x40
  firing:
    21m: ['ObjectsSetAside{cluster="a",service="replica"}', 'HistoryGap{cluster="b"}']
    40m: []

Each finding fires one alert, and a budget without pods none:
  series:
    <<: *well
    findings_open{cluster="a",rule="budget-too-open"}: 1x60
    findings_open{cluster="a",rule="budget-status"}: 1x60
    findings_open{cluster="a",rule="budget-no-pods"}: 1x60
    findings_open{cluster="b",rule="replica-count"}: 2x60
    findings_open{cluster="b",rule="budget-never"}: 1x60
    blocked_budgets{cluster="b",namespace="shop",reason="never"}: 1x60
    findings_open{cluster="b",rule="drain-stuck"}: 1x60
    stuck_drains{cluster="b"}: 1x60
  firing:
    20m:
      - BudgetTooOpen{cluster="a"}
      - FindingsOpen{cluster="a",rule="budget-status"}
      - FindingsOpen{cluster="b",rule="replica-count"}
      - BudgetsBlocked{cluster="b",namespace="shop",reason="never"}
      - DrainStuck{cluster="b"}

Losses fire across a change of worker, but not for a rollout or a cause that is revised:
  series:
    <<: *well
    recent_pod_losses{cluster="a",namespace="shop",cause="node-pressure",instance="0"}: 2 2 stale
    recent_pod_losses{cluster="a",namespace="shop",cause="node-pressure",instance="1"}: _ 2x13 stale
    recent_pod_losses{cluster="a",namespace="blog",cause="disruption"}: 1 1 stale
    recent_pod_losses{cluster="b",namespace="shop",cause="rollout"}: 50x15
  firing: {2m: ['PodsLost{cluster="a",namespace="shop",cause="node-pressure"}'], 16m: []}

A crash loop keeps firing at its longest back-off, and a rare restart never does:
  series:
    <<: *well
    recent_restarts{cluster="a",namespace="shop",cause="oom-killed"}: 3x3 2 3x3 2 3x3 2 3x3 2
    recent_restarts{cluster="b",namespace="shop",cause="oom-killed"}: 2x60
  firing:
    9m: []
    14m: ['ContainersRestarting{cluster="a",namespace="shop",cause="oom-killed"}']

Pods are stuck:
  series:
    <<: *well
    stuck_pods{cluster="a",namespace="shop",state="pending"}: 3x60
    stuck_pods{cluster="b",namespace="shop",state="pending"}: 1x2 stale
  firing: {5m: ['PodsStuck{cluster="a",namespace="shop",state="pending"}']}
