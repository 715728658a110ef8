"""The Lease by which one installation keeps others from enforcing a service."""

from collections.abc import Callable

import msgspec

from podwake.kinds import times
from podwake.kinds.api_json import MERGE, Json
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from podwake.model.clock import in_future

_SECONDS = 15
_RENEW_BELOW = 10
CHECK_LASTS = 8.0
"""A check keeps the gate open this long, which is less than the Lease has left after one."""
_RELEASED_SECONDS = 9
"""A worker that stops shortens the Lease to this. It must outlast the latest check of any other
worker of this installation, which may be unable to renew the Lease and still be writing."""


class Lease:
    """All of an installation's workers share it, with the installation as its holder."""

    def __init__(
        self, api: WritableClient, namespace: str, name: str, clock: Callable[[], float]
    ) -> None:
        self.name = name
        self._api = api
        self._namespace = namespace
        self._clock = clock
        self._seen = "", 0.0
        """Its revision, and when this worker first saw that."""

    async def hold(self, holder: str, now: float) -> str:
        """Take or renew it if that is due, and return ""; or return why `holder` cannot have it."""
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": _SECONDS,
            "renewTime": times.micro_stamp(now),
        }
        lease = await self._read()
        if lease is None:
            body = {"metadata": {"name": self.name}, "spec": spec}
            await self._api.post(path("Lease", self._namespace), body)
            return ""
        held = lease["spec"]
        renewed = times.parse(held["renewTime"]) if "renewTime" in held else 0
        ours = held.get("holderIdentity") == holder
        if in_future(renewed, now) and ours:
            # Some clock is wrong. Change the Lease at every check, so that rivals see it in use,
            # and do not move its time back, since the wrong clock may be this one.
            await self._patch(lease, spec | {"renewTime": times.micro_stamp(renewed + 0.001)})
            return ""
        left = self._runs_from(lease, renewed, now) + held.get("leaseDurationSeconds", 0) - now
        if not ours and left > 0:
            return f"another installation holds the Lease {self._namespace}/{self.name}"
        if left < _RENEW_BELOW:
            await self._patch(lease, spec)
        return ""

    async def release(self, holder: str) -> None:
        lease = await self._read()
        if lease and lease["spec"].get("holderIdentity") == holder:
            now = times.micro_stamp(self._clock())
            await self._patch(lease, {"leaseDurationSeconds": _RELEASED_SECONDS, "renewTime": now})

    def _runs_from(self, lease: Json, renewed: float, now: float) -> float:
        """Its time of renewal or, if that is in the future, when this worker first saw it so."""
        revision = lease["metadata"]["resourceVersion"]
        if self._seen[0] != revision or in_future(self._seen[1], now):
            self._seen = revision, self._clock()
        return self._seen[1] if in_future(renewed, now) else renewed

    async def _read(self) -> Json | None:
        found = await self._api.find(path("Lease", self._namespace, self.name))
        return None if found is None else msgspec.json.decode(found, type=Json)

    async def _patch(self, lease: Json, spec: Json) -> None:
        body = {"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}
        await self._api.patch(path("Lease", self._namespace, self.name), body, MERGE)
