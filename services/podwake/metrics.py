"""Prometheus metrics. No label names any object but a namespace."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client import REGISTRY, Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from podwake.model.clock import clock_problem

RECORDS = Counter("podwake_records_read", "Records read from the log.", ["service"])
DECISIONS = Counter("podwake_decisions", "Decisions stored.", ["service", "rule", "enforced"])
CHANGES = Counter(
    "podwake_ingest_changes", "Watch events, published or dropped as no-ops.", ["kind", "fate"]
)
LISTS = Counter("podwake_ingest_lists", "Lists of a whole kind.", ["kind", "reason"])


_CLUSTER: dict[str, str] = {}


def name_cluster(name: str) -> None:
    """Label every sample from now on, so that installations can share a Prometheus."""
    if name:
        _CLUSTER["cluster"] = name


class Labelled(Collector):
    """All metrics, with the label `cluster` once the cluster is known."""

    def collect(self) -> Iterator[Metric]:
        for family in REGISTRY.collect():
            labelled = copy.copy(family)
            labelled.samples = [s._replace(labels=s.labels | _CLUSTER) for s in family.samples]
            yield labelled


class Standing(NamedTuple):
    """A service's state in this process, from which its gauges and `/readyz` are computed."""

    partitions: int
    fresh_at: float | None
    ready: bool
    why_not_ready: str = "the log is stale"
    told_to_enforce: bool = False
    should_enforce: bool = False
    """True also of an observer that has taken over from enforcers which died."""
    why_not_enforcing: str = "not told to enforce"
    clock_offset: float | None = None
    clock_reference: str = "Postgres"

    def problem(self, enforcing: bool = True) -> str:
        """Why `/readyz` fails, if it does."""
        skewed = clock_problem("this host", self.clock_offset or 0, self.clock_reference)
        if enforcing and skewed:
            return skewed
        if not self.ready:
            return self.why_not_ready
        return self.why_not_enforcing if enforcing and self.should_enforce else ""


STANDINGS: dict[str, Callable[[], Standing]] = {}
"""A function for each service that has started in this process. Call it on the event loop."""

_GAUGES: dict[str, tuple[str, Callable[[Standing], float | None]]] = {
    "partitions": ("Partitions that this worker owns.", lambda s: s.partitions),
    "view_age_seconds": (
        "How long ago this worker's oldest view was proven complete.",
        lambda s: time.time() - s.fresh_at if s.fresh_at else None,
    ),
    "ready": ("Whether every view is caught up and fresh.", lambda s: s.ready),
    "told_to_enforce": ("Whether the settings ask to enforce.", lambda s: s.told_to_enforce),
    "should_enforce": ("Whether this worker is relied on to enforce.", lambda s: s.should_enforce),
    "enforcing": ("Whether this worker may write.", lambda s: not s.why_not_enforcing),
    "clock_offset_seconds": (
        "How far this worker's clock is ahead of Postgres's; for ingest, of the API server's.",
        lambda s: s.clock_offset,
    ),
}


class _Standings(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        standings = {service: read() for service, read in STANDINGS.items()}
        for name, (meaning, value_of) in _GAUGES.items():
            family = GaugeMetricFamily(f"podwake_{name}", meaning, labels=["service"])
            for service, standing in standings.items():
                if (value := value_of(standing)) is not None:
                    family.add_metric([service], value)
            yield family


REGISTRY.register(_Standings())
