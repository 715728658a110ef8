"""Whether a kind was being recorded at some time and, if not, why."""

from collections import defaultdict
from collections.abc import Iterator

from podwake.explain.answer import Fact, QueryContext, moment
from podwake.kinds.base import Object
from podwake.kinds.registry import KINDS
from podwake.kinds.times import stamp
from podwake.model.past import FOREVER, Recording, Where

_FIRST_LISTS_TAKE = 5.0
"""A new installation lists its kinds one moment after another, which is not worth reporting."""


def why_not_recorded(context: QueryContext, kind: str, at: float | None = None) -> str:
    """A sentence that names any fix, or "" if the kind was recorded at that time (default: now)."""
    at = context.now if at is None else at
    for since, until, why in _periods(context.past.recordings(), kind):
        if since <= at < until:
            if until == FOREVER:
                return f"{kind} is not recorded ({why})"
            return f"{kind} was not recorded until {stamp(until + 1)} ({why})"
    return ""


def unrecorded_periods(
    context: QueryContext, where: Where[Object], since: float, until: float | None
) -> list[Fact]:
    """The parts of that period in which history did not record one of the selected kinds."""
    begins_at, recordings = context.past.extent().begins_at, context.past.recordings()
    since = max(since, begins_at + _FIRST_LISTS_TAKE)
    periods: defaultdict[tuple[float, str], dict[str, float]] = defaultdict(dict)
    for kind in (name for name in KINDS if issubclass(KINDS[name].record, where.kind)):
        for start, end, why in _periods(recordings, kind):
            if start <= (until or context.now) and end > since:
                periods[max(start, begins_at), why][kind] = min(end, context.now)
    return [
        Fact(
            f"{', '.join(ends)} went unrecorded ({why})", moment(max(ends.values())), moment(start)
        )
        for (start, why), ends in sorted(periods.items())
    ]


def _periods(recordings: list[Recording], kind: str) -> Iterator[tuple[float, float, str]]:
    """The start, end and reason of each period in which the kind was not recorded."""
    own = [recording for recording in recordings if recording.kind == kind]
    starts = [*(recording.since for recording in own), FOREVER]
    yield 0, starts[0], "ingest did not follow it yet"
    for recording, end in zip(own, starts[1:], strict=True):
        if recording.projection is None:
            fix = f": {KINDS[kind].how_to_grant}" if end == FOREVER else ""
            yield recording.since, end, f"forbidden{fix}"
