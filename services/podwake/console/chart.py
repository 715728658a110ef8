"""Lays a namespace's past out as lanes. Positions are percentages of the time shown."""

from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Coverage, moment
from podwake.explain.drain import budget
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Past, Track, Version, Where

_PODS = 40
_OTHERS = 10
_CHANGES_READ = 500
_TICKS = 6
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


class Bar(NamedTuple):
    x: float
    width: float
    style: str
    title: str


class Lane(NamedTuple):
    state: Object
    bars: list[Bar]
    gone_x: float | None


class Chart(NamedTuple):
    groups: dict[str, list[Lane]]
    shaded: list[Bar]
    ticks: list[tuple[float, datetime]]
    tick_format: str
    cut_short: bool


class _Scale(NamedTuple):
    since: float
    until: float

    def x(self, at: float) -> float:
        share = (at - self.since) / max(self.until - self.since, 1e-3)
        return round(100 * min(1, max(0, share)), 3)

    def bar(self, start: float, end: float, style: str, title: str) -> Bar:
        """Wide enough to be seen, however short it was."""
        return Bar(self.x(start), max(0.15, round(self.x(end) - self.x(start), 3)), style, title)


def draw(past: Past, namespace: str, since: float, until: float, covered: Coverage) -> Chart:
    scale = _Scale(since, until)
    steps = past.transitions(Where(Object, [namespace]), since, until, _CHANGES_READ)

    def chosen(kind: type[Object], most: int) -> tuple[list[str], bool]:
        """Those that changed last, and then any others."""
        changed = (new.state for _, new in reversed(steps) if isinstance(new.state, kind))
        states = (*changed, *past.states(Where(kind, [namespace]), until, most + 1))
        uids = list(dict.fromkeys(s.uid for s in states if CANARY_LABEL not in s.labels))
        return uids[:most], len(uids) > most

    pod_uids, more_pods = chosen(Pod, _PODS)
    budget_uids, more_budgets = chosen(Budget, _OTHERS)
    pods = past.tracks(Where(Pod, uids=pod_uids), since, until)
    pods.sort(key=lambda track: (track.state.owner_name, track.versions[0].at, track.state.name))
    nodes = past.tracks(Where(Node, names={track.state.node for track in pods}), since, until)
    nodes.sort(key=lambda track: (-len(track.versions), track.state.name))
    budgets = past.tracks(Where(Budget, uids=budget_uids), since, until)
    groups = {
        "Nodes": sorted((_lane(t, scale) for t in nodes[:_OTHERS]), key=_name),
        "Budgets": sorted((_lane(track, scale) for track in budgets), key=_name),
        "Pods": [_lane(track, scale) for track in pods],
    }
    shaded = [
        scale.bar(gap.since.timestamp(), gap.until.timestamp(), "gap", fact.text)
        for gap, fact in zip(covered.gaps, covered.gap_facts(), strict=True)
    ]
    if covered.stale:
        known_until = covered.fresh_at.timestamp() if covered.fresh_at else since
        shaded.append(scale.bar(known_until, until, "gap", covered.freshness()))
    step = next((s for s in _STEPS if s * _TICKS >= until - since), 3 * _STEPS[-1])
    ticks = [
        (scale.x(at), moment(at)) for at in range(int(since // step + 1) * step, int(until), step)
    ]
    form = "%H:%M:%S" if step < 60 else "%H:%M" if step < 21600 else "%b %d %H:%M"
    cut_short = more_pods or more_budgets or len(nodes) > _OTHERS
    return Chart({k: v for k, v in groups.items() if v}, shaded, ticks, form, cut_short)


def _lane(track: Track[Object], scale: _Scale) -> Lane:
    runs = [(look, next(run).at) for look, run in groupby(track.versions, _look)]
    ends = [*(at for _, at in runs[1:]), scale.until]
    bars = [scale.bar(at, end, *look) for (look, at), end in zip(runs, ends, strict=True) if look]
    last = track.versions[-1]
    return Lane(track.state, bars, scale.x(last.at) if last.deleted else None)


def _look(version: Version[Object]) -> tuple[str, str] | None:
    """A style and a title."""
    state = version.state
    if version.deleted:
        return None
    if isinstance(state, Node):
        style = "bad" if not state.ready else "warn" if state.unschedulable else "good"
        return style, format.node_state(state)
    if isinstance(state, Budget):
        short = state.current_healthy < state.desired_healthy
        style = "good" if state.disruptions_allowed else "bad" if short else "warn"
        return style, budget.arithmetic(state)
    assert isinstance(state, Pod)
    if state.terminating or state.phase == "Succeeded":
        return "over", format.pod_state(state)
    failing = state.phase == "Failed" or format.trouble(state)
    return "good" if state.ready else "bad" if failing else "warn", format.pod_state(state)


def _name(lane: Lane) -> str:
    return lane.state.name
