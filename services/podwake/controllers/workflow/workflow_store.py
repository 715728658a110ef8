"""The Workflow object: read, advanced by the engine, and saved unless it has changed meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import structlog

from podwake.controllers.workflow.engine.advance import Plan, advance, end_in_error, is_completed
from podwake.controllers.workflow.engine.cluster_state import (
    ClusterState,
    ResourceNeeded,
    ResourceRef,
)
from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.paths import path, path_of
from podwake.kinds.workflow import Workflow
from podwake.runtime.loop.shard import Shard
from podwake.telemetry import describe

log = structlog.get_logger()

# A pass over a huge workflow must hold up neither the event loop nor the threads that commit.
_ENGINES = ThreadPoolExecutor(32, "workflow")


class WorkflowStore:
    def __init__(self, shard: Shard, workflow: Workflow) -> None:
        self.revision = 0
        """The latest that has been dealt with."""
        self.confirmed_at = 0.0
        """When the API server last showed that revision to be current."""
        self._shard = shard
        self._api = shard.context.api
        self._clock = shard.context.clock
        self._subject = workflow
        self._path = path_of(workflow)
        self._copy: Json | None = None

    def distrust(self) -> None:
        self._copy, self.revision = None, 0

    async def load(self, logged: int) -> Json | None:
        """The object, at `logged` or later, if it is still podwake's to run.

        A copy will do, because a write that rests on a stale one is refused.
        """
        if self._copy is None or logged > self.revision:
            self._adopt(await self._api.find(self._path))
            self.revision = max(self.revision, logged)
        return self._copy

    async def confirm(self) -> bool:
        """Whether the object is still as it was last seen."""
        known = self.revision
        self._adopt(await self._api.find(self._path))
        if self._copy is None or self.revision != known:
            self.distrust()
        return self._copy is not None

    async def advance(self, workflow: Json, cluster: ClusterState, now: float) -> Plan | None:
        """A plan that is saved, or None if someone else wrote first."""
        plan = await self._plan(workflow, cluster, now)
        try:
            return await self._save(plan)
        except ApiError as error:
            if error.status not in (400, 413, 422) and "too large" not in error.message:
                raise
            message = f"the API server refused the workflow's update: {error.message}"
            return await self._save(
                await _aside(lambda: end_in_error(workflow, cluster, now, message))
            )

    async def delete(self) -> None:
        """Unless it has changed, as it does when it is retried."""
        uid, revision = self._subject.uid, self.revision
        self.distrust()
        await self._shard.permit()
        preconditions = {"uid": uid, "resourceVersion": str(revision)}
        await self._api.delete(self._path, uid, preconditions=preconditions)

    async def _plan(self, workflow: Json, cluster: ClusterState, now: float) -> Plan:
        resources: dict[ResourceRef, Json | str | None] = {}
        cluster = replace(cluster, resources=resources)
        while True:
            try:
                return await _aside(lambda: advance(workflow, cluster, now))
            except ResourceNeeded as need:
                resources[need.ref] = await self._fetch(need.ref)
            except Exception as error:  # ending it is better than leaving it Running for ever
                where = describe(error)
                log.error("cannot evaluate a workflow", name=self._subject.name, error=where)
                break
        message = f"podwake cannot evaluate this workflow ({where}); please report it"
        return await _aside(lambda: end_in_error(workflow, cluster, now, message))

    async def _fetch(self, ref: ResourceRef) -> Json | str | None:
        if ref.name in ("", ".", ".."):
            return None
        namespace = "" if ref.kind.startswith("Cluster") else self._subject.namespace
        try:
            return await self._api.get(path(ref.kind, namespace, ref.name))
        except ApiError as error:
            if error.status in (400, 403):
                return error.message
            if error.status != 404:
                raise
        return None

    async def _save(self, plan: Plan) -> Plan | None:
        if plan.changed:
            await self._shard.permit()
            self.distrust()
            try:
                self._adopt(await self._api.request("PUT", self._path, plan.workflow))
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                return None
        if is_completed(plan.workflow):
            self._copy = None  # ended workflows can be many, and are seldom looked at again
        return plan

    def _adopt(self, found: bytes | None) -> None:
        self._copy, self.confirmed_at = None, self._clock()
        if found is None:
            return
        workflow = msgspec.json.decode(found)
        meta = workflow["metadata"]
        self.revision = int(meta["resourceVersion"])
        instance = meta.get("labels", {}).get(INSTANCE_LABEL, "")
        ours = instance == self._shard.context.settings.workflow_instance
        if ours and meta["uid"] == self._subject.uid and "deletionTimestamp" not in meta:
            self._copy = workflow


async def _aside(work: Callable[[], Plan]) -> Plan:
    return await asyncio.get_running_loop().run_in_executor(_ENGINES, work)
