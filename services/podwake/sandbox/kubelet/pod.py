"""One pod's life on its node."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from podwake.errors import ApiError, CallError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet.runtime import READY, CannotStart, Container, Exit, Runtime

HOST_IP = "127.0.0.1"
_RETRY_SECONDS = 1.0
_MESSAGE_BYTES_PER_POD = 12 << 10
_DEADLINE = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(slots=True)
class _Slot:
    """One of the pod's containers, across its restarts."""

    spec: Json
    init: bool
    state: Json
    process: Container | None = None
    starts: int = 0
    start_at: float = 0  # Infinite once it will not be started again.

    @property
    def exit_code(self) -> int | None:
        code: int | None = self.state.get("terminated", {}).get("exitCode")
        return code


class PodWorker:
    """Brings the containers in line with the pod whenever either changes or a timer is due."""

    def __init__(
        self, client: WritableClient, calls: asyncio.Semaphore, runtime: Runtime, pod: Json, ip: str
    ) -> None:
        self._client, self._calls, self._runtime, self._ip = client, calls, runtime, ip
        self._changed = asyncio.Event()
        self._started = time.monotonic()
        self._start_time = pod["status"].get("startTime") or timestamp()
        self._kill_at: float | None = None
        self._failure: Json = {}
        self._reported: Json = {}
        self._conditions: dict[str, Json] = {}
        waiting = "PodInitializing" if "initContainers" in pod["spec"] else "ContainerCreating"
        self._slots = [
            _Slot(spec, field == "initContainers", {"waiting": {"reason": waiting}})
            for field in ("initContainers", "containers")
            for spec in pod["spec"].get(field, ())
        ]
        self.update(pod)

    def update(self, pod: Json) -> None:
        self.pod = pod
        self._changed.set()

    def reject(self, reason: str) -> None:
        self._failure = {"reason": reason, "message": "Pod was rejected by the node"}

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
                    wake_at = time.monotonic() + _RETRY_SECONDS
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
    def _ended(self) -> bool:
        return self.pod["status"]["phase"] in ("Succeeded", "Failed")

    @property
    def _running(self) -> list[Container]:
        return [slot.process for slot in self._slots if slot.process]

    async def _advance(self) -> float:
        """Start or stop what is due, and return when to look again."""
        now = time.monotonic()
        deadline: float = self._started + self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if now >= deadline and self._phase() in ("Pending", "Running"):
            self._failure = self._failure or _DEADLINE
        if self._deleting or self._ended or self._failure:
            return self._stop(now)
        wake_at = deadline if deadline > now else math.inf
        for slot in self._slots:
            if slot.start_at <= now:
                await self._start(slot)
            wake_at = min(wake_at, slot.start_at)
            if slot.init and slot.exit_code != 0:
                break
        return wake_at

    def _stop(self, now: float) -> float:
        usual = self.pod["spec"].get("terminationGracePeriodSeconds", 30)
        # A kubelet allows two seconds whatever it is told. A later deletion can shorten the wait.
        kill_at: float = now + max(2, self.pod["metadata"].get("deletionGracePeriodSeconds", usual))
        if self._kill_at is None:
            for process in self._running:
                process.terminate()
        self._kill_at = min(kill_at, self._kill_at or math.inf)
        if now < self._kill_at:
            return self._kill_at
        for process in self._running:
            process.kill()
        return math.inf

    async def _start(self, slot: _Slot) -> None:
        pod = self.pod | {"status": {"podIP": self._ip, "hostIP": HOST_IP}}
        try:
            slot.process = await self._runtime.start(
                self._client, pod, slot.spec, partial(self._exited, slot)
            )
        except CannotStart as why:
            slot.state = {"waiting": {"reason": why.reason, "message": why.message}}
            slot.start_at = time.monotonic() + _RETRY_SECONDS
        else:
            slot.state = {"running": {"startedAt": timestamp()}}
            slot.start_at = math.inf
            slot.starts += 1

    def _exited(self, slot: _Slot, end: Exit) -> None:
        if slot.process is None:
            return
        slot.process = None
        ended = {
            **slot.state["running"],
            "finishedAt": timestamp(),
            "exitCode": end.code,
            "reason": end.reason or ("Error" if end.code else "Completed"),
        }
        if end.message:
            share = _MESSAGE_BYTES_PER_POD // len(self._slots)
            ended["message"] = end.message.encode()[:share].decode(errors="replace")
        slot.state = {"terminated": ended}
        policy = self.pod["spec"]["restartPolicy"]
        if policy != "Never" and (end.code or (policy == "Always" and not slot.init)):
            slot.start_at = time.monotonic() + _RETRY_SECONDS
        self._changed.set()

    def _phase(self) -> str:
        main = [slot for slot in self._slots if not slot.init]
        over = self._kill_at is not None or all(slot.start_at == math.inf for slot in main)
        init_failed = any(s.init and s.exit_code and s.start_at == math.inf for s in self._slots)
        if (over or init_failed) and not self._running:
            succeeded = not self._failure and all(slot.exit_code == 0 for slot in main)
            return "Succeeded" if succeeded else "Failed"
        return "Running" if all(slot.starts for slot in main) else "Pending"

    def _status(self) -> Json:
        phase = self._phase()
        status: Json = {"phase": phase, "startTime": self._start_time}
        if phase == "Failed" and self._failure:
            status |= self._failure
            if self._failure is not _DEADLINE:
                return status  # A rejected pod never had containers.
        passing = self.pod["metadata"].get("annotations", {}).get(READY) != "false"
        for slot in self._slots:
            status.setdefault("initContainerStatuses" if slot.init else "containerStatuses", [])
            status["initContainerStatuses" if slot.init else "containerStatuses"].append(
                {
                    "name": slot.spec["name"],
                    "image": slot.spec["image"],
                    "imageID": "",
                    "state": slot.state,
                    "started": slot.process is not None,
                    "ready": slot.exit_code == 0 if slot.init else passing and bool(slot.process),
                    "restartCount": max(0, slot.starts - 1),
                }
            )
        ready = all(container["ready"] for container in status["containerStatuses"])
        initialized = all(slot.exit_code == 0 for slot in self._slots if slot.init)
        for kind, holds in (
            ("Initialized", initialized),
            ("ContainersReady", ready),
            ("Ready", ready),
        ):
            if self._conditions.get(kind, {}).get("status") != str(holds):
                since = timestamp()
                self._conditions[kind] = {
                    "type": kind,
                    "status": str(holds),
                    "lastTransitionTime": since,
                }
        conditions = list(self._conditions.values())
        return status | {"conditions": conditions, "podIP": self._ip, "hostIP": HOST_IP}

    async def _report(self) -> None:
        # Compared with our last report and not with the pod, so that edits by other clients stay.
        if self._ended or (status := self._status()) == self._reported:
            return
        patch = {"metadata": {"uid": self.pod["metadata"]["uid"]}, "status": status}
        try:
            async with self._calls:
                await self._client.patch(self._path("status"), patch)
        except ApiError as error:
            if error.status not in (404, 422):  # It is gone, or someone else has ended it.
                raise
        self._reported = status

    def _path(self, *subresource: str) -> str:
        meta = self.pod["metadata"]
        return path("Pod", meta["namespace"], meta["name"], *subresource)
