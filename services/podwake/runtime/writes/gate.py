"""Never two writers: opens only while no twin and no other installation is at work."""

import asyncio
import time
from contextlib import suppress

import msgspec
import structlog

from podwake.errors import ApiError, CallError
from podwake.kinds import times
from podwake.kinds.api_json import MERGE, Json
from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.budget import BUDGET
from podwake.kinds.paths import path
from podwake.kinds.workload import REPLICATION_CONTROLLER
from podwake.kube.writable import WritableClient
from podwake.settings import Settings

log = structlog.get_logger()

CANARY = "podwake-canary"

_LEASE = 15
_RENEW_BELOW = 10
_RELEASED_LEASE = 3
"""Long enough for another worker of this installation to renew it."""
_CHECK_LASTS = 8.0
_AFTER_TWIN = "after-twin"
_PATIENCE = 4
"""A twin that has been seen must stay quiet for this many times `twin_wait`."""
_TWIN = "the built-in controller is active"


class Gate:
    """A canary is an empty object whose status podwake never writes. A twin soon would."""

    def __init__(
        self, api: WritableClient, settings: Settings, name: str, kinds: tuple[str, ...]
    ) -> None:
        self.asked = name in settings.enforce
        self.installation = ""
        self._api = api
        self._namespace = settings.own_namespace
        self._wait = settings.twin_wait
        self._kinds = kinds
        self._lease = f"podwake-{name}"
        if name == "workflow" and settings.workflow_instance != "podwake":
            self._lease += f"-{settings.workflow_instance.encode().hex() or 'none'}"
        self._note = "starting"
        self._checked_at = 0.0
        self._twin_until = 0.0
        self._first_seen: dict[str, tuple[str, float]] = {}

    def closed(self) -> str:
        """Why the service may not write, if so."""
        if not self.asked:
            return "not told to enforce"
        now = time.time()
        if now < self._twin_until:
            return _TWIN
        if not self._note and now - self._checked_at > _CHECK_LASTS:
            return "the API server does not answer"
        return self._note

    def twin_wrote(self, at: float) -> None:
        self._twin_until = max(self._twin_until, at + _PATIENCE * self._wait)

    async def run(self) -> None:
        told = self.closed()
        try:
            while True:
                await self._check()
                if told != (told := self.closed()):
                    log.info("not enforcing", reason=told) if told else log.info("enforcing")
                pause = min(1, self._wait / 10 if told else self._wait / 3)
                ripe_in = (at + self._wait - time.time() for _, at in self._first_seen.values())
                await asyncio.sleep(min([pause, *(left + 0.002 for left in ripe_in if left > 0)]))
        finally:
            with suppress(CallError, TimeoutError):
                await asyncio.wait_for(self._release(), 1)

    async def _check(self) -> None:
        began = time.time()
        try:
            if self._note:
                self._note = await self._hold_lease(began) or await self._look_for_twin(began)
            else:  # side by side, or a server slowed by our own writes would close the gate
                notes = await asyncio.gather(self._hold_lease(began), self._look_for_twin(began))
                self._note = notes[0] or notes[1]
            self._checked_at = began
        except CallError as error:
            # A conflict is another worker doing the same; a brief outage changes nothing.
            lost_race = isinstance(error, ApiError) and error.status == 409
            if not lost_race and began - self._checked_at > _CHECK_LASTS:
                self._note = str(error)

    async def _hold_lease(self, now: float) -> str:
        spec = {
            "holderIdentity": self.installation,
            "leaseDurationSeconds": _LEASE,
            "renewTime": times.micro_stamp(now),
        }
        lease = await self._read("Lease", self._lease)
        if lease is None:
            body = {"metadata": {"name": self._lease}, "spec": spec}
            await self._api.post(path("Lease", self._namespace), body)
            return ""
        held = lease["spec"]
        renewed = times.parse(held["renewTime"]) if "renewTime" in held else 0
        left = renewed + held.get("leaseDurationSeconds", 0) - now
        ours = held.get("holderIdentity") == self.installation
        if not ours and left > 0:
            return f"another installation holds the Lease {self._namespace}/{self._lease}"
        if left < _RENEW_BELOW:
            await self._patch_lease(lease, spec)
        return ""

    async def _release(self) -> None:
        lease = await self._read("Lease", self._lease)
        if lease and lease["spec"].get("holderIdentity") == self.installation:
            now = times.micro_stamp(time.time())
            await self._patch_lease(
                lease, {"leaseDurationSeconds": _RELEASED_LEASE, "renewTime": now}
            )

    async def _patch_lease(self, lease: Json, spec: Json) -> None:
        body = {"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}
        await self._api.patch(path("Lease", self._namespace, self._lease), body, MERGE)

    async def _look_for_twin(self, now: float) -> str:
        notes = await asyncio.gather(*(self._probe(kind, now) for kind in self._kinds))
        return _TWIN if _TWIN in notes else max(notes, default="")

    async def _probe(self, kind: str, now: float) -> str:
        canary = await self._read(kind, CANARY) or await self._plant(kind)
        meta = canary["metadata"]
        if self._first_seen.get(kind, ("", 0))[0] != meta["uid"]:
            self._first_seen[kind] = meta["uid"], time.time()
        # The server's stamp is cut to the second, and its clock is not ours.
        age = now - min(self._first_seen[kind][1], times.parse(meta["creationTimestamp"]) + 2)
        if canary["status"].get("observedGeneration"):
            self._note = _TWIN
            if age >= self._wait:
                # By default a ReplicationController would wait for the garbage collector.
                where = path(kind, self._namespace, CANARY)
                await self._api.delete(where, meta["uid"], propagationPolicy="Background")
                await self._plant(kind)
            return _TWIN
        if meta.get("labels", {}).get(CANARY_LABEL) == _AFTER_TWIN:
            return _TWIN if age < self._wait * _PATIENCE else ""
        return "checking for the built-in controller" if age < self._wait else ""

    async def _plant(self, kind: str) -> Json:
        label = _AFTER_TWIN if self._note == _TWIN else "first"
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

    async def _read(self, kind: str, name: str) -> Json | None:
        found = await self._api.find(path(kind, self._namespace, name))
        return None if found is None else msgspec.json.decode(found, type=Json)
