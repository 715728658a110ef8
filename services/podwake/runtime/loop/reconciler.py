"""Decides one partition's keys, stores the verdicts, and has their effects carried out."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import structlog

from podwake.errors import CallError
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, project_pod
from podwake.model.findings import Finding
from podwake.model.intents import Intent, State
from podwake.runtime.api import AT_ONCE, Verdict
from podwake.runtime.backoff import MAX_BACKOFF
from podwake.runtime.effects import Compute, Done, Effect, Get, Live, Outcome, Read, Withheld, Write
from podwake.runtime.loop.findings import Findings
from podwake.runtime.loop.set_aside import FAULTS, bug
from podwake.store import tables
from podwake.store.bulk import Row
from podwake.store.ownership import StoredPartition
from podwake.telemetry import describe

if TYPE_CHECKING:
    from podwake.runtime.loop.shard import Shard

log = structlog.get_logger()

DECISION_LASTS = 5.0
"""A write is withheld if it cannot be sent within this many seconds of being decided."""

_NO_READS = Live()


class Reconciler:
    def __init__(self, shard: "Shard", stored: StoredPartition) -> None:
        self._shard = shard
        self._context = context = shard.context
        self._findings = Findings(
            shard.journal, context.settings.finding_after, stored.rows[tables.findings]
        )
        self._memories: dict[str, object] = {}
        self._faults: dict[str, str] = {}
        """By key, the unexpected error that its latest effects ran into."""
        self._undecided: set[str] = set()
        """The keys that are set aside with no verdict."""
        self._rows: dict[str, Mapping[str, Row]] = {}
        for table in context.tables:
            for row in stored.rows[table]:
                del row["partition"]
                self._rows[row["uid"]] = {**self._rows.get(row["uid"], {}), table.name: row}

    def keys(self) -> Iterable[str]:
        """The keys that have left something in Postgres, which a new verdict may remove."""
        return (*self._findings.keys(), *self._rows)

    def decide(self, key: str, now: float) -> bool:
        """Return whether the key needs `act`."""
        if self._decide(key, now, _NO_READS) or self._unsure(key):
            return True
        if key in self._undecided:
            return self._needs_fail_safe(key)
        if self._faults.pop(key, None):
            self._shard.mark((key,))
        return False

    async def act(self, key: str) -> None:
        """Carry out the key's effects. An error that they do not expect is raised."""
        shard = self._shard
        try:
            if unsure := self._unsure(key):
                await self._settle(key, unsure)
            else:
                async with self._context.acts.hold(shard.namespace_of(key)):
                    await self._reconcile(key)
            if key in self._undecided:
                await self._make_safe(key)
        except Withheld:
            shard.mark((key,))
        except CallError:
            raise
        except Exception as error:
            self._faults[key] = self._fault("act", error)
            await self._make_safe(key)
            raise
        if self._faults.pop(key, None):
            shard.mark((key,))

    async def _reconcile(self, key: str) -> None:
        """Decide and carry out, over and over, until there is no live read left to go on with."""
        shard, clock, live = self._shard, self._context.clock, _NO_READS
        while True:
            if shard.enforcing:
                await shard.confirm_ownership()  # now, so that no decision has to wait for it
            if not shard.ready or self._unsure(key):
                break
            now = clock()
            if not (effects := self._decide(key, now, live)):
                return
            done = [*zip(effects, await self._carry_out(key, effects, now, live), strict=True)]
            remembered = self._report(key, done)
            made = {effect: outcome for effect, outcome in done if isinstance(effect, Read)}
            live = Live({r: o for r, o in live.outcomes.items() if r not in made} | made)
            if any(isinstance(effect, Write) and effect.keeps_turn for effect in effects):
                live = _NO_READS
            elif len(made) < len(effects):
                if not remembered:
                    return
                if not (live := _reusable(live, clock())).outcomes:
                    break
        shard.mark((key,))

    async def _carry_out(
        self, key: str, effects: Sequence[Effect], now: float, live: Live
    ) -> Sequence[Outcome]:
        """No await comes between a verdict and `prepare`, which stores the view's position."""
        calls: list[Callable[[], Awaitable[Outcome]]] = []
        for effect in effects:
            if isinstance(effect, Write):
                deadline = _deadline(effect, now, live)
                calls.append(self._shard.writer.prepare(key, effect, deadline))
            else:
                assert isinstance(effect, Read)
                calls.append(partial(self._read, key, effect))
        if len(calls) == 1:
            return [await calls[0]()]
        slots = asyncio.Semaphore(AT_ONCE)

        async def in_turn(call: Callable[[], Awaitable[Outcome]]) -> Outcome:
            async with slots:
                return await call()

        return await asyncio.gather(*map(in_turn, calls))

    async def _read(self, key: str, read: Read[Any]) -> Outcome:
        shard, clock = self._shard, self._context.clock
        began_at = self._context.reads.began_at(read)
        try:
            if isinstance(read, Compute):
                result = await self._context.computing.run(
                    read, shard.namespace_of(key), lambda: shard.view.find(key) is not None
                )
            else:
                result = await self._context.reads.make(read)
            return Outcome(result, None, began_at, clock())
        except CallError as error:
            return Outcome(None, error, began_at, clock())

    def _report(self, key: str, done: Done) -> bool:
        """Tell the controller the outcomes. Return whether that changed the key's memory."""
        before = self._memories.get(key)
        memory = self._shard.controller.after(key, before, done, self._shard)
        self._remember(key, memory)
        for effect, outcome in done:
            error = outcome.error
            if error and (isinstance(error, Withheld) or not isinstance(error, effect.expects)):
                raise error
        return memory is not before

    def _decide(self, key: str, now: float, live: Live) -> Sequence[Effect]:
        shard = self._shard
        if not (why := shard.aside.why(key)):
            try:
                verdict = shard.controller.decide(key, now, self._memories.get(key), live)
                for note in verdict.notes:
                    shard.note(note)
                self._store(key, verdict.rows)
            except Exception as error:
                if live.outcomes:
                    raise  # only `act` can come this far again, so it keeps track of the fault
                why = self._fault("decide", error)
                if key not in self._undecided:
                    log.error("cannot decide", key=key, error=describe(error))
        if why:
            self._store(key, {})
            verdict = Verdict()
        if why and shard.view.find(key):
            self._undecided.add(key)
            verdict = Verdict(wake_at=now + MAX_BACKOFF)
        else:
            self._undecided.discard(key)
        shard.notice_pause()
        self._remember(key, verdict.memory)
        found, wake_at = verdict.findings, verdict.wake_at
        why = why or self._faults.get(key) or shard.aside.lost_row(key)
        if why and (subject := shard.view.find(key)):
            found = [*found, Finding(subject, "set-aside", f"is set aside, because {why}", after=0)]
        opens_at = self._findings.update(key, found, now, bool(found) and shard.fresh)
        if opens_at is not None and (wake_at is None or opens_at < wake_at):
            wake_at = opens_at
        shard.queue.wake(key, wake_at, now)
        return verdict.effects

    def _fault(self, stage: str, error: Exception) -> str:
        FAULTS.labels(self._context.service.name, stage).inc()
        return bug(error)

    def _needs_fail_safe(self, key: str) -> bool:
        rule = self._context.service.fail_safe
        return bool(rule and key in self._shard.view.kinds[rule.kind] and self._shard.enforcing)

    async def _make_safe(self, key: str) -> None:
        """Apply the service's fail-safe to one object."""
        if self._needs_fail_safe(key) and (subject := self._shard.view.find(key)):
            await self._context.enforcer.make_safe(subject)

    def _remember(self, key: str, memory: object) -> None:
        if memory is None:
            self._memories.pop(key, None)
        else:
            self._memories[key] = memory

    def _store(self, key: str, rows: Mapping[str, Row]) -> None:
        journal, before = self._shard.journal, self._rows.get(key, {})
        for table, row in before.items():
            if table not in rows:
                journal.delete(tables.metadata.tables[table], row)
        for table, row in rows.items():
            if before.get(table) != row:
                journal.put(tables.metadata.tables[table], row)
        if rows:
            self._rows[key] = rows
        elif before:
            del self._rows[key]

    def _unsure(self, key: str) -> list[Intent]:
        return [intent for intent in self._shard.intents.of(key) if intent.state is State.UNSURE]

    async def _settle(self, key: str, unsure: Sequence[Intent]) -> None:
        """Find out by a live read what came of each call that got no answer."""
        for intent in unsure:
            found = await self._context.reads.make(Get(path(POD, intent.namespace, intent.name)))
            pod = project_pod(found) if found else None
            self._shard.intents.read(intent, pod, self._context.clock())
        self._shard.mark((key,))


def _deadline(write: Write, decided_at: float, live: Live) -> float:
    """The last moment at which the write may be sent. Each of its reads must have been made."""
    expiries = (live.outcomes[read].began_at + read.valid_for for read in write.confirmed_by)
    return min([decided_at + DECISION_LASTS, *expiries])


def _reusable(live: Live, now: float) -> Live:
    return Live({r: o for r, o in live.outcomes.items() if now < o.began_at + r.reusable_for})
