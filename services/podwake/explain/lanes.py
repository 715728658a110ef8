"""The states of a namespace's pods and budgets over time, and those of the pods' nodes."""

from datetime import datetime
from itertools import groupby
from typing import Literal

from msgspec import Struct

from podwake.explain import format, parse
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage, moment
from podwake.explain.request import Request, Time, seconds
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.budget import Budget, arithmetic
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Past, Track, Version, Where

_MOST_PODS = 40
_MOST_OTHERS = 10
_CHANGES_READ = 500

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


class LaneList(Answer, kw_only=True):
    namespace: str
    since: datetime
    """The request's, or the beginning of history if that is later."""
    until: datetime
    nodes: list[Lane]
    budgets: list[Lane]
    pods: list[Lane]
    more: bool
    """Whether some objects have no lane. Those that changed last are preferred."""
    coverage: Coverage


class ListLanes(Request[LaneList]):
    """Without a namespace, it takes the one in which a pod changed last."""

    since: Time
    until: Time | None = None
    namespace: str | None = None


def list_lanes(context: QueryContext, request: ListLanes) -> LaneList:
    past, until = context.past, seconds(request.until) or context.now
    namespace = parse.clean(request.namespace or "") or _last_active_namespace(past, until)
    covered = coverage(context, seconds(request.since), until)
    since = max(request.since, covered.begins_at).timestamp()
    changes = past.transitions(Where(Object, [namespace]), since, until, _CHANGES_READ)

    def chosen(kind: type[Object], most: int) -> tuple[list[str], bool]:
        """The UIDs of those that changed last and then of any others, and whether more exist."""
        changed = (new.state for _, new in reversed(changes) if isinstance(new.state, kind))
        states = (*changed, *past.states(Where(kind, [namespace]), until, most + 1))
        uids = list(dict.fromkeys(s.uid for s in states if CANARY_LABEL not in s.labels))
        return uids[:most], len(uids) > most

    pod_uids, more_pods = chosen(Pod, _MOST_PODS)
    budget_uids, more_budgets = chosen(Budget, _MOST_OTHERS)
    pods = past.tracks(Where(Pod, uids=pod_uids), since, until)
    pods.sort(key=lambda track: (track.state.owner_name, track.versions[0].at, track.state.name))
    hosts = Where(Node, names={track.state.node for track in pods})
    nodes = past.tracks(hosts, since, until) if past.sees(Node) else []
    nodes.sort(key=lambda track: (-len(track.versions), track.state.name))
    budgets = past.tracks(Where(Budget, uids=budget_uids), since, until)
    return LaneList(
        cluster=context.cluster,
        namespace=namespace,
        since=moment(since),
        until=moment(until),
        nodes=sorted((_lane(track, until) for track in nodes[:_MOST_OTHERS]), key=_name),
        budgets=sorted((_lane(track, until) for track in budgets), key=_name),
        pods=[_lane(track, until) for track in pods],
        more=more_pods or more_budgets or len(nodes) > _MOST_OTHERS,
        coverage=covered,
    )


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


def _name(lane: Lane) -> str:
    return lane.name
