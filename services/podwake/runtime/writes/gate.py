"""Decides whether a service may write, so that no object ever has two controllers.

The gate is open only while both of these were found true within the last few seconds:

- This installation holds the service's Lease.
- The *twin*, which is Kubernetes' built-in controller for the same kinds, is not running. To tell,
  the gate keeps a *canary* of each kind: an object that selects no pod, and whose status podwake
  never writes. A running twin soon writes that status.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from podwake.errors import ApiError, CallError
from podwake.kinds import times
from podwake.kinds.api_json import Json
from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.budget import BUDGET
from podwake.kinds.paths import path
from podwake.kinds.workload import REPLICATION_CONTROLLER
from podwake.kube.writable import WritableClient
from podwake.model.canary import CANARY
from podwake.runtime.writes.lease import CHECK_LASTS, Lease
from podwake.settings import Settings

log = structlog.get_logger()

_AFTER_TWIN = "after-twin"
_WAITS_AFTER_TWIN = 4
"""A twin that has been seen must stay quiet for this many times `twin_wait`."""
_TWIN = "the built-in controller is active"


class Gate:
    def __init__(
        self,
        api: WritableClient,
        settings: Settings,
        name: str,
        kinds: tuple[str, ...],
        clock: Callable[[], float],
    ) -> None:
        self.asked = name in settings.enforce
        self.installation = ""
        self._api = api
        self._clock = clock
        self._namespace = settings.own_namespace
        self._wait = settings.twin_wait
        self._kinds = kinds
        if name == "workflow" and settings.workflow_instance != "podwake":
            name += f"-{settings.workflow_instance.encode().hex() or 'none'}"
        self.lease = Lease(api, self._namespace, f"podwake-{name}", clock)
        self._why_closed = "starting"
        self._checked_at = 0.0
        self._twin_until = 0.0
        self._first_seen: dict[str, tuple[str, float]] = {}
        """By kind, the canary's UID and when this worker first saw it."""

    def closed(self) -> str:
        """Why the service may not write, or "" if it may."""
        if not self.asked:
            return "not told to enforce"
        now = self._clock()
        if now < self._twin_until:
            return _TWIN
        if not self._why_closed and now - self._checked_at > CHECK_LASTS:
            return "the API server does not answer"
        return self._why_closed

    def twin_wrote(self, at: float) -> None:
        """Close the gate, since the log shows that a canary had a status at that time."""
        at = min(at, self._clock())
        self._twin_until = max(self._twin_until, at + _WAITS_AFTER_TWIN * self._wait)

    async def run(self) -> None:
        reason = self.closed()
        try:
            while True:
                await self._check()
                before, reason = reason, self.closed()
                if reason and reason != before:
                    log.info("not enforcing", reason=reason)
                elif before and not reason:
                    log.info("enforcing")
                pause = min(1, self._wait / 10 if reason else self._wait / 3)
                waits = (at + self._wait - self._clock() for _, at in self._first_seen.values())
                await asyncio.sleep(min([pause, *(left + 0.002 for left in waits if left > 0)]))
        finally:
            with suppress(CallError, TimeoutError):
                await asyncio.wait_for(self.lease.release(self.installation), 1)

    async def _check(self) -> None:
        began = self._clock()
        if (step := self._checked_at - began) > 0:
            # The clock was set back. The canaries keep their age.
            self._first_seen = {k: (uid, at - step) for k, (uid, at) in self._first_seen.items()}
            self._checked_at = began
        holding = self.lease.hold(self.installation, began)
        try:
            if self._why_closed:
                self._why_closed = await holding or await self._look_for_twin(began)
            else:  # concurrently, so that a server slowed by our writes still answers in time
                reasons = await asyncio.gather(holding, self._look_for_twin(began))
                self._why_closed = reasons[0] or reasons[1]
            self._checked_at = began
        except CallError as error:
            # A conflict means that another worker made the same write first. After any other
            # error, the last good check stands until it expires.
            lost_race = isinstance(error, ApiError) and error.status == 409
            if not lost_race and began - self._checked_at > CHECK_LASTS:
                self._why_closed = str(error)

    async def _look_for_twin(self, now: float) -> str:
        reasons = await asyncio.gather(*(self._probe(kind, now) for kind in self._kinds))
        return _TWIN if _TWIN in reasons else max(reasons, default="")

    async def _probe(self, kind: str, now: float) -> str:
        canary = await self._read_canary(kind) or await self._create_canary(kind)
        meta = canary["metadata"]
        if self._first_seen.get(kind, ("", 0))[0] != meta["uid"]:
            self._first_seen[kind] = meta["uid"], self._clock()
        # creationTimestamp is rounded down to the second, and the server's clock may differ.
        age = now - min(self._first_seen[kind][1], times.parse(meta["creationTimestamp"]) + 2)
        if canary["status"].get("observedGeneration"):
            self._why_closed = _TWIN
            if age >= self._wait:
                # By default a ReplicationController would wait for the garbage collector.
                where = path(kind, self._namespace, CANARY)
                await self._api.delete(where, meta["uid"], propagationPolicy="Background")
                await self._create_canary(kind)
            return _TWIN
        if meta.get("labels", {}).get(CANARY_LABEL) == _AFTER_TWIN:
            return _TWIN if age < self._wait * _WAITS_AFTER_TWIN else ""
        return "checking for the built-in controller" if age < self._wait else ""

    async def _create_canary(self, kind: str) -> Json:
        label = _AFTER_TWIN if self._why_closed == _TWIN else "first"
        nobody = {CANARY_LABEL: "no-pod"}
        spec: Json = {"selector": {"matchLabels": nobody}}
        if kind != BUDGET:
            containers = [{"name": "never-runs", "image": "none"}]
            spec["replicas"] = 0
            spec["template"] = {"metadata": {"labels": nobody}, "spec": {"containers": containers}}
        if kind == REPLICATION_CONTROLLER:
            spec["selector"] = nobody
        meta = {"name": CANARY, "labels": {CANARY_LABEL: label}}
        return await self._api.post(path(kind, self._namespace), {"metadata": meta, "spec": spec})

    async def _read_canary(self, kind: str) -> Json | None:
        found = await self._api.find(path(kind, self._namespace, CANARY))
        return None if found is None else msgspec.json.decode(found, type=Json)
