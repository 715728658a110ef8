"""The pipeline's health: freshness, lag, owners, gaps and modes."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from msgspec import Struct

from podwake.kinds.registry import KINDS
from podwake.log.reader import read_claims
from podwake.log.topics import Layout, Topics
from podwake.model.entries import KINDS_OF, Progress, Stream
from podwake.settings import Settings
from podwake.store import health
from podwake.store.database import Database

_SILENT_AFTER = 10.0


class ServiceHealth(Struct):
    service: str
    state: str
    """`fresh`, `stale`, or `stopped` once all its workers have left in good order."""
    mode: str = ""
    note: str = ""
    age: float | None = None
    """Seconds since its oldest view was proven complete."""
    lag: int | None = None
    """Records that it has yet to commit."""
    owners: dict[str, int] = {}
    """By worker, how many partitions it has."""


class Health(Struct):
    fresh: bool
    services: list[ServiceHealth]
    absent_kinds: list[str]
    gaps: list[dict[str, Any]]
    unreadable: list[dict[str, Any]]
    unrecorded_kinds: dict[str, str] = {}
    """By kind, why ingest is not recording it."""


async def check(settings: Settings, database: Database, topics: Topics) -> Health:
    await asyncio.to_thread(database.check)
    layout = await asyncio.to_thread(topics.layout)
    streams = [stream for topic in KINDS_OF for stream in layout.streams(topic)]
    (claims, _), ends, (partitions, gaps, rejects) = await asyncio.gather(
        read_claims(topics, layout),
        asyncio.to_thread(topics.ends, streams),
        asyncio.to_thread(health.recorded, database),
    )
    progress, now, limit = claims.latest, time.time(), settings.fresh_within
    services = [_ingest(progress, now, limit)]
    for name, rows in groupby(partitions, lambda row: str(row["service"])):
        services.append(_consumer(name, list(rows), layout, ends, now, limit))
    absent = [kind for kind, state in progress.kinds.items() if state.absent] if progress else []
    fresh = all(service.state != "stale" for service in services)
    return Health(fresh, services, absent, gaps, rejects, _unrecorded(progress) if progress else {})


def _unrecorded(progress: Progress) -> dict[str, str]:
    return {
        name: kind.how_to_grant
        if name in progress.kinds
        else "ingest has yet to list it, or is an older version"
        for name, kind in KINDS.items()
        if not progress.records(name)
    }


def _ingest(progress: Progress | None, now: float, limit: float) -> ServiceHealth:
    if progress is None:
        return ServiceHealth("ingest", "stale", note="has yet to list the cluster")
    ages = {
        kind: now - state.proven_at for kind, state in progress.kinds.items() if not state.forbidden
    }
    late = [kind for kind, age in ages.items() if age > limit]
    note = f"no news of {'any kind' if len(late) == len(ages) else ', '.join(late)}" if late else ""
    state = "stale" if late else "fresh"
    return ServiceHealth("ingest", state, "", note, max(ages.values()), None, {progress.writer: 1})


def _consumer(
    name: str,
    rows: list[dict[str, Any]],
    layout: Layout,
    ends: Mapping[Stream, int],
    now: float,
    limit: float,
) -> ServiceHealth:
    current = [row for row in rows if row["log_id"] == layout.id]
    lag = sum(
        max(0, ends[topic, row["partition"]] - offsets["next"])
        for row in current
        for topic, offsets in row["offsets"].items()
        if (topic, row["partition"]) in ends
    )
    if not any(row["token"] for row in rows):
        return ServiceHealth(name, "stopped", lag=lag)
    served = [row for row in current if row["token"] and now - row["seen_at"] < _SILENT_AFTER]
    oldest = min(row["fresh_at"] or 0 for row in rows)
    modes = sorted({row["mode"] for row in served})
    notes = sorted({row["note"] for row in served if row["note"]})
    if unserved := layout.partitions - len(served):
        notes.insert(0, f"{unserved} of {layout.partitions} partitions have no live worker")
    stale = unserved or "catching up" in modes or now - oldest > limit
    return ServiceHealth(
        name,
        "stale" if stale else "fresh",
        ", ".join(modes),
        "; ".join(notes),
        now - oldest if oldest else None,
        lag,
        dict(Counter(row["worker"] for row in served)),
    )
