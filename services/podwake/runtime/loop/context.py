"""What all of a worker's partitions share."""

import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from podwake.kinds.base import Object
from podwake.model.view import View
from podwake.runtime.api import Service
from podwake.runtime.fair import FairSlots
from podwake.runtime.loop.computing import Computing
from podwake.runtime.loop.reads import Reads
from podwake.runtime.writes.enforcer import Enforcer
from podwake.runtime.writes.gate import Gate
from podwake.settings import Settings
from podwake.store import tables
from podwake.store.bulk import Table
from podwake.store.database import Database

if TYPE_CHECKING:
    from podwake.runtime.loop.shard import Shard


@dataclass(frozen=True)
class Hooks:
    """What a consumer that is no controller, such as history, may add to the loop."""

    from_start: bool = False
    """Without a stored position, read all that Kafka holds instead of the latest snapshots."""
    seed: Callable[["Context", int], Iterable[Object]] | None = None
    """Fills a partition's view when the log no longer reaches back to the stored position."""
    background: Callable[["Context"], Coroutine[Any, Any, None]] | None = None
    """Runs once per worker, through any outage of Kafka or Postgres."""


@dataclass
class Context:
    service: "Service[Shard]"
    settings: Settings
    database: Database
    enforcer: Enforcer
    clock: Callable[[], float] = time.time
    hooks: Hooks = field(default_factory=Hooks)
    shards: dict[int, "Shard"] = field(default_factory=dict)
    nodes: View = field(default_factory=View)
    partitions: int = 0
    log_id: str = ""
    acts: FairSlots = field(default_factory=lambda: FairSlots(128, reserve=128))
    """Bounds how many keys have effects under way."""
    computing: Computing = field(default_factory=Computing)

    def __post_init__(self) -> None:
        self.reads = Reads(self.enforcer.reader, self.enforcer.calls, self.database, self.settings)

    @property
    def gate(self) -> Gate:
        return self.enforcer.gate

    @property
    def tables(self) -> list[Table]:
        return [tables.metadata.tables[name] for name in self.service.tables]
