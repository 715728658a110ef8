"""Lays lanes out for the timeline's chart. Positions are percentages of the time shown."""

from datetime import datetime
from typing import NamedTuple

from podwake.explain.answer import moment
from podwake.explain.lanes import Lane, LaneList

_TICKS = 6
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


class Bar(NamedTuple):
    x: float
    width: float
    style: str
    title: str


class Row(NamedTuple):
    uid: str
    name: str
    bars: list[Bar]
    gone_x: float | None


class Chart(NamedTuple):
    groups: dict[str, list[Row]]
    shaded: list[Bar]
    ticks: list[tuple[float, datetime]]
    tick_format: str


class _Scale(NamedTuple):
    since: float
    until: float

    def x(self, at: datetime) -> float:
        share = (at.timestamp() - self.since) / max(self.until - self.since, 1e-3)
        return round(100 * min(1, max(0, share)), 3)

    def bar(self, start: datetime, end: datetime, style: str, title: str) -> Bar:
        """A bar has a minimum width, so that a short state stays visible."""
        return Bar(self.x(start), max(0.15, round(self.x(end) - self.x(start), 3)), style, title)

    def row(self, lane: Lane) -> Row:
        bars = [self.bar(span.since, span.until, span.health, span.text) for span in lane.spans]
        return Row(lane.uid, lane.name, bars, self.x(lane.deleted_at) if lane.deleted_at else None)


def draw(lanes: LaneList) -> Chart:
    since, until, covered = lanes.since.timestamp(), lanes.until.timestamp(), lanes.coverage
    scale = _Scale(since, until)
    titled = {"Nodes": lanes.nodes, "Budgets": lanes.budgets, "Pods": lanes.pods}
    groups = {title: [*map(scale.row, group)] for title, group in titled.items() if group}
    shaded = [
        scale.bar(gap.since, gap.until, "gap", fact.text)
        for gap, fact in zip(covered.gaps, covered.gap_facts(), strict=True)
    ]
    if covered.stale:
        known_until = covered.fresh_at or lanes.since
        shaded.append(scale.bar(known_until, lanes.until, "gap", covered.freshness()))
    step = next((s for s in _STEPS if s * _TICKS >= until - since), 3 * _STEPS[-1])
    times = map(moment, range(int(since // step + 1) * step, int(until), step))
    tick_format = "%H:%M:%S" if step < 60 else "%H:%M" if step < 21600 else "%b %d %H:%M"
    return Chart(groups, shaded, [(scale.x(at), at) for at in times], tick_format)
