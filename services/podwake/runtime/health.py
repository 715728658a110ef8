"""The pipeline's health: freshness, lag, owners, gaps and modes, and the causes of any trouble."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from podwake.kinds.registry import KINDS
from podwake.log.membership import has_members
from podwake.log.reader import read_claims
from podwake.log.topics import Layout, Topics
from podwake.model.clock import TOLERANCE, clock_problem, in_future
from podwake.model.entries import KINDS_OF, Progress, Stream
from podwake.model.health import Health, ServiceHealth
from podwake.model.roster import Partition, Roster
from podwake.settings import CONTROLLERS, Settings, variable
from podwake.store import audit, health
from podwake.store.database import Database

_STALE_LOG = "the log is stale"


class Log(NamedTuple):
    """What Kafka says."""

    layout: Layout
    ends: Mapping[Stream, int]
    progress: Progress | None
    ingest_runs: bool


async def check(settings: Settings, database: Database, topics: Topics) -> Health:
    await asyncio.to_thread(database.check)
    layout = await asyncio.to_thread(topics.layout)
    streams = [stream for topic in KINDS_OF for stream in layout.streams(topic)]
    (claims, _), ends, ingest_runs, recorded = await asyncio.gather(
        read_claims(topics, layout),
        asyncio.to_thread(topics.ends, streams),
        asyncio.to_thread(has_members, topics, "ingest"),
        asyncio.to_thread(health.recorded, database),
    )
    report = assess(settings, Log(layout, ends, claims.latest, ingest_runs), recorded, time.time())
    report.audit = await asyncio.to_thread(audit.feed, database)
    report.cluster = await asyncio.to_thread(database.cluster)
    return report


def assess(settings: Settings, log: Log, recorded: health.Recorded, now: float) -> Health:
    now = _workers_time(recorded, now)
    progress, rosters = log.progress, recorded.rosters
    ingest = _ingest(log, now, settings.fresh_within)
    services = [ingest]
    affected: dict[str, list[str]] = defaultdict(list)
    if ingest.note:
        affected[ingest.note].append("ingest")
    for name in sorted(rosters):
        service, causes = _consumer(name, rosters[name], settings, log, ingest, now)
        services.append(service)
        for cause in causes:
            affected[cause].append(name)
    never_started = [name for name in ("history", *CONTROLLERS) if name not in rosters]
    for name in sorted(settings.enforce.intersection(never_started)):
        affected[f"named in {variable('enforce')}, but never started"].append(name)
    problems = [f"{', '.join(names)}: {cause}" for cause, names in affected.items()]
    kinds = progress.kinds if progress else {}
    return Health(
        healthy=not problems,
        fresh=all(service.state in ("fresh", "stopped") for service in services),
        problems=problems,
        services=services,
        never_started=never_started,
        absent_kinds=[kind for kind, state in kinds.items() if state.absent],
        gaps=recorded.gaps,
        unreadable=recorded.rejects,
        cut_short=recorded.cut_short,
        unrecorded_kinds=_unrecorded(progress) if progress else {},
    )


def _workers_time(recorded: health.Recorded, now: float) -> float:
    """Ages are measured by the workers' clocks, which the asking host's may not agree with."""
    offsets = [w.clock - w.seen_at for roster in recorded.rosters.values() for w in roster.live()]
    ahead = recorded.clock_offset - min(offsets, key=abs, default=recorded.clock_offset)
    return now - ahead if abs(ahead) > TOLERANCE else now


def _unrecorded(progress: Progress) -> dict[str, str]:
    return {
        name: kind.how_to_grant
        if name in progress.kinds
        else "ingest has yet to list it, or is an older version"
        for name, kind in KINDS.items()
        if not progress.records(name)
    }


def _ingest(log: Log, now: float, limit: float) -> ServiceHealth:
    progress, note = log.progress, "" if log.ingest_runs else "no worker is running"
    if progress is None:
        note = f"has yet to list the cluster, and {note}" if note else "has yet to list the cluster"
        return ServiceHealth("ingest", "stale", note=note)
    ages = {
        kind: now - state.proven_at for kind, state in progress.kinds.items() if not state.forbidden
    }
    host = _host(progress.writer)
    note = note or clock_problem(host, progress.clock_skew, "the API server")
    if in_future(progress.at, now):
        note = note or clock_problem(host, progress.at - now, "this host")
    if late := [kind for kind, age in ages.items() if not -TOLERANCE <= age <= limit]:
        note = note or f"no news of {'any kind' if len(late) == len(ages) else ', '.join(late)}"
    owners = {progress.writer: 1} if log.ingest_runs else {}
    state: Literal["stale", "fresh"] = "stale" if note else "fresh"
    return ServiceHealth("ingest", state, "", note, max(ages.values()), None, owners)


def _consumer(
    name: str, roster: Roster, settings: Settings, log: Log, ingest: ServiceHealth, now: float
) -> tuple[ServiceHealth, list[str]]:
    """The service's row, and its own problems: not those that only follow from ingest's."""
    lag = _lag(roster, log)
    should_enforce = name in settings.enforce or roster.should_enforce()
    if roster.stopped():
        causes = ["stopped, so nothing enforces"] if should_enforce else []
        return ServiceHealth(name, "stopped", note="".join(causes), lag=lag), causes
    served = [p for p in roster.served() if p.log_id in (log.layout.id, None)]
    oldest = min((p.fresh_at or 0 for p in roster.partitions), default=0)
    modes = sorted({p.mode or "" for p in served})
    unserved = log.layout.partitions - len(served)
    behind = "catching up" in modes or now - oldest > settings.fresh_within
    behind = behind or any(in_future(p.fresh_at or 0, now) for p in served)
    # Workers take no partition until ingest has written, and are never fresher than it is.
    awaits_ingest = ingest.state == "stale" and bool(served or roster.live())

    causes = _worker_problems(roster)
    if unserved and not (awaits_ingest and log.progress is None):
        causes.append(f"{unserved} of {log.layout.partitions} partitions have no live worker")
    notes = {p.note for p in served if p.note}
    causes += sorted(notes - {_STALE_LOG} if awaits_ingest else notes)
    if should_enforce and (observed := _only_observed(name, roster, served, settings)):
        causes.append(observed)
    if behind and not causes and not awaits_ingest:
        causes.append("catching up" if "catching up" in modes else "behind the log")

    service = ServiceHealth(
        name,
        "fresh" if not (unserved or behind) else "stale" if causes else "waiting",
        ", ".join(modes),
        "; ".join(causes),
        now - oldest if oldest else None,
        lag,
        dict(Counter(p.worker for p in served)),
    )
    return service, causes


def _lag(roster: Roster, log: Log) -> int:
    return sum(
        max(0, log.ends[topic, p.partition] - offsets["next"])
        for p in roster.partitions
        if p.log_id == log.layout.id
        for topic, offsets in (p.offsets or {}).items()
        if (topic, p.partition) in log.ends
    )


def _worker_problems(roster: Roster) -> list[str]:
    live = roster.live()
    offsets = {_host(w.worker): w.clock - w.seen_at for w in live}
    problems = [*map(clock_problem, offsets, offsets.values()), *(w.problem for w in live)]
    return sorted(set(filter(None, problems)))


def _only_observed(name: str, roster: Roster, served: list[Partition], settings: Settings) -> str:
    """Describe the partitions that should be enforced and belong to an observing worker."""
    observed = [p for p in served if p.mode == "observing" and not p.told_to_enforce]
    if not observed:
        return ""
    if roster.has_enforcer():
        workers = ", ".join(sorted({p.worker for p in observed}))
        return f"{workers} only observes, and has {len(observed)} of the partitions: stop it"
    if name in settings.enforce:
        return f"named in {variable('enforce')}, but its workers only observe"
    return (
        "the workers that enforced are gone: start one, "
        "or restart an observing one to confirm that enforcing is off"
    )


def _host(worker: str) -> str:
    return worker.rpartition(":")[0]
