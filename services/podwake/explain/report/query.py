"""What happened in a period, in order; the pods lost by cause; and which workloads were short."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from podwake.explain import format, lookup, parse
from podwake.explain.answer import Answer, Coverage, Fact, QueryContext, fact, in_order, moment
from podwake.explain.gone import Gone, gone_list
from podwake.explain.node import changes
from podwake.explain.recorded import unrecorded_periods
from podwake.explain.report.shortfalls import Shortfall, shortfalls
from podwake.explain.request import Request, Time, namespaces, seconds
from podwake.explain.workload import edits
from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import (
    REPLICA_SET,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Workload,
)
from podwake.model.causes import CauseCount, CauseFilter
from podwake.model.past import Past, Track, Version, Where

_MOST_ENDINGS, _MOST_CHANGES, _MOST_LINES, _MOST_SHORTFALLS = 5000, 100, 300, 100
_TOGETHER = 60
"""Like endings with no longer a pause between them share a line."""

_KINDS = (Deployment, StatefulSet, DaemonSet, ReplicationController)
_Workloads = list[Track[Workload | DaemonSet]]


class Report(Answer, kw_only=True):
    since: datetime
    until: datetime
    namespace: str | None
    node: str | None
    happened: list[Fact]
    """Nodes' changes, workloads' edits, and pods' endings and restarts, in order."""
    counts: list[CauseCount]
    shortfalls: list[Shortfall]
    omitted: list[str]
    """A sentence on each thing that the report lacks."""
    unrecorded: list[Fact]
    coverage: Coverage


class WriteReport(Request[Report]):
    """An incident. Without `since`, it covers the last hour."""

    since: Time | None = None
    until: Time | None = None
    namespace: str | None = None
    node: str | None = None


class _Change(NamedTuple):
    at: float
    facts: Callable[[], list[Fact]]
    """Finding its actor takes queries, so this is called only for the changes that are shown."""


def write_report(context: QueryContext, request: WriteReport) -> Report:
    past, extent = context.past, context.past.extent()
    until = min(seconds(request.until) or context.now, context.now)
    since = min(until, max(seconds(request.since) or until - 3600, extent.begins_at))
    namespace = parse.clean(request.namespace or "") or None
    node = lookup.node_name(context, request.node, namespace) if request.node else None
    gone = gone_list(
        context, CauseFilter(since, until, namespaces(namespace), node=node), _MOST_ENDINGS
    )
    workloads = _workloads(past, gone.gone, namespace, node, since, until)
    hosts = [node] if node else {one.node for one in gone.gone} if namespace else None
    nodes = past.tracks(Where(Node, names=hosts), since, until) if past.sees(Node) else []
    found = sorted([*_node_changes(past, nodes), *_edits(past, workloads)], key=lambda c: c.at)
    told = [one for change in found[:_MOST_CHANGES] for one in change.facts()]
    happened = in_order([*told, *_endings(gone.gone)])
    # History that has stopped does not show that a workload stayed short.
    known_until = min(until, max(since, extent.fresh_at)) if gone.coverage.stale else until
    short = shortfalls(workloads, since, known_until)
    cuts = {
        "changes to nodes and workloads, the latest": len(found) - _MOST_CHANGES,
        "lines of what happened, the latest": len(happened) - _MOST_LINES,
        "workloads that were short, for the shortest times": len(short) - _MOST_SHORTFALLS,
    }
    omitted = [f"Left out: {count} of the {what}." for what, count in cuts.items() if count > 0]
    if gone.after:
        omitted.append(f"Only the last {_MOST_ENDINGS} endings and restarts are in the order.")
    if omitted:
        omitted.append("Ask about a shorter time, one namespace or one node.")
    if not past.sees(Node):
        omitted.append("What happened to nodes is left out: you may not list them.")
    needed = Where((Pod, Node, Deployment, StatefulSet, DaemonSet))
    return Report(
        cluster=context.cluster,
        since=moment(since),
        until=moment(until),
        namespace=namespace,
        node=node,
        happened=happened[:_MOST_LINES],
        counts=gone.counts,
        shortfalls=short[:_MOST_SHORTFALLS],
        omitted=[*filter(None, [gone.warning(), *omitted])],
        unrecorded=unrecorded_periods(context, needed, since, until),
        coverage=gone.coverage,
    )


def _workloads(
    past: Past,
    gone: list[Gone],
    namespace: str | None,
    node: str | None,
    since: float,
    until: float,
) -> _Workloads:
    """Those of the namespace that had a pod on the node. A Deployment stands for its sets."""
    uids = None
    if node:
        pods = past.tracks(Where(Pod, namespaces(namespace), nodes=[node]), since, until)
        uids = {track.state.owner_uid for track in pods}
        uids |= {t.state.owner_uid for t in past.tracks(Where(ReplicaSet, uids=uids), since, until)}
    where: Where[Workload | DaemonSet] = Where(_KINDS, namespaces(namespace), uids=uids)
    # A Deployment's ReplicaSets are many, so only those that lost pods for themselves are read.
    sets = {(one.namespace, one.workload_name) for one in gone if one.workload_kind == REPLICA_SET}
    bare = Where(ReplicaSet, {key[0] for key in sets}, {key[1] for key in sets})
    tracks: _Workloads = past.tracks(where, since, until)
    if sets:
        found = past.tracks(bare, since, until)
        tracks += [t for t in found if (t.state.namespace, t.state.name) in sets]
    return [t for t in tracks if CANARY_LABEL not in t.state.labels]


def _edits(past: Past, workloads: _Workloads) -> Iterator[_Change]:
    def facts(edit: edits.Edit) -> list[Fact]:
        state = edit.new.state
        return [edit.fact(edits.writer(past, edit), f"{state.kind} {format.path(state)}")]

    for track in workloads:
        yield from (_Change(edit.new.at, partial(facts, edit)) for edit in edits.edits(track))
        if (last := track.versions[-1]).deleted:
            text = f"{last.state.kind} {format.path(last.state)} was deleted"
            yield _Change(last.at, [fact(last, text)].copy)


def _node_changes(past: Past, nodes: list[Track[Node]]) -> Iterator[_Change]:
    def facts(old: Version[Node], new: Version[Node]) -> list[Fact]:
        texts = changes.describe(past, old, new)
        return [fact(new, f"Node {new.state.name} {text}") for text in texts]

    for track in nodes:
        for old, new in pairwise(track.versions):
            if changes.matters(old, new):
                yield _Change(new.at, partial(facts, old, new))


def _endings(gone: list[Gone]) -> Iterator[Fact]:
    groups: defaultdict[object, list[list[Gone]]] = defaultdict(list)
    for one in reversed(gone):
        workload = one.namespace, one.workload_kind, one.workload_name or one.name
        runs = groups[workload, one.restart, (*one.chain,), one.actor, one.confidence]
        if not runs or (one.at - runs[-1][-1].at).total_seconds() > _TOGETHER:
            runs.append([])
        runs[-1].append(one)
    for first, *rest in (run for runs in groups.values() for run in runs):
        text = f"Pod {first.namespace}/{first.name} {first.summary} ({first.confidence})"
        if rest:
            more = format.counted(len(rest), "more restart" if first.restart else "more pod")
            within = format.span(max(1, (rest[-1].at - first.at).total_seconds()))
            of = f" of {first.workload_kind} {first.workload_name}" if first.workload_name else ""
            text += f". The same cause explains {more}{of} within {within}"
        yield Fact(text, first.at, first.since, first.uid)
