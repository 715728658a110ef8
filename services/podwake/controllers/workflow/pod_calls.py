"""The calls that a workflow makes about its pods."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import msgspec

from podwake.controllers.workflow.engine import limits, names, outputs
from podwake.controllers.workflow.engine.cluster_state import run_number
from podwake.controllers.workflow.launches import Launch, State
from podwake.errors import ApiError
from podwake.kinds.api_json import MERGE, Json
from podwake.kinds.paths import path, path_of
from podwake.kinds.pod import POD, Pod
from podwake.kinds.workflow import Workflow
from podwake.kube.watch import identity_of
from podwake.runtime.loop.shard import Shard
from podwake.runtime.loop.work_queue import backoff
from podwake.runtime.writes.pod_writes import AT_ONCE

T = TypeVar("T")

_LINES_AFTER_OUTPUTS = (100, 65536)
"""What a pipe still held of the other stream can follow the outputs in the log."""


async def each(
    items: Iterable[T],
    call: Callable[[T], Awaitable[None]],
    go_on: Callable[[], bool] = lambda: True,
) -> None:
    """Make a few calls at a time, for as long as `go_on` holds and none fails."""
    queue = list(items)[::-1]

    async def work() -> None:
        try:
            while queue and go_on():
                await call(queue.pop())
        finally:
            queue.clear()

    workers = (work() for _ in range(min(AT_ONCE, len(queue))))
    for result in await asyncio.gather(*workers, return_exceptions=True):
        if result is not None:
            raise result


class PodCalls:
    def __init__(self, shard: Shard, workflow: Workflow) -> None:
        self._shard = shard
        self._api = shard.context.api
        self._clock = shard.context.clock
        self._namespace = workflow.namespace
        self._owner = workflow.uid

    async def create(self, launch: Launch, run: int) -> None:
        try:
            async with self._shard.context.calls:
                await self._shard.permit()
                launch.move(State.UNSURE)
                launch.since = self._clock()
                made = await self._api.request(
                    "POST",
                    path(POD, self._namespace),
                    launch.manifest,
                    params={"fieldValidation": "Strict"},  # or a misspelt field would be dropped
                )
        except ApiError as error:
            told = error.message or str(error)
            if error.reason == "AlreadyExists":
                if not await self.look(launch, run):
                    return
                told = f"waiting for another pod named {launch.pod} to go"
            if not error.definite:
                launch.move(State.UNSURE, message=told)
            elif _passes(error):
                launch.refusals += 1
                launch.move(State.CLEAR, self._clock() + backoff(launch.refusals + 2, error), told)
            else:
                launch.move(State.FAILED, message=told)
        else:
            launch.move(State.PRESENT, self._clock())
            launch.uid, launch.message = identity_of(made)[0], ""

    async def look(self, launch: Launch, run: int) -> bool:
        """Find out whether the node has a pod now. Returns whether another pod has its name."""
        pod = await self._shard.pods.read(self._namespace, launch.pod)
        if pod and pod.owner_uid == self._owner and run_number(pod.labels) == run:
            launch.move(State.PRESENT, self._clock())
            launch.uid = pod.uid
            return False
        launch.move(State.ABSENT, self._clock())
        return pod is not None

    async def complete(self, pod: Pod) -> None:
        """Label a pod as dealt with. One still running is stopped, and stays for its logs."""
        patch: Json = {"metadata": {"uid": pod.uid, "labels": {names.COMPLETED: "true"}}}
        if not pod.terminal:
            patch["spec"] = {"activeDeadlineSeconds": 1}
        async with self._shard.context.calls:
            await self._shard.permit()
            try:
                await self._api.request("PATCH", path_of(pod), patch, content_type=MERGE)
            except ApiError as error:
                namesake = error.status in (409, 422) and "uid" in error.message.lower()
                if error.status != 404 and not namesake:
                    raise

    async def status(self, pod: Pod) -> Json:
        found = await self._api.find(path_of(pod))
        live = msgspec.json.decode(found) if found else None
        return live["status"] if live and live["metadata"]["uid"] == pod.uid else {}

    async def log(self, pod: Pod) -> bytes:
        """The end of the log, with the outputs if they are there."""
        for slack in _LINES_AFTER_OUTPUTS:
            params: dict[str, str | int] = {
                "container": names.MAIN,
                "tailLines": outputs.lines_in_log(pod.outputs) + slack,
                "limitBytes": limits.WORKING_BYTES,
            }
            log = await self._api.read(path_of(pod, "log"), params=params)
            if outputs.find_in_log(pod.outputs, log) is not None:
                break
        return log


def _passes(error: ApiError) -> bool:
    """Whether the same call may well succeed later."""
    if error.status == 403:
        # A new namespace has no service account, and a new quota no status, for a moment.
        causes = ("exceeded quota", "status unknown for quota", 'serviceaccount "default" not')
        return any(cause in error.message for cause in causes)
    return error.status in (401, 409, 429)
