"""Derives stored decisions again, from the versions in history and each decision's `given`."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Struct

from podwake.explain.answer import Answer, Coverage, QueryContext, Task, coverage, moment
from podwake.explain.replay.rederive import DERIVERS, Deriver
from podwake.explain.request import Request, Time, namespaces, seconds
from podwake.kinds.base import Object
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.entries import NODES, TOPIC_OF
from podwake.model.past import SKEW, Decision, Extent, Past, Version, Where

_LEAST_PIECE, _MOST_PIECES = 2000, 32
_LEAD_IN = 3600.0
"""How far before a piece its versions begin, for a controller that lagged where the run was cut."""


class Difference(Struct):
    id: int
    at: datetime
    service: str
    kind: str
    namespace: str
    name: str
    stored: Any
    derived: Any


class ReplayAnswer(Answer, kw_only=True):
    conclusion: str
    checked: dict[str, int]
    """By service."""
    skipped: dict[str, int]
    """By the reason why they cannot be checked."""
    differences: list[Difference]
    coverage: Coverage


class ReplayDecisions(Request[ReplayAnswer]):
    """Whether the stored decisions follow from history. Without `since`, it checks them all."""

    namespace: str | None = None
    since: Time | None = None


def replay_decisions(context: QueryContext, request: ReplayDecisions) -> ReplayAnswer:
    where, since = Where(Object, namespaces(request.namespace)), seconds(request.since) or 0
    past, covered = context.past, coverage(context, since)
    extent = past.extent()
    unread = [gap for gap in past.gaps(since, context.now) if gap.reason == "unread"]
    checked: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    runs: defaultdict[tuple[str, str, str], list[Decision]] = defaultdict(list)
    for decision in past.decisions(where, since, context.now):
        if decision.service not in DERIVERS:
            continue
        if decision.at < extent.begins_at or any(g.since <= decision.at <= g.until for g in unread):
            skipped["history does not cover their time"] += 1
        elif _ahead_of_history(decision, extent):
            skipped["history has yet to reach their position"] += 1
        else:
            runs[decision.service, decision.namespace, decision.log_id].append(decision)
    tasks = []
    for (service, _, _), run in runs.items():
        checked[service] += len(run)
        for piece in _pieces(run):
            lead_in = min(_LEAD_IN, SKEW + piece[0].at - run[0].at)
            tasks.append(Task(partial(_differences, piece, max(SKEW, lead_in)), len(piece)))
    differences = [one for some in context.run(tasks) for one in some]
    differences.sort(key=lambda one: one.id)
    found = f"{len(differences)} came out differently" if differences else "no difference"
    conclusion = f"Derived {checked.total()} stored decisions again: {found}."
    return ReplayAnswer(
        cluster=context.cluster,
        conclusion=conclusion,
        checked=dict(checked),
        skipped=dict(skipped),
        differences=differences,
        coverage=covered,
    )


def _pieces(run: list[Decision]) -> list[list[Decision]]:
    """Cut a busy namespace's decisions up, so that it does not keep just one core busy.

    After a rewind, a decision can need versions from any earlier time, so such a run stays whole.
    """
    if any(_rewound(old.position, new) for old, new in pairwise(run)):
        return [run]
    size = max(_LEAST_PIECE, -(-len(run) // _MOST_PIECES))
    return [run[start : start + size] for start in range(0, len(run), size)]


def _rewound(reached: dict[str, int], decision: Decision) -> bool:
    return any(decision.position[topic] < reached[topic] for topic in reached)


def _differences(run: list[Decision], lead_in: float, past: Past) -> list[Difference]:
    found = []
    for decision, deriver in _with_views(past, run, lead_in):
        # The stored side came from JSON, so both are compared in that form.
        stored, derived = msgspec.json.decode(msgspec.json.encode(deriver.compare(decision)))
        if stored != derived:
            about = decision.service, decision.kind, decision.namespace, decision.name
            found.append(Difference(decision.id, moment(decision.at), *about, stored, derived))
    return found


def _ahead_of_history(decision: Decision, extent: Extent) -> bool:
    return any(
        offset > extent.read.get((decision.log_id, topic, _partition(decision, topic)), offset)
        for topic, offset in decision.position.items()
    )


def _partition(decision: Decision, topic: str) -> int:
    return 0 if topic == NODES else decision.partition


def _with_views(
    past: Past, run: list[Decision], lead_in: float
) -> Iterator[tuple[Decision, Deriver]]:
    """Each decision, with a view that holds just what its controller had read."""
    kind = DERIVERS[run[0].service]
    versions = _versions(past, run, kind.reads, lead_in)
    reached: dict[str, int] | None = None
    for decision in run:
        if reached is None or _rewound(reached, decision):
            deriver, queues = kind(), _queued(versions, decision.log_id, decision.at)
        reached = decision.position
        for topic, queue in queues.items():
            while queue and queue[0][0] < reached[topic]:
                deriver.apply(queue.popleft()[1])
        yield decision, deriver


def _versions(
    past: Past, run: list[Decision], kinds: tuple[type[Object], ...], reach: float
) -> list[Version[Object]]:
    # A controller that lags decides on what ingest saw long before, so go back far enough.
    until = max(decision.at for decision in run) + SKEW
    while True:
        since = max(0, min(decision.at for decision in run) - reach)
        if Node in kinds:  # node-cleanup reads only the pod and its node
            tracks = [*past.tracks(Where(Pod, uids={d.uid for d in run}), since, until)]
            nodes: Where[Object] = Where(Node, names={track.state.node for track in tracks})
            found = [*tracks, *past.tracks(nodes, since, until)]
        else:
            found = [*past.tracks(Where(kinds, [run[0].namespace]), since, until)]
        versions = [version for track in found for version in track.versions]
        unseen = (
            v.log_id == run[0].log_id and v.offset >= run[0].position[TOPIC_OF[v.state.kind]]
            for v in versions
            if v.at <= since
        )
        if not any(unseen):
            return versions
        reach *= 10


def _queued(
    versions: Iterable[Version[Object]], log_id: str, at: float
) -> dict[str, deque[tuple[int, Version[Object]]]]:
    """The versions by topic, in offset order. Those from an earlier log come first."""
    placed = [
        (version.offset if version.log_id == log_id else -1, version)
        for version in versions
        if version.log_id == log_id or version.at <= at
    ]
    queues: defaultdict[str, deque[tuple[int, Version[Object]]]] = defaultdict(deque)
    for entry in sorted(placed, key=lambda entry: (entry[0], entry[1].at, not entry[1].deleted)):
        queues[TOPIC_OF[entry[1].state.kind]].append(entry)
    return queues
