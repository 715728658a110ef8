"""Metrics about the cluster: lost pods, restarts, stuck pods, blocked budgets and stuck drains.

All are gauges that are counted afresh from stored state. A counter could not take back a cause that
is revised, and would start again with each process and each move of a partition.

The worker that owns partition 0 reports what is counted in Postgres. Each worker reports the stuck
pods in its own views.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podwake.errors import Outage
from podwake.kinds.pod import Pod
from podwake.runtime.loop.context import Context
from podwake.store import counts
from podwake.store.database import Database

RECENT = STUCK_AFTER = 900
MOST_SERIES = 500
OTHER = "_other"
"""Stands for the namespaces that do not fit. No namespace can have this name."""

_COUNT_EVERY = 5.0
_EXPIRES_AFTER = 60.0
BLOCKING = {
    f"budget-{reason}": reason
    for reason in ("broken", "overlap", "never", "partial", "unmanaged", "closed")
}

_GAUGES = {
    "findings_open": ("Open findings.", ["rule"]),
    "recent_pod_losses": ("Pods that ended in the last 15 minutes.", ["namespace", "cause"]),
    "recent_restarts": ("Containers' restarts in the last 15 minutes.", ["namespace", "cause"]),
    "blocked_budgets": ("Disruption budgets that block evictions.", ["namespace", "reason"]),
    "stuck_drains": ("Cordoned nodes whose drain is stuck.", []),
    "stuck_pods": ("Pods that have been stuck for 15 minutes.", ["namespace", "state"]),
}

Values = Mapping[tuple[str, ...], int]
"""A gauge's values, by its labels' values."""


def stuck_state(pod: Pod, now: float) -> str | None:
    if pod.terminating:
        return "terminating" if now - pod.deletion_at > STUCK_AFTER else None
    if pod.ready or pod.terminal or pod.set_aside or (pod.spec and pod.spec.gates):
        return None
    if pod.phase == "Running":
        return "unready" if now - max(pod.ready_at, pod.created_at) > STUCK_AFTER else None
    return "pending" if now - pod.created_at > STUCK_AFTER else None


def bounded(values: Values) -> Values:
    """Keeps the largest series, and adds up the others under `OTHER` for each second label."""
    kept: Counter[tuple[str, ...]] = Counter()
    largest_first = sorted(values, key=lambda labels: (-values[labels], labels))
    for rank, labels in enumerate(largest_first):
        kept[labels if rank < MOST_SERIES else (OTHER, *labels[1:])] += values[labels]
    return kept


def _stored(database: Database, now: float) -> dict[str, Values]:
    findings: Counter[tuple[str, ...]] = Counter()
    blocked: dict[tuple[str, ...], int] = {}
    for namespace, rule, count in counts.open_findings(database):
        findings[(rule,)] += count
        if rule in BLOCKING:
            blocked[namespace, BLOCKING[rule]] = count
    causes = counts.causes_since(database, now - RECENT)
    return {
        "findings_open": findings,
        "recent_pod_losses": bounded({(c.namespace, c.cause): c.pods for c in causes if c.pods}),
        "recent_restarts": bounded(
            {(c.namespace, c.cause): c.restarts for c in causes if c.restarts}
        ),
        "blocked_budgets": bounded(blocked),
        "stuck_drains": {(): counts.nodes_with_finding(database, "drain-stuck")},
    }


async def _stuck_pods(context: Context, now: float) -> Values:
    stuck: Counter[tuple[str, ...]] = Counter()
    for shard in list(context.shards.values()):
        if shard.ready and shard.fresh:  # in a stale view, every starting pod would look stuck
            for pod in shard.view.of(Pod).values():
                if state := stuck_state(pod, now):
                    stuck[pod.namespace, state] += 1
        await asyncio.sleep(0)
    return bounded(stuck)


class _Gauges(Collector):
    def __init__(self) -> None:
        self.values: dict[str, Values] = {}
        self.counted_at = 0.0

    def collect(self) -> Iterator[GaugeMetricFamily]:
        current = self.values if time.monotonic() - self.counted_at < _EXPIRES_AFTER else {}
        for name, (meaning, label_names) in _GAUGES.items():
            family = GaugeMetricFamily(f"podwake_{name}", meaning, labels=label_names)
            for labels, value in current.get(name, {}).items():
                family.add_metric(labels, value)
            yield family


_gauges = _Gauges()
REGISTRY.register(_gauges)


async def keep_counting(context: Context) -> None:
    """A short outage of Postgres leaves the last counts in place, so that no alert resolves."""
    while True:
        await asyncio.sleep(_COUNT_EVERY)
        now = context.clock()
        with suppress(Outage):
            values = {}
            if 0 in context.shards:
                values = await asyncio.to_thread(_stored, context.database, now)
            values["stuck_pods"] = await _stuck_pods(context, now)
            _gauges.values, _gauges.counted_at = values, time.monotonic()
