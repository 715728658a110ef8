"""One owned partition: its view, its controller, and all that the controller may do."""

from collections.abc import Callable, Mapping

import msgspec
import structlog

from podwake import metrics
from podwake.kinds.base import Object, Selecting
from podwake.kinds.pod import POD
from podwake.kinds.registry import TYPES
from podwake.model.entries import Marker, Stream, Unreadable
from podwake.model.intents import Intent, Intents, State
from podwake.model.view import Change, View
from podwake.runtime.loop.context import Context
from podwake.runtime.loop.cursor import Cursor
from podwake.runtime.loop.findings import Findings
from podwake.runtime.loop.journal import Journal
from podwake.runtime.loop.work_queue import WorkQueue
from podwake.runtime.writes.pod_writes import PodWrites, Withheld
from podwake.store import tables
from podwake.store.bulk import Row, Table
from podwake.store.ownership import StoredPartition

log = structlog.get_logger()

OWNERSHIP_LASTS = 3.0
"""Half the group's session timeout, so no successor can have started within it."""
DECISION_LASTS = 5.0


class Shard:
    def __init__(self, context: Context, left: StoredPartition, hurry: Callable[[], None]) -> None:
        self.context = context
        self.partition = left.partition
        self.token = left.token
        self.view = View()
        self.cursor = Cursor(left, context.log_id, self.view)
        self.journal = Journal(context.service.name, left.partition, hurry)
        self.intents = Intents(self.view, self._intent_ended)
        self.pods = PodWrites(self)
        self.queue = WorkQueue(context.clock, self._decide, self._act)
        self.mark = self.queue.mark
        self.gone: dict[str, Object] = {
            row["uid"]: msgspec.convert(row["state"], TYPES[row["kind"]])
            for row in left.rows[tables.tombstones]
        }
        """The deleted objects that the controller keeps, by UID."""
        self.ready = False
        self.commits = 0
        self.confirmed_at = self._taken_at = context.clock()
        self._findings = Findings(
            self.journal, context.settings.finding_after, left.rows[tables.findings]
        )
        self._rows: dict[str, Mapping[Table, Row]] = {}
        for table in context.service.tables:
            for row in left.rows[table]:
                del row["partition"]
                self._rows[row["uid"]] = {**self._rows.get(row["uid"], {}), table: row}
        self._restored_at = 0.0
        self._decided_as: str | None = None
        for row in left.rows[tables.intents]:
            fields = (row[name] for name in ("key", "verb", "namespace", "name", "uid", "at"))
            self.intents.add(Intent(*fields, state=State.UNSURE))  # type: ignore[misc]
        self.controller = context.service.controller(self)

    # What a controller may use, besides `view`, `intents`, `pods`, `mark` and `journal`.

    @property
    def fresh(self) -> bool:
        """Whether the view is as current as a healthy log makes it."""
        return self.context.clock() - self.cursor.fresh_at <= self.context.settings.fresh_within

    @property
    def enforcing(self) -> bool:
        return not self.why_not_enforcing()

    @property
    def knows_its_writes(self) -> bool:
        """Whether every earlier creation and deletion is in the view or among the intents.

        With no stored position the intents may be lost too, and the log must first pass them.
        """
        return self.cursor.continuous or self.cursor.fresh_at >= self._taken_at

    async def permit(self, decided_at: float | None = None) -> None:
        """Await this right before each write. It ends the act if writing is not allowed.

        It also does if the decision, taken just now unless given, has grown old in waiting.
        """
        clock = self.context.clock
        too_late_at = (decided_at or clock()) + DECISION_LASTS
        while clock() - self.confirmed_at > OWNERSHIP_LASTS:
            await self.journal.durable()
        if not self.enforcing or clock() > too_late_at:
            raise Withheld

    def record(
        self, subject: Object, rule: str, now: float, given: object, outcome: object
    ) -> None:
        """Store a decision. `given` is whatever it rests on that is not in the log."""
        enforced = self.enforcing
        about = {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name}
        self.journal.append(
            tables.decisions,
            {
                **about,
                "uid": subject.uid,
                "at": now,
                "rule": rule,
                "enforced": enforced,
                "given": given,
                "outcome": outcome,
                "log_id": self.context.log_id,
                "position": self.cursor.position(),
            },
        )
        metrics.DECISIONS.labels(self.context.service.name, rule, enforced).inc()
        log.debug("decided", rule=rule, enforced=enforced, **about)

    def keep(self, deleted: Object) -> None:
        """Hold a deleted object's last state in `gone`, for later owners too."""
        self.gone[deleted.uid] = deleted
        row = {"uid": deleted.uid, "kind": deleted.kind, "state": deleted}
        self.journal.put(tables.tombstones, row)

    def forget(self, uid: str) -> None:
        if self.gone.pop(uid, None):
            self.journal.delete(tables.tombstones, {"uid": uid})

    # What the worker uses.

    def open(self, starts: Mapping[Stream, int], defaults: Mapping[Stream, int]) -> None:
        self.cursor.open(starts, defaults, self.changed, self.noted)

    def changed(self, change: Change) -> None:
        new = change.new
        if new.kind == POD:
            self.intents.see(change)
        elif new.kind in self.context.service.canaries:
            assert isinstance(new, Selecting)
            self.context.gate.twin_wrote(new.builtin_wrote_at)
        self.controller.changed(change)

    def noted(self, topic: str, record: Marker | Unreadable, offset: int) -> None:
        if isinstance(record, Marker):
            if record.kind == POD and offset >= self.cursor.handled[topic]:
                self.intents.listed(record.revision, record.reason == "RESTORED")
            if record.reason == "RESTORED":
                self._restored_at = max(self._restored_at, record.at)
            self.controller.listed(record, offset)
            return
        self.refresh()
        self.cursor.lost_since.setdefault(topic, self.cursor.known_until)
        found = {"topic": topic, "offset": offset, "problem": record.problem}
        log.error("set a record aside; waiting for a snapshot", partition=self.partition, **found)
        row = {**found, "log_id": self.context.log_id, "at": self.context.clock()}
        self.journal.append(tables.rejects, row)

    def why_not_enforcing(self) -> str:
        """Why it may not write now, if so."""
        if closed := self.context.gate.closed():
            return closed
        if not self.ready:
            return "catching up"
        if self.context.clock() - self.cursor.fresh_at > self.context.settings.stale_after:
            return "the log is stale"
        if self.cursor.fresh_at < self._restored_at:  # some kinds may still show the lost future
            return "etcd was restored"
        return ""

    def refresh(self, behind: bool = False) -> None:
        """React to reading and to time. While `behind`, deciding waits for more records."""
        self.ready = self.cursor.caught_up
        self.queue.pause(behind or not self.ready)
        if not self.ready:
            return
        standing = f"{self.enforcing} {self.knows_its_writes}"
        if standing != self._decided_as:
            self._decided_as = standing
            for holder in (self.controller, self._findings, self.intents, self._rows):
                self.queue.mark_all(holder.keys())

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
            "note": self.why_not_enforcing() if self.ready and self.context.gate.asked else None,
        }

    def _decide(self, key: str, now: float) -> tuple[float | None, bool]:
        rows, found, wake_at, act = self.controller.decide(key, now)
        if rows or key in self._rows:
            self._store(key, rows)
        opens_at = self._findings.update(key, found, now, bool(found) and self.fresh)
        if opens_at is not None and (wake_at is None or opens_at < wake_at):
            wake_at = opens_at
        return wake_at, act or bool(self.pods.unsure(key))

    def _store(self, key: str, rows: Mapping[Table, Row]) -> None:
        before = self._rows.pop(key, {})
        for table, row in before.items():
            if table not in rows:
                self.journal.delete(table, row)
        for table, row in rows.items():
            if before.get(table) != row:
                self.journal.put(table, row)
        if rows:
            self._rows[key] = rows

    async def _act(self, key: str) -> None:
        if self.pods.unsure(key):
            await self.pods.settle(key)
        elif self.ready:
            try:
                async with self.context.acts:
                    await self.controller.act(key)
            except Withheld:
                if self.enforcing:
                    self.mark(key)
                else:
                    self._decided_as = "withheld"  # so that every key is decided again
        else:
            self.mark(key)

    def _intent_ended(self, intent: Intent) -> None:
        self.journal.delete(tables.intents, {"namespace": intent.namespace, "name": intent.name})
        self.mark(intent.key)
