"""Carries out the reads that controllers ask for."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from podwake.kube.client import Client
from podwake.kube.watch import pages
from podwake.runtime.calls import Calls
from podwake.runtime.effects import ExcessFinishedPods, Get, List, Read
from podwake.settings import Settings
from podwake.store import finished
from podwake.store.database import Database

_THROTTLED_FOR = 4.0


class Reads:
    def __init__(self, api: Client, calls: Calls, database: Database, settings: Settings) -> None:
        self._api = api
        self._calls = calls
        self._database = database
        self._settings = settings
        self._under_way: dict[Read[Any], tuple[float, asyncio.Task[Any]]] = {}
        """The shared reads, each with the time at which it began."""

    def began_at(self, read: Read[Any]) -> float:
        """Call just before `make`. A read that joins a shared one is as old as that one."""
        joined = read.shared and self._under_way.get(read)
        return joined[0] if joined else self._calls.clock()

    async def make(self, read: Read[Any]) -> Any:
        if not read.shared:
            return await self._make(read)
        if read not in self._under_way:
            task = asyncio.create_task(self._make(read))
            task.add_done_callback(lambda _: self._under_way.pop(read))
            self._under_way[read] = self._calls.clock(), task
        return await asyncio.shield(self._under_way[read][1])

    async def _make(self, read: Read[Any]) -> Any:
        match read:
            case Get():
                return await self._call(partial(self._api.find, read.path, dict(read.params)))
            case List():
                return await self._call(partial(self._list, read))
            case ExcessFinishedPods():
                limits = self._settings.finished_pod_threshold, self._settings.stale_after
                return await asyncio.to_thread(finished.excess, self._database, *limits)
        raise TypeError(f"{type(read).__name__} is not a read")

    async def _call(self, call: Callable[[], Awaitable[Any]]) -> Any:
        return await self._calls.make("read", call, self._calls.clock() + _THROTTLED_FOR)

    async def _list(self, read: List[Any]) -> list[Any]:
        fields = {"fieldSelector": read.fields} if read.fields else {}
        listing = pages(self._api, read.path, labelSelector=read.selector, **fields)
        return [read.project(item) async for _, items in listing for item in items]
