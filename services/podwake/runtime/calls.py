"""Makes a service's calls to the API server: waits out throttling, and keeps track of failures."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Literal, TypeVar

from prometheus_client import Counter

from podwake.errors import ApiError, CallError
from podwake.kube.client import Client
from podwake.kube.denials import confirm_denial
from podwake.runtime.backoff import MAX_BACKOFF, backoff
from podwake.runtime.effects import Withheld

T = TypeVar("T")

_FAILED = Counter(
    "podwake_failed_calls", "Calls to the API server that failed.", ["service", "call", "status"]
)
_DENIAL_LASTS = 3 * MAX_BACKOFF
"""A write that is still needed is tried again well within this time."""


def brief(error: Exception) -> str:
    """An error in a few words that name no object."""
    return f"{error.status} {error.reason}" if isinstance(error, ApiError) else type(error).__name__


class Calls:
    def __init__(self, service: str, api: Client, clock: Callable[[], float]) -> None:
        self._api = api
        self._service = service
        self.clock = clock
        self._denial = ""
        self._denied_at = 0.0

    def denial(self) -> str:
        """Why writes are failing, if that is for podwake's credentials or roles.

        Other refusals are left out: a tenant can cause them at will, with a quota for example.
        """
        return self._denial if self.clock() < self._denied_at + _DENIAL_LASTS else ""

    async def make(
        self, kind: Literal["read", "write"], call: Callable[[], Awaitable[T]], deadline: float
    ) -> T:
        """A call that is answered 429 has had no effect, so is repeated until the deadline."""
        attempts = count(1)
        while True:
            try:
                return await confirm_denial(self._api, call)
            except Withheld:
                raise
            except ApiError as error:
                _FAILED.labels(self._service, kind, error.status).inc()
                if kind == "write" and (error.status == 401 or error.denied_by_rbac):
                    self._denial = f"writes fail ({brief(error)}): check credentials and roles"
                    self._denied_at = self.clock()
                pause = backoff(next(attempts), error.retry_after)
                if error.status != 429 or self.clock() + pause > deadline:
                    raise
            except CallError:
                _FAILED.labels(self._service, kind, "none").inc()
                raise
            await asyncio.sleep(pause)
