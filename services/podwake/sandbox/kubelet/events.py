"""The Events that a kubelet writes about a pod or its node."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from itertools import count

from podwake.errors import CallError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kinds.times import stamp
from podwake.kube.writable import WritableClient

_Key = tuple[str, str, str, str]  # Type, reason, message and field path.
_suffixes = count(time.time_ns())


def timestamp() -> str:
    return stamp(time.time())


class Events:
    """The Events about `pod`, or else about the node. Without a client, none is written.

    As with a real kubelet, a repeat raises the first one's count, and a failed write is dropped.
    """

    def __init__(
        self,
        client: WritableClient | None,
        calls: asyncio.Semaphore,
        node: str,
        pod: Json | None = None,
    ) -> None:
        self._client, self._calls, self._node = client, calls, node
        self._about = {"kind": "Node", "name": node, "uid": node}
        if pod:
            identity = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
            self._about = {"apiVersion": "v1", "kind": "Pod", **identity}
        self._counts: Counter[_Key] = Counter()
        self._names: dict[_Key, str] = {}
        self._unsent: dict[_Key, None] = {}

    def add(self, kind: str, reason: str, message: str, field_path: str = "") -> None:
        key = kind, reason, message, field_path
        self._counts[key] += 1
        self._unsent[key] = None

    async def send(self) -> None:
        unsent, self._unsent = self._unsent, {}
        if self._client:
            for key in unsent:
                with suppress(CallError):
                    async with self._calls:
                        await self._write(self._client, key)

    async def _write(self, client: WritableClient, key: _Key) -> None:
        namespace, now = self._about.get("namespace", "default"), timestamp()
        latest = {"count": self._counts[key], "lastTimestamp": now}
        if key in self._names:
            await client.patch(path("Event", namespace, self._names[key]), latest)
            return
        kind, reason, message, field_path = key
        name = f"{self._about['name'][:230].rstrip('.-')}.{next(_suffixes):x}"
        event = {
            "metadata": {"name": name},
            "involvedObject": self._about | {"fieldPath": field_path},
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": self._node},
            "reportingComponent": "kubelet",
            "reportingInstance": self._node,
            "firstTimestamp": now,
        }
        await client.post(path("Event", namespace), event | latest)
        self._names[key] = name
