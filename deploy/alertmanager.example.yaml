# An example of routing podwake's alerts. Add your own webhook, Slack or pager to each receiver.
route:
  receiver: platform
  group_by: [cluster, alertname]
  routes:
    # By name, since a scrape can also give the other alerts podwake's own `namespace`.
    - matchers: ['alertname =~ "Podwake(PodsLost|ContainersRestarting|PodsStuck|BudgetsBlocked)"']
      group_by: [cluster, namespace, alertname]
      routes:
        - matchers: ['namespace =~ "shop|shop-.*"']
          receiver: team-shop
    - matchers: [severity = critical]
      receiver: platform-pager

inhibit_rules:
  # When ingest stops, every other service of that installation goes stale too.
  - source_matchers: [alertname = PodwakeIngestStale]
    target_matchers: ['alertname =~ "Podwake(ServiceStale|NotEnforcing)"']
    equal: [cluster]

receivers:
  - name: platform
  - name: platform-pager
  - name: team-shop
