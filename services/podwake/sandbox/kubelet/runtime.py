"""What runs a pod's containers, and the default runtime, which only simulates them."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from aiohttp import web

from podwake.kinds.api_json import Json
from podwake.kube.writable import WritableClient

RUN_SECONDS = "sandbox.podwake.io/run-seconds"
STOP_SECONDS = "sandbox.podwake.io/stop-seconds"
EXIT_CODE = "sandbox.podwake.io/exit-code"
STOP_CODE = "sandbox.podwake.io/stop-code"
READY = "sandbox.podwake.io/ready"

MISCONFIGURED = "CreateContainerConfigError"

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Exit:
    code: int
    message: str = ""
    reason: str = ""


class CannotStart(Exception):
    """A container cannot be started. It waits with this reason, and is tried again."""

    def __init__(self, reason: str, message: str) -> None:
        self.reason = reason
        self.message = message


def annotation(pod: Json, spec: Json, key: str) -> str:
    """The annotation `key.CONTAINER`, or else `key`, which init containers do not inherit."""
    annotations: dict[str, str] = pod["metadata"].get("annotations", {})
    inherited = "" if spec in pod["spec"].get("initContainers", ()) else annotations.get(key, "")
    return annotations.get(f"{key}.{spec['name']}", inherited)


def number(pod: Json, spec: Json, key: str, default: _Number) -> _Number:
    try:
        return type(default)(annotation(pod, spec, key) or default)
    except ValueError as error:
        raise CannotStart(MISCONFIGURED, f"{key} is not a number: {error}") from None


class Container(Protocol):
    def terminate(self) -> None: ...
    def kill(self) -> None: ...


class Runtime(Protocol):
    async def start(
        self, client: WritableClient, pod: Json, spec: Json, exited: Callable[[Exit], None]
    ) -> Container:
        """Start the container `spec`, and call `exited` once when it ends."""

    async def remove(self, pod: Json) -> None:
        """Clear up after a pod whose containers have all ended or been killed."""

    async def logs(self, request: web.Request) -> web.StreamResponse:
        """Answer `kubectl logs`."""


@dataclass(frozen=True)
class Simulated:
    """Runs nothing. A pod's annotations override these times, and give its exit code."""

    run_seconds: float = 0.2
    """For pods that are meant to finish. Other pods run until they are stopped."""
    stop_seconds: float = 0

    async def start(
        self, client: WritableClient, pod: Json, spec: Json, exited: Callable[[Exit], None]
    ) -> Container:
        init = spec in pod["spec"].get("initContainers", ())
        endless = (spec if init else pod["spec"]).get("restartPolicy") == "Always"
        run_seconds = math.inf if endless else 0 if init else self.run_seconds
        return _SimulatedContainer(
            exited,
            number(pod, spec, RUN_SECONDS, float(run_seconds)),
            number(pod, spec, EXIT_CODE, 0),
            number(pod, spec, STOP_SECONDS, float(self.stop_seconds)),
            number(pod, spec, STOP_CODE, 0 if endless else 143),
        )

    async def remove(self, pod: Json) -> None:
        """A simulated pod leaves nothing to remove."""

    async def logs(self, request: web.Request) -> web.StreamResponse:
        """A simulated container prints nothing."""
        return web.Response()


class _SimulatedContainer:
    def __init__(
        self, exited: Callable[[Exit], None], run: float, code: int, stop: float, stop_code: int
    ) -> None:
        self._exited = exited
        self._on_terminate = stop, stop_code
        self._timer: asyncio.TimerHandle | None = None
        self._end_in(run, code)

    def terminate(self) -> None:
        self._end_in(*self._on_terminate)

    def kill(self) -> None:
        self._end_in(0, 137)

    def _end_in(self, seconds: float, code: int) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() + seconds < (self._timer.when() if self._timer else math.inf):
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(seconds, self._exited, Exit(code))
