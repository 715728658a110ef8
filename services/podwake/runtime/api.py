"""What a service gives the loop, and what the loop gives it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from podwake.kinds.base import Object
from podwake.model.entries import TOPIC_OF, Marker
from podwake.model.findings import Finding
from podwake.model.view import Change
from podwake.store.bulk import Row, Table

if TYPE_CHECKING:
    from podwake.runtime.loop.context import Context
    from podwake.runtime.loop.shard import Shard


class Verdict(NamedTuple):
    """All that holds for a key now. What an earlier verdict had and this one lacks is removed."""

    rows: Mapping[Table, Row] = {}
    """Derived state. The loop adds the partition."""
    findings: Sequence[Finding] = ()
    wake_at: float | None = None
    act: bool = False


class Controller(ABC):
    """One partition's logic. It lives as long as the worker owns the partition."""

    def __init__(self, shard: "Shard") -> None:
        self.shard = shard
        self.settings = shard.context.settings

    @abstractmethod
    def changed(self, change: Change) -> None:
        """Update indexes, and mark every key that the old or the new state affects."""

    def listed(self, marker: Marker, offset: int) -> None:  # noqa: B027
        """A snapshot has replaced a kind in the view, and its changes have been reported."""

    def keys(self) -> Iterable[str]:
        """Every key that may need deciding."""
        return ()

    def decide(self, key: str, now: float) -> Verdict:
        """Called for each marked key, once the view has caught up. It must not wait."""
        return Verdict()

    async def act(self, key: str) -> None:  # noqa: B027
        """Make the calls that a verdict asked for, going by the state as it is by now.

        One act per key runs at a time, and none while the key has an unsure intent. A key marked
        meanwhile is decided again afterwards. An error is retried with back-off.
        """


@dataclass(frozen=True)
class Service:
    name: str
    kinds: tuple[str, ...]
    """The kinds that its view holds."""
    controller: Callable[["Shard"], Controller]
    tables: tuple[Table, ...] = ()
    """Those of its verdicts' rows. In each, the `uid` column holds the key."""
    shares_nodes: bool = False
    """Whether every partition's controller sees every node."""
    urgent: bool = False
    """Whether, when it enforces, each record is worth a fetch of its own."""
    from_start: bool = False
    """Without a stored position, read all that Kafka holds instead of the latest snapshots."""
    seed: Callable[["Context", int], Iterable[Object]] | None = None
    """Fills the view when the log no longer reaches back to the stored position."""
    canaries: tuple[str, ...] = ()
    """The kinds on which a built-in twin shows itself."""
    permissions: tuple[tuple[str, str], ...] = ()
    """What enforcing needs: a verb, and a kind that may be followed by /subresource."""
    background: Callable[["Context"], Coroutine[Any, Any, None]] | None = None
    """Runs once per worker, through any outage of Kafka or Postgres."""

    @property
    def topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(TOPIC_OF[kind] for kind in self.kinds))
