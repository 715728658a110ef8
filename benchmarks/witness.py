"""An independent watch, from which the comparisons in race.py are timed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from podwake.kinds.paths import path
from podwake.kube.connection import Connection
from podwake.kube.watch import identity_of, watch
from podwake.kube.writable import WritableClient

Hook = Callable[[str, Any, float], None]
"""Gets an event's type, its object as a record, and when it arrived."""


@asynccontextmanager
async def watching(
    api: WritableClient, kind: str, project: Callable[[Any], Any], hook: Hook, namespace: str = ""
) -> AsyncIterator[None]:
    where, connection = path(kind, namespace), Connection(api)
    revision = identity_of(await api.read(where, params={"limit": 1}))[1]

    async def follow(revision: int) -> None:
        while True:  # the server drops a watch that falls behind
            async for events in watch(connection, where, revision, 3600):
                now = time.monotonic()
                for event in events:
                    revision = identity_of(event.object)[1]
                    if event.type != "BOOKMARK":
                        hook(event.type, project(event.object), now)

    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(follow(revision))
        await asyncio.sleep(0.2)
        yield
        following.cancel()
    await connection.close()


async def until(done: Callable[[], object], timeout: float = 600) -> None:
    async with asyncio.timeout(timeout):
        while not done():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def each(call: Callable[[Any], Awaitable[object]], items: Iterable[Any]) -> None:
    """Make a call for every item, sixteen at a time."""
    left = iter(items)

    async def work() -> None:
        for item in left:
            await call(item)

    await asyncio.gather(*(work() for _ in range(16)))
