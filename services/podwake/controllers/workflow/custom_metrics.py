"""Serves the `metrics` that workflows define, beside podwake's own.

Tenants choose the names, so each series gets Argo's prefix and its workflow's namespace, and is
served untyped: then no definition in one namespace can conflict with one in another.
"""

import math
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from prometheus_client import REGISTRY, Counter, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from podwake.controllers.workflow.engine.samples import Sample

SERIES_PER_NAMESPACE = 2_000
SERIES = 20_000
_PREFIX = "argo_workflows_"
_NAMESPACE = "workflow_namespace"

_EVICTED = Counter(
    "podwake_workflow_series_evicted", "Series of workflows' own metrics dropped to stay in bounds."
)

Key = tuple[str, tuple[tuple[str, str], ...]]
"""A name and its labels."""


class Source:
    """One run of a workflow. Its real-time gauges are served only while this object exists."""


@dataclass(slots=True)
class _Series:
    value: float
    help: str
    running: weakref.ref[Source] | None = None
    """Set if `value` is the time from which a real-time gauge counts."""


class CustomMetrics(Collector):
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._namespaces: dict[str, OrderedDict[Key, _Series]] = {}
        """Each namespace's series, the least recently updated first."""
        self._count = 0

    def record(self, namespace: str, source: Source, samples: Iterable[Sample]) -> None:
        with self._lock:
            for sample in samples:
                for key, value in _parts(sample):
                    series = self._series(namespace, key)
                    adds = sample.operation in ("add", "observe") and not series.running
                    series.value = series.value + value if adds else value
                    series.help = sample.help
                    series.running = weakref.ref(source) if sample.operation == "since" else None

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        now = self._clock()
        with self._lock:
            for namespace, all_series in self._namespaces.items():
                for (name, labels), series in all_series.items():
                    if series.running and series.running() is None:
                        continue
                    if name not in families:
                        families[name] = Metric(_PREFIX + name, series.help, "unknown")
                    elif families[name].documentation != series.help:
                        families[name].documentation = "Defined by workflows."
                    value = max(now - series.value, 0) if series.running else series.value
                    families[name].add_sample(
                        _PREFIX + name, {**dict(labels), _NAMESPACE: namespace}, value
                    )
        return families.values()

    def _series(self, namespace: str, key: Key) -> _Series:
        if key not in self._namespaces.get(namespace, ()):
            if len(self._namespaces.get(namespace, ())) >= SERIES_PER_NAMESPACE:
                self._evict(namespace)
            elif self._count >= SERIES:
                self._evict(max(self._namespaces, key=lambda name: len(self._namespaces[name])))
            self._namespaces.setdefault(namespace, OrderedDict())[key] = _Series(0, "")
            self._count += 1
        self._namespaces[namespace].move_to_end(key)
        return self._namespaces[namespace][key]

    def _evict(self, namespace: str) -> None:
        self._namespaces[namespace].popitem(last=False)
        if not self._namespaces[namespace]:
            del self._namespaces[namespace]
        self._count -= 1
        _EVICTED.inc()


def _parts(sample: Sample) -> Iterable[tuple[Key, float]]:
    """The series that a sample changes. To Prometheus, an empty label is an absent one."""
    reserved = (_NAMESPACE, "le")
    labels = tuple((key, value) for key, value in sample.labels if value and key not in reserved)
    if sample.operation != "observe":
        yield (sample.name, labels), sample.value
        return
    for bound in sorted({*sample.buckets, math.inf}):
        bucket = (*labels, ("le", floatToGoString(bound)))  # type: ignore[no-untyped-call]
        yield (f"{sample.name}_bucket", bucket), sample.value <= bound
    yield (f"{sample.name}_sum", labels), sample.value
    yield (f"{sample.name}_count", labels), 1


SERVED = CustomMetrics()
REGISTRY.register(SERVED)
