"""One owned partition: its view, its controller, and whether it may write."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import TypeVar

import msgspec
import structlog

from podwake import metrics
from podwake.kinds.base import Object, Selecting
from podwake.kinds.pod import POD
from podwake.kinds.registry import TYPES
from podwake.model.canary import is_canary
from podwake.model.entries import TOPIC_OF, Marker, Stream, Unreadable
from podwake.model.intents import Intent, Intents, State
from podwake.model.view import Change, View
from podwake.runtime.effects import Decision, Event, Forget, Keep, Note, Put
from podwake.runtime.loop.context import Context
from podwake.runtime.loop.cursor import Cursor
from podwake.runtime.loop.journal import Journal
from podwake.runtime.loop.reconciler import Reconciler
from podwake.runtime.loop.set_aside import SetAside
from podwake.runtime.loop.work_queue import WorkQueue
from podwake.store import tables
from podwake.store.bulk import Row
from podwake.store.ownership import StoredPartition

log = structlog.get_logger()

S = TypeVar("S", bound=Selecting)

OWNERSHIP_LASTS = 3.0
"""How long a commit proves ownership. It is half the consumer group's session timeout, so no
successor can have started within it."""

_INTENT_COLUMNS = ("key", "verb", "namespace", "name", "uid", "at")


class Shard:
    """To its controller it is a `Partition` and an `Output`, and to its writer an `Owner`."""

    def __init__(
        self, context: Context, stored: StoredPartition, hurry: Callable[[], None]
    ) -> None:
        self.context = context
        self.settings = context.settings
        self.nodes = context.nodes
        self.told_to_enforce = context.gate.asked
        self.partition = stored.partition
        self.token = stored.token
        self.view = View()
        self.cursor = Cursor(stored, context.log_id, self.view)
        self.journal = Journal(context.service.name, stored.partition, hurry)
        self.intents = Intents(self.view, self._intent_ended)
        for row in stored.rows[tables.intents]:
            self.intents.add(Intent(**{c: row[c] for c in _INTENT_COLUMNS}, state=State.UNSURE))
        self.gone: dict[str, Object] = {
            row["uid"]: msgspec.convert(row["state"], TYPES[row["kind"]])
            for row in stored.rows[tables.tombstones]
        }
        self.ready = False
        """Whether the view has reached where the log ended when the partition was taken."""
        self.commits = 0
        self.confirmed_at = self._taken_at = context.clock()
        """When the latest commit began that found the token good."""
        self._restored_at = self._proven_at = 0.0
        self._decided_as: tuple[bool, bool] | None = None
        """The values of `enforcing` and `knows_its_writes` when every key was last marked."""
        self.aside = SetAside(self)
        self._reconciler = Reconciler(self, stored)
        self.queue = WorkQueue(
            context.clock, self._reconciler.decide, self._reconciler.act, self.namespace_of
        )
        self.writer = context.enforcer.writer(self, context.clock)
        self.controller = context.service.controller(self)

    # As a `Partition`.

    @property
    def fresh_at(self) -> float:
        return self.cursor.fresh_at

    @property
    def enforcing(self) -> bool:
        return not self.why_not_enforcing()

    @property
    def knows_its_writes(self) -> bool:
        """With no stored position the intents may be lost too, so the log must first pass them."""
        return self.cursor.continuous or self.fresh_at >= self._taken_at

    def why_not_enforcing(self) -> str:
        if closed := self.context.gate.closed():
            return closed
        if not self.ready:
            return "catching up"
        if self.context.clock() - self.fresh_at > self.settings.stale_after:
            return "the log is stale"
        if self.fresh_at < self._restored_at:  # some kinds may still show what the restore undid
            return "etcd was restored"
        return ""

    def intents_of(self, key: str) -> Collection[Intent]:
        return self.intents.of(key)

    def latest(self, logged: S) -> S:
        return self.writer.statuses.latest(logged)

    def blind_until(self, kind: str) -> float:
        return self.cursor.blind_until[TOPIC_OF[kind]]

    def is_new(self, change: Change) -> bool:
        return change.offset >= self.cursor.handled[TOPIC_OF[change.new.kind]]

    # As an `Output`.

    def mark(self, keys: Iterable[str]) -> None:
        self.queue.mark_all(keys)

    def note(self, note: Note) -> None:
        match note:
            case Decision():
                self.draft(note)()
            case Event() if self.enforcing:
                self.context.enforcer.events.emit(note)
            case Keep(deleted):
                self.gone[deleted.uid] = deleted
                row = {"uid": deleted.uid, "kind": deleted.kind, "state": deleted}
                self.journal.put(tables.tombstones, row)
            case Forget(uid) if uid in self.gone:
                self.controller.forgotten(self.gone.pop(uid))
                self.journal.delete(tables.tombstones, {"uid": uid})
            case Put():
                self.journal.put(tables.metadata.tables[note.table], dict(note.row))

    # As an `Owner`.

    def may_write(self, key: str) -> bool:
        return self.enforcing and not self.aside.why(key)

    def namespace_of(self, key: str) -> str:
        return subject.namespace if (subject := self.view.find(key)) else ""

    async def confirm_ownership(self) -> None:
        while self.context.clock() - self.confirmed_at > OWNERSHIP_LASTS:
            await self.commit()

    async def commit(self) -> None:
        await self.journal.durable()

    def add_intent(self, intent: Intent) -> None:
        self.intents.add(intent)
        self.journal.put(tables.intents, {c: getattr(intent, c) for c in _INTENT_COLUMNS})

    def draft(self, decision: Decision) -> Callable[[], None]:
        subject, rule, enforced = decision.subject, decision.rule, self.enforcing
        about = {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name}
        row = {
            **about,
            "uid": subject.uid,
            "at": decision.at,
            "rule": rule,
            "enforced": enforced,
            "given": decision.given,
            "outcome": decision.outcome,
            "log_id": self.context.log_id,
            "position": self.cursor.position(),
        }

        def store() -> None:
            self.journal.append(tables.decisions, row)
            metrics.DECISIONS.labels(self.context.service.name, rule, enforced).inc()
            log.debug("decided", rule=rule, enforced=enforced, **about)

        return store

    # For the rest of the loop.

    @property
    def fresh(self) -> bool:
        """Whether the view is as current as a healthy log makes it."""
        return self.context.clock() - self.fresh_at <= self.settings.fresh_within

    def open(self, starts: Mapping[Stream, int], defaults: Mapping[Stream, int]) -> None:
        self.cursor.open(starts, defaults, self.changed, self.noted)

    def changed(self, change: Change) -> None:
        new = change.new
        if new.kind == POD:
            self.intents.see(change)
        elif new.kind in self.context.service.canaries:
            assert isinstance(new, Selecting)
            # Only podwake's own canary counts: a tenant can forge any field of any other object.
            ours = new.namespace == self.settings.own_namespace and is_canary(new)
            if ours and new.observed_generation and not change.deleted:
                self.context.gate.twin_wrote(change.at)
            self.writer.statuses.see(change)
        if change.deleted:
            self.writer.decisions.forget(new.uid)
        self.aside.deliver(change)

    def noted(self, topic: str, record: Marker | Unreadable, offset: int) -> None:
        if isinstance(record, Marker):
            if record.kind == POD and offset >= self.cursor.handled[topic]:
                self.intents.listed(record.revision, record.reason == "RESTORED")
            if record.reason == "RESTORED":
                self._restored_at = max(self._restored_at, record.at)
            self.writer.statuses.clear()
            self.aside.contain(partial(self.controller.listed, record, offset, self))
            return
        self.refresh()
        self.cursor.lost_since.setdefault(topic, self.cursor.known_until)
        found = {"topic": topic, "offset": offset, "problem": record.problem}
        log.error("set a record aside; waiting for a snapshot", partition=self.partition, **found)
        row = {**found, "log_id": self.context.log_id, "at": self.context.clock()}
        self.journal.append(tables.rejects, row)

    def refresh(self, behind: bool = False) -> None:
        """React to reading and to time. While `behind`, deciding waits for more records."""
        self.ready = self.cursor.caught_up
        self.queue.pause(behind or not self.ready)
        if self.ready and self.fresh_at > self._proven_at:
            self._proven_at = self.fresh_at
            self.aside.contain(partial(self.controller.proven, self))
        mode = self.enforcing, self.knows_its_writes
        if self.ready and mode != self._decided_as:
            self._decided_as = mode
            for holder in (self.controller, self._reconciler, self.intents):
                self.mark(holder.keys())

    def notice_pause(self) -> None:
        """Call after deciding a key, since enforcing can stop and resume between two refreshes.

        A key that was decided in such a pause asked for no writes, so must be decided again.
        """
        if self._decided_as and self._decided_as[0] and not self.enforcing:
            self.decide_all_again()

    def decide_all_again(self) -> None:
        self._decided_as = None

    def head(self) -> Row:
        """Its row of `partitions`, for the next commit."""
        self.commits += 1
        mode = "enforcing" if self.enforcing else "observing" if self.ready else "catching up"
        return {
            "service": self.context.service.name,
            "partition": self.partition,
            "token": self.token,
            "commits": self.commits,
            "log_id": self.context.log_id,
            "offsets": self.cursor.offsets(),
            "fresh_at": self.cursor.known_until or None,
            "mode": mode,
            "note": self.why_not_enforcing() if self.ready and self.told_to_enforce else None,
        }

    def _intent_ended(self, intent: Intent) -> None:
        self.journal.delete(tables.intents, {"namespace": intent.namespace, "name": intent.name})
        self.mark((intent.key,))
