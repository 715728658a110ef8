"""The kubelets of all simulated nodes, on one watch."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from itertools import count

import msgspec

from podwake.errors import CallError, Refusal
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube import watch
from podwake.kube.connection import Connection
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet import claims, endings, node
from podwake.sandbox.kubelet.admission import Admission
from podwake.sandbox.kubelet.events import Events
from podwake.sandbox.kubelet.pod import PodWorker
from podwake.sandbox.kubelet.runtime import Runtime
from podwake.sandbox.kubelet.status import has_ended

_CALLS_AT_ONCE = 32


class Fleet:
    def __init__(
        self,
        client: WritableClient,
        tasks: asyncio.TaskGroup,
        runtime: Runtime,
        log_port: int,
        events: bool,
    ) -> None:
        self._client, self._tasks, self._runtime, self._log_port = client, tasks, runtime, log_port
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._event_client = client if events else None
        self._addresses = count(int(IPv4Address("10.128.0.1")))
        self._live: dict[str, Admission] = {}  # By node.
        self._pods: dict[str, Json] = {}
        self._workers: dict[str, tuple[PodWorker, asyncio.Task[None]]] = {}
        self._binding: set[str] = set()  # Unscheduled pods that have claims.

    async def add(self, name: str, labels: Mapping[str, str], version: str) -> None:
        await node.register(self._client, name, self._log_port, labels, version)
        self._live[name] = Admission()
        for pod in self._pods_on(name):
            self._see(pod)

    async def kill(self, name: str) -> None:
        del self._live[name]
        pods = self._pods_on(name)
        stopping = [task for pod in pods if (task := self._drop_worker(pod["metadata"]["uid"]))]
        await asyncio.gather(*stopping, return_exceptions=True)
        await node.mark_lost(self._client, name)
        for pod in pods:
            await node.mark_pod_unready(self._client, pod)

    async def reject_pods(self, name: str, reason: str) -> None:
        self._live[name].rejects = reason

    async def shut_down(self, name: str) -> None:
        self._live[name].rejects = endings.NODE_SHUTDOWN
        await node.mark_shutting_down(self._client, name, self._node_events(name))
        for pod in self._pods_on(name):
            if pod["metadata"]["uid"] in self._workers:
                self._workers[pod["metadata"]["uid"]][0].end(endings.SHUTDOWN)

    def is_live(self, name: str) -> bool:
        return name in self._live

    async def follow(self) -> None:
        connection = Connection(self._client)
        try:
            await self._follow(connection)
        finally:
            await connection.close()

    async def _follow(self, connection: Connection) -> None:
        while True:
            with suppress(CallError):
                revision = await self._list()
                async for events in watch.watch(connection, path("Pod"), revision, 3600):
                    for event in events:
                        pod = msgspec.json.decode(event.object)
                        if event.type == "DELETED":
                            self._forget(pod["metadata"]["uid"])
                        elif event.type != "BOOKMARK":
                            self._see(pod)
            await asyncio.sleep(0.2)

    async def _list(self) -> int:
        unseen, revision = set(self._pods), 0
        async for revision, items in watch.pages(self._client, path("Pod")):  # noqa: B007
            for pod in map(msgspec.json.decode, items):
                unseen.discard(pod["metadata"]["uid"])
                self._see(pod)
        for uid in unseen:
            self._forget(uid)
        return revision

    def _see(self, pod: Json) -> None:
        pod["metadata"].pop("managedFields", None)
        uid, node_name = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        self._pods[uid] = pod
        if node_name:
            self._binding.discard(uid)
        if node_name in self._live and has_ended(pod):
            self._live[node_name].release(uid)
        if uid in self._workers:
            self._workers[uid][0].update(pod)
        elif node_name in self._live:
            ip = pod["status"].get("podIP") or str(IPv4Address(next(self._addresses)))
            events = Events(self._event_client, self._calls, node_name, pod)
            pressure = partial(self._set_memory_pressure, node_name)
            worker = PodWorker(self._client, self._calls, self._runtime, pod, ip, events, pressure)
            if rejection := self._live[node_name].admit(pod):
                worker.end(rejection)
            self._workers[uid] = worker, self._tasks.create_task(worker.run())
        elif not node_name and uid not in self._binding and claims.named_by(pod):
            self._binding.add(uid)
            self._tasks.create_task(self._bind_claims(pod))

    def _node_events(self, name: str) -> Events:
        return Events(self._event_client, self._calls, name)

    async def _set_memory_pressure(self, name: str, pressure: bool) -> None:
        with suppress(Refusal):  # Someone has deleted the node.
            await node.set_memory_pressure(self._client, name, self._node_events(name), pressure)

    async def _bind_claims(self, pod: Json) -> None:
        while pod["metadata"]["uid"] in self._binding:
            with suppress(CallError):
                for name in claims.named_by(pod):
                    await claims.bind(self._client, pod["metadata"]["namespace"], name)
            await asyncio.sleep(1)

    def _forget(self, uid: str) -> None:
        if (pod := self._pods.pop(uid, None)) and pod["spec"].get("nodeName") in self._live:
            self._live[pod["spec"]["nodeName"]].release(uid)
        self._binding.discard(uid)
        self._drop_worker(uid)

    def _drop_worker(self, uid: str) -> asyncio.Task[None] | None:
        if uid not in self._workers:
            return None
        _, task = self._workers.pop(uid)
        task.cancel()
        return task

    def _pods_on(self, name: str) -> list[Json]:
        return [pod for pod in self._pods.values() if pod["spec"].get("nodeName") == name]
