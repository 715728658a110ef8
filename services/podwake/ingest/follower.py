"""Follows one kind: lists it, watches it, and mends what a watch missed."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import structlog

from podwake import metrics
from podwake.errors import ApiError, CallError, PodwakeError, Unreachable
from podwake.ingest.publisher import Publisher, Slot
from podwake.kinds.base import Object
from podwake.kinds.budget import BUDGET, project_budget
from podwake.kinds.event import EVENT, project_event
from podwake.kinds.node import NODE, project_node
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, project_pod
from podwake.kinds.projection import Data
from podwake.kinds.workflow import WORKFLOW, project_workflow
from podwake.kinds.workload import (
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    WORKLOAD_KINDS,
    project_workload,
)
from podwake.kube.client import Client
from podwake.kube.watch import WatchEvent, identity_of, pages, watch
from podwake.model.entries import Reason
from podwake.runtime.supervise import Pacer
from podwake.settings import Settings

log = structlog.get_logger()

Projection = Callable[[Data], Object | None]
Listing = tuple[int, dict[Slot, dict[str, Object]]]

_WRITTEN_BY_REVISION = (
    BUDGET,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    WORKFLOW,
)
_IN_FLIGHT = 1.0
"""A change made this shortly before a watch ends may not have been sent in it."""
_BURST = 4
_SPACING = 0.008
"""After a burst, a watch is read at this spacing: each read costs every reader a fetch."""


def projection(kind: str, settings: Settings) -> Projection:
    if kind in WORKLOAD_KINDS:
        return partial(project_workload, kind)
    plain: dict[str, Projection] = {
        POD: partial(project_pod, instance=settings.workflow_instance),
        NODE: project_node,
        BUDGET: project_budget,
        WORKFLOW: project_workflow,
        EVENT: project_event,
    }
    return plain[kind]


def probe_path(kind: str) -> str:
    return path(kind, "" if kind == NODE else "default", "podwake-probe")


class Follower:
    def __init__(self, kind: str, api: Client, publisher: Publisher, settings: Settings) -> None:
        self._kind = kind
        self._api = api
        self._publisher = publisher
        self._settings = settings
        self._path = path(kind)
        self._project = projection(kind, settings)
        self._state = publisher.kinds[kind]
        self._slots = publisher.slots[kind]
        self._needs_list = publisher.needs_list
        self._touched: set[str] | None = None
        """The UIDs that the watch has reported since a periodic list began."""
        self._audit: asyncio.Task[tuple[Listing, float]] | None = None
        self._audit_not_before = 0.0
        self._debug = settings.log_level == "debug"
        self._published = metrics.CHANGES.labels(kind, "published")
        self._dropped = metrics.CHANGES.labels(kind, "dropped")

    async def run(self, allowed: set[str]) -> None:
        """`allowed` holds the kinds that this process has watched, so knows that it may."""
        structlog.contextvars.bind_contextvars(kind=self._kind)
        pacer = Pacer()
        unbroken = False
        try:
            while True:
                relisting = not unbroken and self._kind in self._needs_list
                try:
                    unbroken = await self._step(unbroken)
                    allowed.add(self._kind)
                    pacer.succeeded()
                except (ApiError, Unreachable) as error:
                    status = error.status if isinstance(error, ApiError) else 0
                    if status == 403 and self._kind not in allowed:
                        raise PodwakeError(str(error)) from None
                    if status in (404, 410):
                        self._needs_list.setdefault(self._kind, "EXPIRED")
                    # A first expiry is no outage; a list that keeps expiring is.
                    if status not in (404, 410) or relisting:
                        await pacer.failed(error)
                    unbroken = False
        finally:
            self._end_audit()

    async def _step(self, unbroken: bool) -> bool:
        """Return whether the next watch follows on without a break."""
        kind, needs_list = self._kind, self._needs_list
        if (
            not unbroken
            and kind not in needs_list
            and await self._went_back()
            and kind not in needs_list
        ):
            # The server may since have overtaken another kind's revision, hiding it from that one.
            needs_list.update(dict.fromkeys(self._publisher.kinds, "RESTORED"))
        if kind in needs_list:
            await self._relist(needs_list[kind])
        if self._state.absent:
            await self._publisher.checkpoint(self._slots)
            await asyncio.sleep(min(self._settings.watch_time, 2))
            return True
        audit_at = max(self._state.listed_at + self._settings.relist_every, self._audit_not_before)
        if not self._audit and time.time() > audit_at:
            self._touched = set()
            self._audit = asyncio.create_task(self._timed_list())
        # After a break a short watch proves freshness sooner.
        whole = await self._watch(round(self._settings.watch_time) if unbroken else 1)
        if self._audit and self._audit.done():
            await self._compare(self._audit)
        await self._publisher.checkpoint(self._slots)
        return whole

    async def _watch(self, seconds: int) -> bool:
        """Return whether it ran its full time."""
        began, revision, next_at, held_up = time.time(), self._state.revision, 0.0, 0.0
        async for events in watch(self._api, self._path, revision, seconds):
            read_at = time.monotonic()
            next_at = max(next_at, read_at - _BURST * _SPACING) + _SPACING
            self.ingest(events)
            await self._publisher.writer.room()
            held_up = max(held_up, time.monotonic() - read_at)
            if (early := next_at - time.monotonic()) > 0:
                await asyncio.sleep(early)
        took = time.time() - began
        if took < seconds - 0.1:
            if self._state.revision == revision:
                raise Unreachable(f"the API server ended the watch on {self._path} early")
            return False  # in a burst, a busy server drops its watchers
        # A watch that was read late may have been cut off with events still unsent.
        late = took >= seconds + _IN_FLIGHT or held_up > _IN_FLIGHT / 2
        if not late and self._kind not in self._needs_list:
            self._prove(began + seconds - _IN_FLIGHT)
        return True

    def ingest(self, events: list[WatchEvent]) -> None:
        publisher, state, now = self._publisher, self._state, time.time()
        keeps_all = self._kind in _WRITTEN_BY_REVISION
        published = dropped = 0
        for event in events:
            obj = None if event.type == "BOOKMARK" else self._project(event.object)
            if obj is None:
                state.revision = identity_of(event.object)[1]
                continue
            state.revision = obj.revision
            if self._touched is not None:
                self._touched.add(obj.uid)
            slot = publisher.slot(obj)
            old = slot.objects.get(obj.uid)
            if obj.revision <= slot.floor:
                continue
            if event.type == "DELETED":
                if old is None:
                    continue
                publisher.publish(slot, obj, "DELETED", now)
            elif old is None or keeps_all or not old.same_state(obj):
                publisher.publish(slot, obj, "CHANGED", now)
            else:
                dropped += 1
                if self._debug:
                    log.debug("dropped a no-op update", namespace=obj.namespace, name=obj.name)
                continue
            published += 1
        self._published.inc(published)
        self._dropped.inc(dropped)

    async def _went_back(self) -> bool:
        """Whether the server's revision is below ours. A watch would just stay silent."""
        try:
            at_least = {"resourceVersion": self._state.revision}
            await self._api.read(probe_path(self._kind), params=at_least)
        except ApiError as error:
            if "ResourceVersionTooLarge" in error.causes:  # or its cache is merely behind
                page = await self._api.read(self._path, params={"limit": 1})
                return identity_of(page)[1] < self._state.revision
            if error.status != 404:
                raise
        return False

    async def _relist(self, reason: Reason) -> None:
        self._end_audit()
        state, began = self._state, time.time()
        was_absent = state.absent
        try:
            revision, listed = await self._list()
        except ApiError as error:
            if error.status != 404 or self._kind != WORKFLOW:
                raise
            revision, listed = 0, {slot: {} for slot in self._slots}
        if revision or not was_absent or began > state.listed_at + self._settings.relist_every:
            since = 0 if was_absent else state.proven_at
            reason = "CHECKPOINT" if was_absent and not revision else reason
            if since:
                log.warning("listed again; changes may have gone unseen", reason=reason.lower())
            for slot, objects in listed.items():
                slot.floor = 0
                await self._publisher.snapshot(slot, objects, reason, revision, since)
            metrics.LISTS.labels(self._kind, reason.lower()).inc()
            state.listed_at = began
        state.revision, state.absent = revision, not revision
        del self._needs_list[self._kind]
        if state.absent:
            self._needs_list[self._kind] = "FIRST"
        self._prove(began)

    async def _list(self) -> Listing:
        listed: dict[Slot, dict[str, Object]] = {slot: {} for slot in self._slots}
        revision = 0
        async for revision, items in pages(self._api, self._path):  # noqa: B007
            for obj in filter(None, map(self._project, items)):
                listed[self._publisher.slot(obj)][obj.uid] = obj
        return revision, listed

    async def _timed_list(self) -> tuple[Listing, float]:
        return await self._list(), time.time()

    async def _compare(self, audit: asyncio.Task[tuple[Listing, float]]) -> None:
        """Check the log against a periodic list, once the watch has passed that list.

        The watch goes on meanwhile, so a difference in an object that it has not reported since
        the list began is a change that it lost.
        """
        try:
            (_, listed), listed_at = audit.result()
        except CallError as error:
            log.warning("the periodic list failed, and will be tried again", error=str(error))
            self._audit_not_before = time.time() + self._settings.relist_every / 12
            self._end_audit()
            return
        if self._state.proven_at < listed_at:
            return
        assert self._touched is not None
        for slot, objects in listed.items():
            lost = _mend(objects, slot.objects, self._touched)
            if lost:
                log.warning("a list found changes that the watch had lost", count=lost)
            reason: Reason = "REPAIR" if lost else "CHECKPOINT"
            since = self._state.listed_at if lost else 0
            await self._publisher.snapshot(slot, objects, reason, self._state.revision, since)
        metrics.LISTS.labels(self._kind, "periodic").inc()
        self._state.listed_at = listed_at
        self._end_audit()

    def _end_audit(self) -> None:
        if self._audit:
            self._audit.cancel()
        self._audit = self._touched = None

    def _prove(self, at: float) -> None:
        self._state.proven_at = max(self._state.proven_at, at)
        self._publisher.news.set()


def _mend(listed: dict[str, Object], held: dict[str, Object], touched: set[str]) -> int:
    """Bring a list up to date with the watch, and count what only the list knew."""
    lost = 0
    for uid in listed.keys() | held.keys():
        ours, theirs = held.get(uid), listed.get(uid)
        if uid not in touched and not (ours and theirs and ours.same_state(theirs)):
            lost += 1
        elif ours:
            listed[uid] = ours
        else:
            del listed[uid]
    return lost
