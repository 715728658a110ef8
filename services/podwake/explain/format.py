"""How answers name things."""

from collections.abc import Sequence
from typing import Protocol

from podwake.kinds.base import Object, Writer
from podwake.kinds.budget import BUDGET
from podwake.kinds.node import node_state as node_state
from podwake.kinds.pod import pod_state as pod_state
from podwake.kinds.pod import running_state as running_state
from podwake.kinds.pod import trouble as trouble
from podwake.kinds.wording import counted as counted
from podwake.kinds.wording import listed as listed

NOT_RECORDED = "not recorded"
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


class Named(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


def typable(thing: Named) -> str:
    """As a command takes it."""
    kind = "pdb" if thing.kind == BUDGET else thing.kind.lower()
    return f"{kind}/{path(thing)}"


def path(thing: Named) -> str:
    return f"{thing.namespace}/{thing.name}" if thing.namespace else thing.name


def titled(thing: Object) -> str:
    return f"{thing.kind} {thing.name}"


def owner_of(thing: Object) -> str:
    return f"{thing.owner_kind} {thing.owner_name}"


def sole_writer(writers: Sequence[Writer] | None) -> str | None:
    """The field manager that set a field, unless several share it."""
    managers = {writer.manager for writer in writers or ()}
    return managers.pop() if len(managers) == 1 else None


def span(seconds: float) -> str:
    """Such as 45s, 3m20s or 2d4h."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS:
        number, left = divmod(left, size)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def ago(when: tuple[float | None, float], now: float) -> str:
    """Such as `3m ago`, for a version's `when`."""
    since, at = when
    return f"{span(now - since)} to {span(now - at)} ago" if since else f"{span(now - at)} ago"
