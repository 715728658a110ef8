"""One pod's life on its node."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from podwake.errors import ApiError, CallError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet import status
from podwake.sandbox.kubelet.container import RETRY_SECONDS, ContainerRuns
from podwake.sandbox.kubelet.endings import DEADLINE, Ending
from podwake.sandbox.kubelet.events import Events, timestamp
from podwake.sandbox.kubelet.node import HOST_IP
from podwake.sandbox.kubelet.runtime import Container, Exit, Runtime


class PodWorker:
    """Brings the containers in line with the pod whenever either changes or a timer is due."""

    def __init__(
        self,
        client: WritableClient,
        calls: asyncio.Semaphore,
        runtime: Runtime,
        pod: Json,
        ip: str,
        events: Events,
        set_memory_pressure: Callable[[bool], Awaitable[None]],
    ) -> None:
        self._client, self._calls, self._runtime, self._events = client, calls, runtime, events
        self._set_memory_pressure, self._node_has_pressure = set_memory_pressure, False
        self._addresses = {"podIP": ip, "hostIP": HOST_IP}
        self._changed = asyncio.Event()
        self._started = time.monotonic()
        self._start_time = pod["status"].get("startTime") or timestamp()
        self._stopping_since: float | None = None
        self._ending: Ending | None = None
        self._reported: Json = {}
        self._transitions = {  # By condition: its status, and since when.
            c["type"]: (c["status"], c.get("lastTransitionTime"))
            for c in pod["status"].get("conditions", ())
            if c["type"] == "PodScheduled"
        }
        self._containers = [
            ContainerRuns(pod, spec, field == "initContainers", events, self._changed.set)
            for field in ("initContainers", "containers")
            for spec in pod["spec"].get(field, ())
        ]
        self.pod = pod

    def update(self, pod: Json) -> None:
        self.pod = pod
        for container in self._containers:
            container.update(pod)
        self._changed.set()

    def end(self, ending: Ending) -> None:
        """End the pod for this reason, unless it is ending already."""
        if self._ending or self._stopping_since is not None or status.has_ended(self.pod):
            return
        self._ending = ending
        if ending.event_type:
            self._events.add(ending.event_type, ending.reason, ending.message)
        self._changed.set()

    async def run(self) -> None:
        """Return when the pod's deletion is complete; being cancelled kills its containers."""
        try:
            while True:
                self._changed.clear()
                try:
                    wake_at = await self._advance()
                    await self._report()
                    if self._deleting and not self._running and not self._changed.is_set():
                        uid = self.pod["metadata"]["uid"]
                        async with self._calls:
                            return await self._client.delete(
                                self._path(), uid, gracePeriodSeconds=0
                            )
                except CallError:
                    wake_at = time.monotonic() + RETRY_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(wake_at if wake_at < math.inf else None):
                        await self._changed.wait()
        finally:
            for process in self._running:
                process.kill()
            await self._runtime.remove(self.pod)

    @property
    def _deleting(self) -> bool:
        return "deletionTimestamp" in self.pod["metadata"]

    @property
    def _running(self) -> list[Container]:
        return [container.process for container in self._containers if container.process]

    async def _advance(self) -> float:
        """Start or stop what is due, and return when to look again."""
        now, over = time.monotonic(), status.work_is_over(self._containers)
        wake_at: float = self._started + self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if now >= wake_at and not over:
            self.end(DEADLINE)
        if over or self._ending or self._deleting or status.has_ended(self.pod):
            return self._stop(now)
        initialized = any(c.starts for c in self._containers if not c.init)
        for container in self._containers:
            wake_at = min(wake_at, await container.advance(self._launch, self.end))
            passed = container.started if container.sidecar else container.exit_code == 0
            if container.init and not passed and not initialized:
                break
        return wake_at

    def _stop(self, now: float) -> float:
        self._stopping_since = self._stopping_since or now
        usual = self.pod["spec"].get("terminationGracePeriodSeconds", 30)
        grace = self.pod["metadata"].get("deletionGracePeriodSeconds", usual)
        kill_at = self._stopping_since + min(
            grace, self._ending.max_grace if self._ending else grace
        )
        for container in self._containers:
            container.retire()
        running = [container for container in self._containers if container.process]
        # Sidecars are stopped after the other containers, and in reverse order.
        due = [container for container in running if not container.sidecar] or running[-1:]
        return min((container.stop(kill_at) for container in due), default=math.inf)

    async def _launch(self, pod: Json, spec: Json, exited: Callable[[Exit], None]) -> Container:
        return await self._runtime.start(
            self._client, pod | {"status": self._addresses}, spec, exited
        )

    def _status(self) -> Json:
        current = status.status(self._containers, self._ending)
        current["startTime"] = self._start_time
        for condition in current.get("conditions", ()):
            before, since = self._transitions.get(condition["type"], ("", ""))
            since = since if before == condition["status"] else timestamp()
            self._transitions[condition["type"]] = condition["status"], since
            condition["lastTransitionTime"] = since
        return current | self._addresses if "conditions" in current else current

    async def _report(self) -> None:
        current = self._status()
        await self._events.send()
        evicting = self._ending and self._ending.reason == "Evicted" and self._ending.disruption
        if evicting and self._running:
            await self._show_pressure(True)
        # Compared with our last report and not with the pod, so that edits by other clients stay.
        if not status.has_ended(self.pod) and current != self._reported:
            patch = {"metadata": {"uid": self.pod["metadata"]["uid"]}, "status": current}
            try:
                async with self._calls:
                    await self._client.patch(self._path("status"), patch)
            except ApiError as error:
                if error.status not in (404, 422):  # It is gone, or someone else has ended it.
                    raise
            self._reported = current
        if current["phase"] in ("Succeeded", "Failed"):
            await self._show_pressure(False)

    async def _show_pressure(self, pressure: bool) -> None:
        if pressure != self._node_has_pressure:
            await self._set_memory_pressure(pressure)
            self._node_has_pressure = pressure

    def _path(self, *subresource: str) -> str:
        meta = self.pod["metadata"]
        return path("Pod", meta["namespace"], meta["name"], *subresource)
