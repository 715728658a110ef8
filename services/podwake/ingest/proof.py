"""The consistent reads from which freshness is proven.

An open watch proves nothing: its server may have lost etcd, or have events queued. A consistent
read that begins at time T returns etcd's revision R, so every change before T has a revision of at
most R. The log is complete up to T once either of these holds:

- The kind's watch has delivered an event or bookmark at or past R. Events come in order.
- A watch that was opened after the read, on the read's connection, ran its full time and delivered
  no event. The read made that server's cache reach R, so it had nothing to send.

A read takes about 100 ms, while the server waits for a progress notification from etcd. So that the
kind is watched meanwhile, two connections take turns: one reads while the other ends its watch.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from podwake.errors import Refusal
from podwake.kinds.declaration import Scope
from podwake.kinds.paths import path
from podwake.kinds.registry import KINDS
from podwake.kube.client import Client
from podwake.kube.connection import Connection
from podwake.kube.watch import identity_of
from podwake.model.clock import TOLERANCE
from podwake.model.entries import KindProgress

PROBE = "podwake-probe"
"""A name that no object is expected to have."""
SELECT_NOTHING = {"fieldSelector": f"metadata.name={PROBE}"}

_TIMEOUT = 5.0
_CACHE_WAIT = 2.5
"""A server answers from etcd once it has waited 3 s for its cache, which may still be behind."""


def probe_path(kind: str, name: str = PROBE) -> str:
    return path(kind, "default" if KINDS[kind].scope is Scope.NAMESPACED else "", name)


@dataclass(frozen=True, slots=True)
class Read:
    at: float
    revision: int
    went_back: bool
    """Whether etcd's revision is below the log's, as after a restore. A watch would stay silent."""
    connection: Connection
    connects: int

    @property
    def same_server(self) -> bool:
        """Whether every later call on the connection has reached the server that was read."""
        return self.connection.connects == self.connects


class Reads:
    """The consistent reads of one kind."""

    def __init__(self, kind: str, api: Client, state: KindProgress) -> None:
        self._kind = kind
        self._state = state
        self._connections = deque([Connection(api), Connection(api)])
        self._scheduled: asyncio.Task[Read] | None = None
        self._unproven: deque[Read] = deque(maxlen=64)

    def schedule(self, delay: float) -> None:
        """Make the next read after `delay`, on the connection that the last one did not use."""
        self._scheduled = asyncio.create_task(self._read(delay))

    async def next(self) -> Read:
        scheduled, self._scheduled = self._scheduled, None
        read = await (scheduled or self._read(0))
        self._connections.rotate()
        self._unproven.append(read)
        return read

    def passed(self, revision: int) -> float:
        """The time of the newest read that a watch at this revision has newly reached, or 0."""
        at = 0.0
        while self._unproven and self._unproven[0].revision <= revision:
            at = self._unproven.popleft().at
        return at

    async def clock_skew(self) -> float:
        """How far this host's clock is ahead of the server's. Call while no read is scheduled."""
        connection, cached = self._connections[0], {"resourceVersion": "0"}
        await connection.read(probe_path(self._kind, ""), SELECT_NOTHING | cached, _TIMEOUT)
        return connection.clock_skew if abs(connection.clock_skew) > TOLERANCE else 0

    async def unschedule(self) -> None:
        scheduled, self._scheduled = self._scheduled, None
        if scheduled:
            scheduled.cancel()
            await asyncio.gather(scheduled, return_exceptions=True)

    async def reset(self) -> None:
        """Forget the reads, and disconnect so that a load balancer may choose another server."""
        await self.unschedule()
        self._unproven.clear()
        for connection in self._connections:
            await connection.close()

    async def _read(self, delay: float) -> Read:
        await asyncio.sleep(delay)
        connection, logged = self._connections[0], self._state.revision
        at, began = time.time(), time.monotonic()
        page = await connection.read(probe_path(self._kind, ""), SELECT_NOTHING, _TIMEOUT)
        revision = identity_of(page)[1]
        read = Read(at, revision, revision < logged, connection, connection.connects)
        if time.monotonic() - began > _CACHE_WAIT:
            # This get is served from the cache alone, and fails with a 504 while that is behind.
            try:
                at_least = {"resourceVersion": revision}
                await connection.read(probe_path(self._kind), at_least, _TIMEOUT)
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
        return read
