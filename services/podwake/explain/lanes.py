"""The states of pods and budgets over time, and those of the pods' nodes."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Literal

from msgspec import Struct

from podwake.explain import format, lookup, parse
from podwake.explain.answer import (
    Answer,
    Coverage,
    Fact,
    ObjectSummary,
    QueryContext,
    coverage,
    moment,
    summary,
)
from podwake.explain.pod.selection import WITH_PODS, pods_of
from podwake.explain.request import After, Limit, Request, Time, page, page_start, seconds
from podwake.explain.workload import edits
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget, arithmetic
from podwake.kinds.job import Job
from podwake.kinds.node import NODE, Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import ReplicaSet
from podwake.model.past import Known, Past, Track, Version, Where

_ROLLOUTS = 10
"""To a page. Finding the writer of each takes several reads."""

Health = Literal["good", "warn", "bad", "over"]


class Span(Struct):
    """A period in which an object's state stayed the same."""

    since: datetime
    until: datetime
    health: Health
    text: str


class Lane(Struct):
    uid: str
    name: str
    spans: list[Span]
    deleted_at: datetime | None

    @property
    def changed(self) -> bool:
        return len(self.spans) > 1 or self.deleted_at is not None


class WorkloadLanes(Struct):
    """`kind` and `name` are empty for the pods that have no controller."""

    namespace: str
    kind: str
    name: str
    pods: list[Lane]


class LaneList(Answer, kw_only=True):
    namespace: str
    """Empty for a node's pods in every namespace."""
    subject: ObjectSummary | None
    """What the request named."""
    since: datetime
    """The request's, or the beginning of history if that is later."""
    until: datetime
    workloads: list[WorkloadLanes]
    budgets: list[Lane]
    nodes: list[Lane]
    """Those of this page's pods."""
    rollouts: list[Fact]
    """The changes to the subject's template in that time, the latest first."""
    rollouts_after: str
    """The `rollouts_after` of the request for earlier ones. Empty if there are none."""
    skipped: int
    """How many pods and budgets are on earlier pages."""
    total: int
    """The pods and budgets on all pages. Those that went come first, then those that changed."""
    after: str
    """The `after` of the next page's request. Empty on the last page."""
    coverage: Coverage


class ListLanes(Request[LaneList]):
    """Without a namespace or a name, it takes the namespace in which a pod changed last."""

    since: Time
    until: Time | None = None
    namespace: str | None = None
    name: str | None = None
    """KIND/NAME or the UID of a workload, a node or a pod."""
    limit: Limit = 50
    after: After = ""
    rollouts_after: After = ""


def list_lanes(context: QueryContext, request: ListLanes) -> LaneList:
    past, until = context.past, min(seconds(request.until) or context.now, context.now)
    covered = coverage(context, seconds(request.since), until)
    since = min(until, max(request.since, covered.begins_at).timestamp())
    subject, where = _selected(context, request, until)
    skipped = int(page_start(request.after)[0])
    uids, total = past.existing(where, since, until, skipped, request.limit or None)
    tracks = past.tracks(Where(Pod, uids=uids), since, until)
    hosts = {track.state.node for track in tracks} | set(where.nodes or ())
    nodes = past.tracks(Where(Node, names=hosts), since, until) if past.sees(Node) else []
    rollouts, earlier = _rollouts(past, subject, since, until, request.rollouts_after)
    return LaneList(
        cluster=context.cluster,
        namespace=next(iter(where.namespaces or ()), ""),
        subject=summary(subject) if subject else None,
        since=moment(since),
        until=moment(until),
        workloads=_by_workload(past, tracks, since, until),
        budgets=_lanes([*past.tracks(Where(Budget, uids=uids), since, until)], until),
        nodes=_lanes([*nodes], until),
        rollouts=rollouts,
        rollouts_after=earlier,
        skipped=skipped,
        total=total,
        after=str(skipped + len(uids)) if skipped + len(uids) < total else "",
        coverage=covered,
    )


def _selected(
    context: QueryContext, request: ListLanes, until: float
) -> tuple[Known | None, Where[Object]]:
    namespace = parse.clean(request.namespace or "")
    if not request.name:
        namespace = namespace or _last_active_namespace(context.past, until)
        return None, Where((Pod, Budget), [namespace])
    of_node = parse.KINDS.get(parse.clean(request.name).partition("/")[0]) is Node
    found = lookup.namesakes(context, WITH_PODS, request.name, None if of_node else namespace)
    where = pods_of(context.past, found)
    if found[0].kind == NODE and namespace:
        where = replace(where, namespaces=[namespace])
    return found[0], where


def _by_workload(
    past: Past, tracks: list[Track[Pod]], since: float, until: float
) -> list[WorkloadLanes]:
    """Those in which a pod changed come first."""
    between: Where[Object] = Where((ReplicaSet, Job), uids={t.state.owner_uid for t in tracks})
    above = {t.state.uid: t.state for t in past.tracks(between, since, until) if t.state.owner_uid}
    groups: defaultdict[tuple[str, str, str], list[Lane]] = defaultdict(list)
    for track in sorted(tracks, key=lambda track: (track.state.created_at, track.state.name)):
        owned = above.get(track.state.owner_uid, track.state)
        groups[owned.namespace, owned.owner_kind, owned.owner_name].append(_lane(track, until))
    found = [WorkloadLanes(*key, lanes) for key, lanes in sorted(groups.items())]
    return sorted(found, key=lambda one: not any(lane.changed for lane in one.pods))


def _rollouts(
    past: Past, subject: Known | None, since: float, until: float, after: str
) -> tuple[list[Fact], str]:
    tracks = past.tracks(Where(Object, uids=[subject.uid]), since, until) if subject else []
    found = [edit for track in tracks for edit in edits.edits(track) if not edit.scaled][::-1]
    shown, after = page(lambda most: found[:most], _ROLLOUTS, after)
    return [edit.fact(edits.writer(past, edit)) for edit in shown], after


def _lanes(tracks: list[Track[Object]], until: float) -> list[Lane]:
    return sorted((_lane(track, until) for track in tracks), key=lambda lane: lane.name)


def _last_active_namespace(past: Past, until: float) -> str:
    latest = past.transitions(Where(Pod), 0, until, 1)
    return latest[0].new.state.namespace if latest else "default"


def _lane(track: Track[Object], until: float) -> Lane:
    runs = [(status, moment(next(run).at)) for status, run in groupby(track.versions, _status)]
    ends = [*(at for _, at in runs[1:]), moment(until)]
    spans = [Span(at, end, *status) for (status, at), end in zip(runs, ends, strict=True) if status]
    last = track.versions[-1]
    return Lane(last.state.uid, last.state.name, spans, moment(last.at) if last.deleted else None)


def _status(version: Version[Object]) -> tuple[Health, str] | None:
    state = version.state
    if version.deleted:
        return None
    if isinstance(state, Node):
        health: Health = "bad" if not state.ready else "warn" if state.unschedulable else "good"
        return health, format.node_state(state)
    if isinstance(state, Budget):
        short = state.current_healthy < state.desired_healthy
        health = "good" if state.disruptions_allowed else "bad" if short else "warn"
        return health, arithmetic(state)
    assert isinstance(state, Pod)
    if state.terminating or state.phase == "Succeeded":
        return "over", format.pod_state(state)
    failing = state.phase == "Failed" or format.trouble(state)
    return "good" if state.ready else "bad" if failing else "warn", format.pod_state(state)
