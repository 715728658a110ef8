"""Lays lanes out for the timeline's chart. Positions are percentages of the time shown."""

from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

from podwake.explain.answer import moment
from podwake.explain.lanes import Lane, LaneList

_TICKS = 8
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_STATES_IN_TITLE = 4


class Bar(NamedTuple):
    x: float
    width: float
    style: str


class Column(NamedTuple):
    """The time between two ticks. A click on it zooms to it."""

    x: float
    width: float
    since: datetime
    until: datetime


class Chart:
    def __init__(self, lanes: LaneList) -> None:
        self._since, self._until = lanes.since.timestamp(), lanes.until.timestamp()
        covered, length = lanes.coverage, self._until - self._since
        self.shaded = [self.bar(gap.since, gap.until, "gap") for gap in covered.gaps]
        if covered.stale:
            self.shaded.append(self.bar(covered.fresh_at or lanes.since, lanes.until, "gap"))
        whole_days = ceil(length / _TICKS / _STEPS[-1]) * _STEPS[-1]
        step = next((one for one in _STEPS if one * _TICKS >= length), whole_days)
        first, last = floor(self._since), ceil(self._until)
        ticks = [*map(moment, range((first // step + 1) * step, last, step))]
        self.since, self.until = moment(first), moment(last)
        """In whole seconds, as links give them."""
        self.columns = [
            Column(self.x(start), round(self.x(end) - self.x(start), 2), start, end)
            for start, end in pairwise([self.since, *ticks, self.until])
        ]
        self.length = max(self.until - self.since, timedelta(seconds=1))
        self.tick_format = "%H:%M:%S" if step < 60 else "%H:%M" if step < 21600 else "%b %d %H:%M"

    def x(self, at: datetime) -> float:
        share = (at.timestamp() - self._since) / max(self._until - self._since, 1e-3)
        return round(100 * min(1, max(0, share)), 2)

    def bar(self, start: datetime, end: datetime, style: str) -> Bar:
        """A bar has a minimum width, so that a short state stays visible."""
        return Bar(self.x(start), max(0.3, round(self.x(end) - self.x(start), 2)), style)

    def bars(self, lane: Lane) -> list[Bar]:
        """The healthy ones come first, so that they cover no short trouble."""
        bars = dict.fromkeys(self.bar(span.since, span.until, span.health) for span in lane.spans)
        return [*sorted(bars, key=lambda bar: bar.style != "good"), *self.shaded]

    def states(self, lane: Lane, column: Column | None = None) -> str:
        """In words, the lane's last states in that column or in the whole chart."""
        since, until = (column or self).since, (column or self).until
        texts = [span.text for span in lane.spans if span.since < until and span.until > since]
        if lane.deleted_at and since <= lane.deleted_at <= until:
            texts.append("gone")
        earlier = "… " if len(texts) > _STATES_IN_TITLE else ""
        return earlier + "; then ".join(texts[-_STATES_IN_TITLE:])
