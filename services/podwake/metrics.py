"""Prometheus metrics. No label names a pod, or any other object."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client import REGISTRY, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

RECORDS = Counter("podwake_records_read", "Records read from the log.", ["service"])
DECISIONS = Counter("podwake_decisions", "Decisions stored.", ["service", "rule", "enforced"])
CHANGES = Counter(
    "podwake_ingest_changes", "Watch events, published or dropped as no-ops.", ["kind", "fate"]
)
LISTS = Counter("podwake_ingest_lists", "Lists of a whole kind.", ["kind", "reason"])


class Standing(NamedTuple):
    """A service's state in this process, from which its gauges and `/readyz` are computed."""

    partitions: int
    fresh_at: float | None
    ready: bool
    told_to_enforce: bool = False
    enforcing: bool = False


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
    "enforcing": ("Whether this worker may write.", lambda s: s.enforcing),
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
