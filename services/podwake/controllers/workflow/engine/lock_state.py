"""What the engine and the controller tell each other of locks, and `status.synchronization`.

A lock is named as in Argo: `NAMESPACE/Mutex/NAME` or `NAMESPACE/ConfigMap/NAME/KEY`. Its holder is
`NAMESPACE/WORKFLOW`, followed by `/NODE_ID` if it is a node.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import Struct

from podwake.controllers.workflow.engine.spec import Json

STATUS = "synchronization"

Holders = dict[str, list[str]]
"""By lock."""


class Place(NamedTuple):
    """What is between a workflow and a lock for which it is queued. Both are about others."""

    holders: Sequence[str]
    ahead: int
    """How many waiters go first."""
    not_before: float


@dataclass(slots=True)
class LockUse:
    """One workflow's part in its namespace's locks."""

    rank: tuple[int, str, str] = (0, "", "")
    """The lowest goes first."""
    holding: Holders = field(default_factory=dict)
    waiting: dict[str, int] = field(default_factory=dict)
    """By lock, how many wait for it."""
    limits: dict[str, int] = field(default_factory=dict)
    not_before: dict[str, float] = field(default_factory=dict)
    """By lock, when to use the queue again after it has proved to be out of date."""


class _Entry(Struct):
    mutex: str = ""
    holder: str = ""
    semaphore: str = ""
    holders: list[str] = []


class _Section(Struct):
    holding: list[_Entry] = []


def holders_in(status: Json) -> Holders:
    sections = msgspec.convert(status.get(STATUS) or {}, dict[str, _Section])
    entries = (entry for section in sections.values() for entry in section.holding)
    return {e.mutex or e.semaphore: [e.holder] if e.mutex else e.holders for e in entries}


def as_status(holding: Holders, waiting: Mapping[str, Sequence[str]]) -> Json:
    """`waiting` gives the present holders of each lock that the workflow waits for."""
    status: Json = {}
    for part, locks in (("holding", holding), ("waiting", waiting)):
        for lock, holders in sorted(locks.items()):
            mutex = lock.split("/")[1] == "Mutex"
            kind = "mutex" if mutex else "semaphore"
            who = {"holder": next(iter(holders), "")} if mutex else {"holders": [*holders]}
            status.setdefault(kind, {}).setdefault(part, []).append({kind: lock, **who})
    return status
