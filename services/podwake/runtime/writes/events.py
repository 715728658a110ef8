"""Writes Events in the background. One that would hold up work is dropped."""

import asyncio
import time

import structlog

from podwake.errors import CallError
from podwake.kinds.api_json import Json
from podwake.kinds.event import EVENT
from podwake.kinds.paths import RESOURCES, path
from podwake.kinds.times import stamp
from podwake.kube.writable import WritableClient
from podwake.model.index import count
from podwake.runtime.effects import Event
from podwake.runtime.fair import FairSlots

log = structlog.get_logger()

_QUEUED = 2000
"""One namespace may fill half of the room that the others leave."""
_AT_ONCE = 4
_LONGEST_MESSAGE = 4096
_BURST = 25
_EVERY = 30.0
"""An object gets a burst of Events, and then one in this many seconds."""
_SAME_WARNING_EVERY = 60.0


class Recorder:
    def __init__(self, api: WritableClient) -> None:
        self._api = api
        self._queue: asyncio.Queue[Json] = asyncio.Queue()
        self._slots = FairSlots(_AT_ONCE)
        self._unsent = 0
        self._unsent_in: dict[str, int] = {}
        self._busy_until: dict[tuple[str, str], float] = {}

    def emit(self, event: Event) -> None:
        subject, reason, warning = event.subject, event.reason, event.warning
        now = time.time()
        if self._unsent_in.get(subject.namespace, 0) >= _QUEUED - self._unsent:
            return
        if warning and not self._allow((subject.uid, reason), now, _SAME_WARNING_EVERY, 1):
            return
        if not self._allow((subject.uid, ""), now, _EVERY, _BURST):
            return
        about = {"namespace": subject.namespace, "name": subject.name, "uid": subject.uid}
        self._unsent += 1
        count(self._unsent_in, subject.namespace, 1)
        self._queue.put_nowait(
            {
                "metadata": {
                    "namespace": subject.namespace,
                    "name": f"{subject.name[:230].rstrip('.-')}.{time.time_ns():x}",
                },
                "involvedObject": {
                    "apiVersion": RESOURCES[subject.kind][0],
                    "kind": subject.kind,
                    **about,
                },
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": event.message[:_LONGEST_MESSAGE],
                "source": {"component": event.source},
                "reportingComponent": event.source,
                "firstTimestamp": stamp(now),
                "lastTimestamp": stamp(now),
                "count": 1,
            }
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as sending:
            while True:
                sending.create_task(self._send(await self._queue.get()))

    async def _send(self, event: Json) -> None:
        namespace = event["metadata"]["namespace"]
        try:
            async with self._slots.hold(namespace):
                await self._api.request("POST", path(EVENT, namespace), event)
        except CallError as error:
            log.debug("dropped an Event", error=str(error))
        self._unsent -= 1
        count(self._unsent_in, namespace, -1)

    def _allow(self, bucket: tuple[str, str], now: float, every: float, burst: int) -> bool:
        busy_until = max(self._busy_until.get(bucket, now), now)
        if busy_until - now > every * (burst - 1):
            return False
        self._busy_until.pop(bucket, None)
        self._busy_until[bucket] = busy_until + every
        while self._busy_until[oldest := next(iter(self._busy_until))] < now:
            del self._busy_until[oldest]
        return True
