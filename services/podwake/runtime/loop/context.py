"""What all of a worker's partitions share."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from podwake.kube.writable import WritableClient
from podwake.model.view import View
from podwake.runtime.api import Service
from podwake.runtime.writes.events import Recorder
from podwake.runtime.writes.gate import Gate
from podwake.settings import Settings
from podwake.store.database import Database

if TYPE_CHECKING:
    from podwake.runtime.loop.shard import Shard


@dataclass
class Context:
    """What all of a worker's partitions share."""

    service: Service
    settings: Settings
    database: Database
    api: WritableClient
    """Read-only unless the service is told to enforce. History's is never opened."""
    gate: Gate
    events: Recorder
    clock: Callable[[], float] = time.time
    shards: dict[int, "Shard"] = field(default_factory=dict)
    nodes: View = field(default_factory=View)
    partitions: int = 0
    log_id: str = ""
    acts: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(64))
    calls: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(64))
    """These bound the acts, and their creations and deletions: each takes a connection."""
