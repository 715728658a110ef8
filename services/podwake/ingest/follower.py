"""Follows one kind: lists it, watches it, and repairs what a watch missed."""

import asyncio
import time

import structlog

from podwake import metrics
from podwake.errors import ApiError, CallError, PodwakeError, Unreachable
from podwake.ingest.periodic_list import Listing, PeriodicList, merge
from podwake.ingest.projector import Projector
from podwake.ingest.proof import SELECT_NOTHING, Reads, probe_path
from podwake.ingest.publisher import Publisher, Slot
from podwake.ingest.watches import Watches
from podwake.kinds.base import Object
from podwake.kinds.paths import path
from podwake.kinds.registry import KINDS
from podwake.kube.client import Client
from podwake.kube.denials import confirm_denial
from podwake.kube.watch import WatchEvent, identity_of, pages
from podwake.model.entries import Reason
from podwake.runtime.supervise import Pacer
from podwake.settings import Settings

log = structlog.get_logger()

_OVERDUE = 3.0
"""Once a proof is this late, the time at which a change is seen no longer says when it happened."""


class Follower:
    def __init__(self, kind: str, api: Client, publisher: Publisher, settings: Settings) -> None:
        self._kind = kind
        self._api = api
        self._publisher = publisher
        self._settings = settings
        self._path = path(kind)
        self._declared = KINDS[kind]
        self._projector = Projector(kind, publisher, settings)
        self._project = self._projector.project
        self._state = publisher.kinds[kind]
        self._slots = publisher.slots[kind]
        self._needs_list = publisher.needs_list
        self._reads = Reads(kind, api, self._state)
        self._watches = Watches(kind, publisher, self._reads, self.ingest, self._prove)
        self._periodic: PeriodicList | None = None
        self._periodic_not_before = 0.0
        self._checkpointed_at = 0.0
        self._debug = settings.log_level == "debug"
        self._published = metrics.CHANGES.labels(kind, "published")
        self._dropped = metrics.CHANGES.labels(kind, "dropped")

    async def run(self, allowed: set[str]) -> None:
        """`allowed` holds the kinds that this process has watched: a 403 on those is an outage."""
        structlog.contextvars.bind_contextvars(kind=self._kind)
        pacer = Pacer()
        try:
            while True:
                relisting = self._kind in self._needs_list
                try:
                    await confirm_denial(self._api, self._step_or_reset)
                    allowed.add(self._kind)
                    pacer.succeeded()
                except (ApiError, Unreachable) as error:
                    status = error.status if isinstance(error, ApiError) else 0
                    if status == 403 and not self._declared.required:
                        await self._forbidden()
                        continue
                    if status == 403 and self._kind not in allowed:
                        raise PodwakeError(str(error)) from None
                    if status in (404, 410):
                        self._needs_list.setdefault(self._kind, "EXPIRED")
                    # A first expiry is no outage; a list that keeps expiring is.
                    if status not in (404, 410) or relisting:
                        await pacer.failed(error)
        finally:
            self._end_periodic()
            await self._reads.reset()

    async def _step_or_reset(self) -> None:
        try:
            await self._step()
        except (ApiError, Unreachable):
            await self._reads.reset()
            raise

    async def _step(self) -> None:
        kind, needs_list = self._kind, self._needs_list
        if self._state.forbidden:
            await self._probe_permission()
        if kind in needs_list:
            await self._relist(needs_list[kind])
        if self._state.absent:
            await self._publisher.checkpoint(self._slots)
            await asyncio.sleep(min(self._settings.watch_time, 2))
            return
        read = await self._reads.next()
        self._publisher.clock_skew = read.connection.clock_skew
        if read.went_back and kind not in needs_list:
            # Relist every kind: a restored etcd may already have passed another kind's
            # resourceVersion, so that kind would not notice the restore.
            needs_list.update(dict.fromkeys(self._publisher.kinds, "RESTORED"))
        if kind in needs_list:
            return
        overdue = self._outdated or self._projector.needs_list
        due_at = 0 if overdue else self._state.listed_at + self._settings.relist_every
        if not self._periodic and time.time() > max(due_at, self._periodic_not_before):
            self._periodic = PeriodicList(self._list)
        await self._watches.follow(read, round(self._settings.watch_time))
        if self._periodic and self._periodic.task.done():
            await self._compare(self._periodic)
        await self._publisher.checkpoint(self._slots)

    @property
    def _outdated(self) -> bool:
        """Whether quiet objects still have the records of another version of the projection."""
        return self._state.projection != self._declared.version

    async def _forbidden(self) -> None:
        """Report that an optional kind may not be read, and wait before the next attempt."""
        state, now = self._state, time.time()
        self._end_periodic()
        if not state.forbidden:
            log.warning("not recording this kind", fix=self._declared.how_to_grant)
            state.forbidden = True
            state.since = max(state.proven_at, state.since + 0.001) if state.proven_at else now
            self._publisher.news.set()
        # Keep a snapshot of the last known objects within the topic's retention.
        held = [slot for slot in self._slots if slot.snapshot >= 0]
        if now > self._checkpointed_at + self._settings.relist_every:
            self._checkpointed_at = now
            for slot in held:
                slot.tail_from = None
        await self._publisher.checkpoint(held)
        await asyncio.sleep(2 * self._settings.watch_time)

    async def _probe_permission(self) -> None:
        """Raise a 403 unless get and watch are granted, so that a partial grant causes no lists."""
        watching = {"watch": "true", "timeoutSeconds": "1", **SELECT_NOTHING}
        for where, params in (probe_path(self._kind), None), (self._path, watching):
            try:
                await self._api.read(where, params)
            except ApiError as error:
                if error.status != 404:  # of the probe's name, or of a CRD that is not installed
                    raise

    def ingest(self, events: list[WatchEvent]) -> None:
        publisher, state, now = self._publisher, self._state, time.time()
        keeps_all = self._declared.keeps_every_revision
        overdue = now - state.proven_at > self._settings.watch_time + _OVERDUE
        delayed_since = state.proven_at if overdue else 0
        published = dropped = 0
        for event in events:
            obj = None if event.type == "BOOKMARK" else self._project(event.object)
            if obj is None:
                state.revision = identity_of(event.object)[1]
                continue
            state.revision = obj.revision
            slot = publisher.slot(obj)
            old = slot.objects.get(obj.uid)
            if obj.revision <= slot.floor:
                continue
            if self._periodic:
                self._periodic.watched.add(obj.uid)
            if slot.delayed_since != delayed_since:
                publisher.mark_delay(slot, delayed_since, now)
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

    async def _relist(self, reason: Reason) -> None:
        self._end_periodic()
        await self._reads.reset()
        state, began = self._state, time.time()
        was_absent, skew = state.absent, 0.0
        try:
            if state.proven_at and not was_absent:
                skew = await self._reads.clock_skew()
            revision, listed = await self._list()
        except ApiError as error:
            if error.status != 404 or not self._declared.may_be_absent:
                raise
            revision, listed = 0, {slot: {} for slot in self._slots}
        if revision or not was_absent or began > state.listed_at + self._settings.relist_every:
            # If the two clocks differ, the gap is widened so that it is true by either of them.
            since = 0 if was_absent else state.proven_at - (skew + 1 if skew > 0 else 0)
            until = time.time() + (1 - skew if skew < 0 else 0)
            reason = "CHECKPOINT" if was_absent and not revision else reason
            if since:
                log.warning("listed again; changes may have gone unseen", reason=reason.lower())
            for slot, objects in listed.items():
                slot.floor = 0
                await self._publisher.snapshot(slot, objects, reason, revision, since, until)
            metrics.LISTS.labels(self._kind, reason.lower()).inc()
            state.listed_at = began
        if self._outdated or not state.proven_at:
            state.projection, state.since = self._declared.version, time.time()
        state.revision, state.absent = revision, not revision
        del self._needs_list[self._kind]
        self._prove(began)
        if state.absent:
            self._needs_list[self._kind] = "FIRST"

    async def _list(self) -> Listing:
        listed: dict[Slot, dict[str, Object]] = {slot: {} for slot in self._slots}
        revision = 0
        async for revision, items in pages(self._api, self._path):  # noqa: B007
            for obj in filter(None, map(self._project, items)):
                listed[self._publisher.slot(obj)][obj.uid] = obj
        return revision, listed

    async def _compare(self, periodic: PeriodicList) -> None:
        """Check the log against a periodic list, once the watch has passed that list."""
        state = self._state
        try:
            (_, listed), listed_at = periodic.task.result()
        except CallError as error:
            log.warning("the periodic list failed, and will be tried again", error=str(error))
            self._periodic_not_before = time.time() + self._settings.relist_every / 12
            self._end_periodic()
            return
        if state.proven_at < listed_at:
            return
        widened = self._outdated and self._declared.filtered
        for slot, objects in listed.items():
            reason: Reason = "REPROJECTED" if self._outdated else "CHECKPOINT"
            since = 0.0
            if lost := merge(objects, slot.objects, periodic.watched, widened):
                log.warning("a list found changes that the watch had lost", count=lost)
                reason, since = "REPAIR", state.listed_at
            await self._publisher.snapshot(slot, objects, reason, state.revision, since)
        metrics.LISTS.labels(self._kind, "periodic").inc()
        if self._outdated:
            state.projection, state.since = self._declared.version, time.time()
        state.listed_at = listed_at
        self._end_periodic()

    def _end_periodic(self) -> None:
        if self._periodic:
            self._periodic.task.cancel()
        self._periodic = None

    def _prove(self, at: float) -> None:
        state = self._state
        if not at or self._kind in self._needs_list:
            return
        if state.forbidden:
            log.info("recording this kind, now that it is granted")
            state.forbidden, state.since = False, time.time()
        state.proven_at = max(state.proven_at, at)
        self._publisher.news.set()
