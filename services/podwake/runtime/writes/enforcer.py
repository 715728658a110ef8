"""A worker's connection to the API server. It can write only if the service is told to enforce."""

import time
from collections.abc import Callable, Coroutine
from typing import Any

from podwake.kinds.base import Object
from podwake.kube.client import Client
from podwake.kube.writable import WritableClient
from podwake.runtime.api import Service
from podwake.runtime.calls import Calls
from podwake.runtime.fair import FairSlots
from podwake.runtime.writes import permissions
from podwake.runtime.writes.events import Recorder
from podwake.runtime.writes.fail_safe import FailSafeLoop, Freshness
from podwake.runtime.writes.gate import Gate
from podwake.runtime.writes.permit import Owner, Permit
from podwake.runtime.writes.writer import Writer
from podwake.settings import Settings

_CALLS = 128


class Enforcer:
    """Open `reader` with `async with` before using anything else."""

    def __init__(
        self,
        service: Service[Any],
        settings: Settings,
        api: WritableClient | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        source = settings.kubeconfig or None, settings.context or None
        self._api = api or WritableClient(*source)
        self._service = service
        self.gate = Gate(self._api, settings, service.name, service.canaries, clock)
        # While observing, the writable client is never opened, so it can send nothing.
        self.reader: Client = self._api if self.gate.asked else Client(*source)
        self._slots = FairSlots(_CALLS, reserve=_CALLS)
        self.calls = Calls(service.name, self.reader, clock)
        self._fail_safe = service.fail_safe and FailSafeLoop(
            service.fail_safe, self._api, self.calls, self.gate, settings.stale_after
        )
        self.events = Recorder(self._api)

    async def check_permissions(self) -> None:
        purpose = f"enforcing {self._service.name}"
        await permissions.require(self._api, purpose, self._service.permissions)

    def background(self, freshness: Freshness) -> list[Coroutine[Any, Any, None]]:
        """What must run for as long as the worker is told to enforce."""
        work = [self.gate.run(), self.events.run()]
        if self._fail_safe:
            work.append(self._fail_safe.run(freshness))
        return work

    def problem(self) -> str:
        """Why writes that should be made are failing, or "". It names no object."""
        return (self._fail_safe and self._fail_safe.failure) or self.calls.denial()

    async def make_safe(self, subject: Object) -> None:
        if self._fail_safe:
            await self._fail_safe.apply_to(subject)

    def writer(self, owner: Owner, clock: Callable[[], float]) -> Writer:
        return Writer(Permit(self._api, self._slots, self.calls, owner, clock))
