"""Reads the objects that workflows refer to, such as templates and ConfigMaps."""

import msgspec

from podwake.controllers.workflow.engine import argo_config
from podwake.controllers.workflow.engine.artifacts.repository import DEFAULT_CONFIG_MAP
from podwake.controllers.workflow.engine.cluster_state import LIMIT_RANGES, ResourceRef
from podwake.errors import Refusal
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.runtime.api import Get, Outcome

Found = Json | str | None
"""See `ClusterState.resources`."""


class Fetch(Get, frozen=True, kw_only=True):
    ref: ResourceRef


class FetchDefault(Fetch, frozen=True, kw_only=True):
    arrivals: int
    """See `Defaults.arrivals`. As a field, it keeps a read from being shared with a later one."""


def fetch(ref: ResourceRef, namespace: str) -> Fetch:
    return Fetch(_path(ref, namespace), ref=ref, expects=(Refusal,))


def answered(outcome: Outcome) -> bool:
    return outcome.error is None or isinstance(outcome.error, Refusal)


def found(outcome: Outcome) -> Found:
    if isinstance(error := outcome.error, Refusal):
        return None if error.status == 404 else error.message
    return msgspec.json.decode(outcome.result, type=Json) if outcome.result else None


def _path(ref: ResourceRef, namespace: str) -> str:
    namespace = "" if ref.kind.startswith("Cluster") else ref.namespace or namespace
    return path(ref.kind, namespace, *(() if ref == LIMIT_RANGES else (ref.name,)))


class Defaults:
    """The ConfigMaps of the default artifact repository, which every new workflow needs.

    Workflows that arrive together share one read of each. A read serves only those that the log
    showed before it began, so none misses a change that was made before it was submitted.
    """

    def __init__(self, argo_namespace: str) -> None:
        self.arrivals = 0
        """How many workflows the log has shown."""
        self._refs = [ResourceRef("ConfigMap", DEFAULT_CONFIG_MAP)]
        if argo_namespace:
            self._refs.append(ResourceRef("ConfigMap", argo_config.CONFIG_MAP, argo_namespace))
        self._read: dict[str, tuple[int, Found]] = {}
        """By path, `arrivals` when it was asked for, and the answer."""

    def arrive(self) -> int:
        self.arrivals += 1
        return self.arrivals

    def known(self, namespace: str, arrival: int) -> dict[ResourceRef, Found]:
        reads = ((ref, self._read.get(_path(ref, namespace), (0, None))) for ref in self._refs)
        return {ref: answer for ref, (arrivals, answer) in reads if arrivals >= arrival}

    def reads(self, namespace: str, arrival: int) -> list[FetchDefault]:
        known = self.known(namespace, arrival)
        return [
            FetchDefault(
                _path(ref, namespace),
                ref=ref,
                arrivals=self.arrivals,
                shared=True,
                expects=(Refusal,),
            )
            for ref in self._refs
            if ref not in known
        ]

    def after(self, read: FetchDefault, outcome: Outcome) -> None:
        if answered(outcome) and read.arrivals > self._read.get(read.path, (0, None))[0]:
            self._read[read.path] = read.arrivals, found(outcome)

    def clear(self) -> None:
        self._read.clear()
