"""The stored causes of pods' endings and restarts. Floats are Unix seconds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from podwake.model.selectors import Selector


class StoredCause(Struct, kw_only=True):
    """A row of the table `causes`. docs/tables.md documents each field."""

    id: str
    at: float
    since: float | None
    namespace: str
    name: str
    uid: str
    node: str
    labels: dict[str, str]
    owner_kind: str
    owner_name: str
    workload_kind: str
    workload_name: str
    restart: bool
    container: str
    times: int
    cause: str
    chain: list[str]
    confidence: str
    actor: str | None
    summary: str
    settled: bool


@dataclass(frozen=True, slots=True)
class CauseFilter:
    """Selects the endings and restarts that may lie in that time, and meet every condition set."""

    since: float
    until: float
    namespaces: Collection[str] | None = None
    name: str | None = None
    node: str | None = None
    owner: tuple[str, str] | None = None
    """The kind and name of the pod's controller or workload."""
    selector: Selector = ()
    cause: str | None = None
    """Any link of the chain."""
    first_link_only: bool = False
    masked: Collection[tuple[str, str]] = ()
    """The causes, each with a confidence, that are to be selected and counted as `unknown`."""
    unstored: Sequence[StoredCause] = ()
    """Rows to treat as if they were in the table."""


class CauseCount(Struct):
    cause: str
    pods: int
    """The pods that ended."""
    restarts: int


class Unexamined(NamedTuple):
    """The pods that may have an ending or a restart which is not stored yet."""

    pods: int
    latest: dict[str, float]
    """For some of them, by UID, the time from which to examine it."""
